//! Keeps a session's prefix as it is, and starts a new one only where that cannot be helped.

use std::rc::Rc;
use std::sync::Arc;

use serde_json::json;

use super::Agent;
use super::context::system_prompt;
use crate::error::Result;
use crate::model::{Api, CALL_TOOL, Model, Prefix, Reveal, ToolSpec};
use crate::session::{Record, Session};

impl Agent {
    /// The prefix that the next request needs, if the session's own will not do.
    pub fn next_prefix(&self, session: &Session, model: &Model, newer: &[Record]) -> Option<Prefix> {
        let fresh = || self.fresh_prefix(session, model, system_prompt(session, newer));
        let Some(old) = same_model(session, model).filter(|old| old.reveal == reveal(model, old.no_native))
        else {
            return Some(fresh());
        };
        // A session that began without tools has no `call_tool` to reach new ones through.
        if old.reveal != Reveal::Append && !old.tools.is_empty() {
            return None;
        }
        let mut new = self.fresh_prefix(session, model, old.system.clone());
        new.tools.sort_by_key(|tool| {
            old.tools.iter().position(|known| known.name == tool.name).unwrap_or(usize::MAX)
        });
        (new.tools != old.tools).then_some(new)
    }

    /// A prefix that lists all that is visible now.
    pub(super) fn fresh_prefix(&self, session: &Session, model: &Model, system: String) -> Prefix {
        let (no_native, no_images) =
            same_model(session, model).map_or((false, false), |old| (old.no_native, old.no_images));
        let (api, reveal) = (model.provider.api, reveal(model, no_native));
        let mut tools: Vec<_> =
            self.visible_tools(session).iter().map(|tool| tool.declared.spec.clone()).collect();
        let mut deferred: Vec<Arc<ToolSpec>> = Vec::new();
        if reveal != Reveal::Append && !tools.is_empty() {
            tools.push(call_tool());
        }
        if reveal == Reveal::Native && api == Api::Anthropic && !tools.is_empty() {
            for tool in self.capabilities().known() {
                if tools.iter().chain(&deferred).all(|known| known.name != tool.name()) {
                    deferred.push(tool.declared.spec.clone());
                }
            }
        }
        let state = session.state();
        let cache_key = state
            .prefix
            .as_ref()
            .map_or_else(|| format!("{:016x}", fastrand::u64(..)), |old| old.cache_key.clone());
        let (model, since) = (model.id.clone(), state.messages.len());
        Prefix { model, api, reveal, system, tools, deferred, cache_key, since, no_native, no_images }
    }

    /// Starts a new prefix that is the old one with a change.
    pub(super) fn amend_prefix(&self, session: &Session, change: impl FnOnce(&mut Prefix)) -> Result<()> {
        let mut prefix = Rc::unwrap_or_clone(session.state().prefix.clone().unwrap_or_default());
        prefix.since = session.state().messages.len();
        change(&mut prefix);
        session.record([Record::Prefix(prefix.into())])
    }
}

fn same_model(session: &Session, model: &Model) -> Option<Rc<Prefix>> {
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
