//! `selkie doctor`: what Selkie would use, and what is broken.

use std::cell::RefCell;
use std::rc::Rc;

use super::arguments::Common;
use super::{Outcome, builder, done};
use crate::error::{Error, Result};
use crate::event::{Event, EventKind, Level};
use crate::gate::Rule;
use crate::process::sandbox::Access;
use crate::runtime::new_state;

pub fn run(common: &Common) -> Outcome {
    let warnings = Rc::new(RefCell::new(Vec::new()));
    let heard = warnings.clone();
    let listen = move |event: &Event| {
        if let EventKind::Log { level: Level::Warn | Level::Error, message } = &event.kind {
            heard.borrow_mut().push(Error::new(message));
        }
    };
    let selkie = builder(common).on_event(listen).start(&new_state()?)?;
    let (host, agent) = (&selkie.host, &selkie.host.agent);
    // So far they are the library's problems, which are listed in full below.
    warnings.take();
    let configured = selkie.block_on(host.configure());
    let (folders, library) = (&host.system.folders, agent.registry.library());
    let verdict = |outcome: Result<String>| outcome.unwrap_or_else(|error| format!("no: {error}"));
    let model = selkie.block_on(host.providers.resolve(None)).map(|model| {
        let window = model.provider.context_window.map_or("unknown".into(), |tokens| tokens.to_string());
        format!(
            "{} ({:?} API, {:?} reveal, window {window})",
            model.id, model.provider.api, model.provider.reveal
        )
    });
    let sandbox = |access| {
        let confined = selkie.block_on(host.system.sandbox.confine(access, library.folders(), Vec::new()));
        verdict(confined.map(|_| "yes".into()))
    };
    let trusted = match library.trusted.last() {
        Some(folder) if *folder == folders.workspace => "trusted".into(),
        Some(folder) => format!("{} is trusted", folder.display()),
        None => "not trusted".into(),
    };
    let rows = [
        ("model", model.unwrap_or_else(|error| error.to_string())),
        ("config", folders.config.display().to_string()),
        ("data", folders.data.display().to_string()),
        ("workspace", format!("{} ({trusted})", folders.workspace.display())),
        ("read sandbox", sandbox(Access::Read)),
        ("write sandbox", sandbox(Access::Write)),
        ("skills", format!("{}, and {} switched off", library.skills.len(), library.disabled.len())),
    ];
    let mut problems: Vec<_> =
        configured.err().into_iter().chain(library.problems.iter().map(|p| p.error.clone())).collect();
    problems.extend(selkie.block_on(agent.activations.stored()).err());
    let capabilities = agent.registry.capabilities();
    problems.extend(capabilities.0.values().filter_map(|capability| capability.known().err()));
    problems.extend(capabilities.known().filter_map(|tool| capabilities.check_clash(&tool).err()));
    problems
        .extend(library.plugins.values().filter_map(|skill| selkie.block_on(host.plugins.load(skill)).err()));
    let is_unknown = |tool: &&str| capabilities.owners(tool).next().is_none();
    let unknown = |tool| Error::new(format!("a rule names the tool {tool:?}, which does not exist"));
    problems.extend(agent.gate.rules.borrow().iter().filter_map(Rule::tool).filter(is_unknown).map(unknown));
    problems.extend(warnings.take());
    let lines = rows.iter().map(|(name, value)| format!("{name:<14}{value}\n"));
    done(
        lines
            .chain(problems.iter().map(|problem| format!("{:<14}{problem}\n", "problem")))
            .collect::<String>(),
    )
}
