//! `selkie doctor`: what Selkie would use, and what is broken.

use std::cell::RefCell;
use std::rc::Rc;

use super::arguments::Common;
use super::{Outcome, builder, done};
use crate::error::{Context, Error, Result};
use crate::event::{Event, EventKind, Level};
use crate::process::sandbox::{Access, Request};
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
        format!("{} ({:?} API, window {window})", model.id, model.provider.api)
    });
    let confine = |access| {
        selkie.block_on(
            host.system.sandbox.confine(Request { access, ..Request::default() }, library.folders()),
        )
    };
    let sandbox = |access| {
        verdict(
            confine(access).map(|made| made.weakness().map_or("yes".into(), |why| format!("weaker: {why}"))),
        )
    };
    let is_weaker =
        cfg!(target_os = "linux") && confine(Access::Read).is_ok_and(|made| made.weakness().is_some());
    let trusted = match library.trusted.last() {
        Some(folder) if *folder == folders.workspace => "trusted".into(),
        Some(folder) => format!("{} is trusted", folder.display()),
        None => "not trusted".into(),
    };
    let mut rows = vec![
        ("mode", agent.gate.mode.get().to_string()),
        ("model", model.unwrap_or_else(|error| error.to_string())),
        ("config", folders.config.display().to_string()),
        ("data", folders.data.display().to_string()),
        ("workspace", format!("{} ({trusted})", folders.workspace.display())),
        ("read sandbox", sandbox(Access::Read)),
        ("write sandbox", sandbox(Access::Write)),
        ("skills", format!("{}, and {} switched off", library.skills.len(), library.disabled.len())),
    ];
    if is_weaker {
        rows.push(("to fix that", namespace_fix()));
    }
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
    problems.extend(
        agent.gate.rules.borrow().iter().filter_map(|rule| rule.tool()).filter(is_unknown).map(unknown),
    );
    let picked_up = selkie.block_on(host.vm.call_module::<Vec<[String; 2]>>("selkie.doctor", "rows", ()));
    problems.extend(picked_up.clone().err());
    let picked_up = picked_up.unwrap_or_default();
    rows.extend(picked_up.iter().map(|[label, text]| (label.as_str(), text.clone())));
    let is_listed = |warning: &Error| picked_up.iter().any(|[_, text]| *text == warning.to_string());
    problems.extend(warnings.take().into_iter().filter(|warning| !is_listed(warning)));
    let lines = rows.iter().map(|(name, value)| format!("{name:<14}{value}\n"));
    done(
        lines
            .chain(problems.iter().map(|problem| format!("{:<14}{problem}\n", "problem")))
            .collect::<String>(),
    )
}

/// How to get user namespaces on this system.
fn namespace_fix() -> String {
    let is = |setting: &str, value: &str| {
        std::fs::read_to_string(format!("/proc/sys/{setting}")).is_ok_and(|text| text.trim() == value)
    };
    if is("kernel/apparmor_restrict_unprivileged_userns", "1") {
        "selkie doctor --apparmor | sudo tee /etc/apparmor.d/selkie && sudo apparmor_parser -r /etc/apparmor.d/selkie"
    } else if is("kernel/unprivileged_userns_clone", "0") {
        "sudo sysctl kernel.unprivileged_userns_clone=1"
    } else if is("user/max_user_namespaces", "0") {
        "sudo sysctl user.max_user_namespaces=15000"
    } else {
        "in Docker, run with --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt \
         systempaths=unconfined; where the container is itself your sandbox, the weaker one may be enough"
    }
    .into()
}

/// The AppArmor profile that lets this program make user namespaces on Ubuntu 24.04 and later.
pub fn apparmor_profile() -> Outcome {
    let program = std::env::current_exe().context("cannot find the selkie program")?;
    let mut path = String::new();
    for c in program.to_string_lossy().chars() {
        if "\\\"*?[]{}^@".contains(c) {
            path.push('\\');
        }
        path.push(c);
    }
    done(format!(
        "# Lets Selkie make the namespaces of its sandbox. It confines nothing.\n\
         abi <abi/4.0>,\n\
         include <tunables/global>\n\n\
         profile selkie \"{path}\" flags=(unconfined) {{\n  userns,\n\n  include if exists <local/selkie>\n}}"
    ))
}
