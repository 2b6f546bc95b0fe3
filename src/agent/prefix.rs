//! Keeps a session's prefix as it is, and starts a new one only where that cannot be helped.

use std::sync::Arc;

use serde_json::json;

use super::context::system_prompt;
use super::registry::Registry;
use crate::model::{Api, CALL_TOOL, Effort, Model, Prefix, Reveal, ToolSpec};
use crate::session::{Record, Session};

/// The record of the prefix that the next request needs, if the session's own will not do.
pub fn next(
    registry: &Registry,
    session: &Session,
    model: &Model,
    effort: Effort,
    newer: &[Record],
) -> Option<Record> {
    let mut next = for_model_and_tools(registry, session, model, newer);
    if effort != session.stored_effort() {
        let next = next.get_or_insert_with(|| continued(session));
        next.effort = effort;
        // The endpoint may take this effort, though it refused another.
        next.refused.fields.retain(|name| model.optional_fields().contains(&name.as_str()));
    }
    next.map(|prefix| Record::Prefix(prefix.into()))
}

fn for_model_and_tools(
    registry: &Registry,
    session: &Session,
    model: &Model,
    newer: &[Record],
) -> Option<Prefix> {
    let Some(old) = same_model(session, model).filter(|old| old.reveal == reveal(model, old.refused.native))
    else {
        return Some(fresh(registry, session, model, system_prompt(session, newer)));
    };
    // A session that began without tools has no `call_tool` to reach new ones through.
    if old.reveal != Reveal::Append && !old.tools.is_empty() {
        return None;
    }
    let mut new = fresh(registry, session, model, old.system.clone());
    new.tools
        .sort_by_key(|tool| old.tools.iter().position(|known| known.name == tool.name).unwrap_or(usize::MAX));
    if new.tools == old.tools { None } else { Some(new) }
}

/// A prefix that lists all that is visible now.
pub fn fresh(registry: &Registry, session: &Session, model: &Model, system: String) -> Prefix {
    let refused = same_model(session, model).map(|old| old.refused.clone()).unwrap_or_default();
    let (api, reveal) = (model.provider.api, reveal(model, refused.native));
    let mut tools = registry.visible_specs(session);
    let mut deferred: Vec<Arc<ToolSpec>> = Vec::new();
    if reveal != Reveal::Append && !tools.is_empty() {
        tools.push(call_tool());
    }
    if reveal == Reveal::Native && api == Api::Anthropic && !tools.is_empty() {
        for tool in registry.capabilities().known() {
            if tools.iter().chain(&deferred).all(|known| known.name != tool.name()) {
                deferred.push(tool.declared.spec.clone());
            }
        }
    }
    let state = session.state();
    let cache_key = match &state.prefix {
        Some(old) => old.cache_key.clone(),
        None => format!("{:016x}", fastrand::u64(..)),
    };
    let (model, since) = (model.id.clone(), state.messages.len());
    Prefix {
        model,
        api,
        reveal,
        system,
        tools,
        deferred,
        cache_key,
        since,
        effort: session.stored_effort(),
        refused,
    }
}

/// The session's prefix as one that begins now, to be changed and recorded.
pub fn continued(session: &Session) -> Prefix {
    let state = session.state();
    Prefix { since: state.messages.len(), ..state.prefix.as_deref().cloned().unwrap_or_default() }
}

pub fn same_model(session: &Session, model: &Model) -> Option<Arc<Prefix>> {
    session.state().prefix.clone().filter(|old| old.model == model.id && old.api == model.provider.api)
}

fn reveal(model: &Model, no_native: bool) -> Reveal {
    match model.provider.reveal {
        Reveal::Native if no_native || model.provider.api == Api::Chat => Reveal::Bridge,
        reveal => reveal,
    }
}

fn call_tool() -> Arc<ToolSpec> {
    Arc::new(ToolSpec {
        name: CALL_TOOL.into(),
        description: "Call a tool that a skill revealed.".into(),
        parameters: json!({
            "type": "object",
            "properties": { "name": { "type": "string" }, "arguments": { "type": "object" } },
            "required": ["name"],
        }),
    })
}
