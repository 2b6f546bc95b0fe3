//! `selkie skill`.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde_json::{Value, json};

use super::arguments::SkillCommand;
use super::sources::{agrees, fetch};
use super::{App, Outcome, done, usage};
use crate::error::{Context, Error, Result, fail};
use crate::event::Level;
use crate::folders::Folders;
use crate::skill::DISABLED;
use crate::skill::install;
use crate::skill::{Origin, Skill, trust};
use crate::terminal;
use crate::{builtin, files, text};

pub fn run(app: &App, command: &SkillCommand, yes: bool) -> Outcome {
    match command {
        SkillCommand::List { query, json } => list(app, query.as_deref(), *json),
        SkillCommand::Check { paths } => check(app, paths),
        SkillCommand::New { name, plugin } => new(app, name, *plugin),
        SkillCommand::Add { source } => add(app, source, None, yes),
        SkillCommand::Update { names } => update(app, names, yes),
        SkillCommand::Remove { name } => remove(app, name),
        SkillCommand::Enable { name } => switch(app, name, true),
        SkillCommand::Disable { name } => switch(app, name, false),
    }
}

fn list(app: &App, query: Option<&str>, json: bool) -> Outcome {
    let library = app.selkie.host.agent.registry.library();
    let skills = match query {
        Some(query) => app.block_on(async { Ok(app.selkie.host.search_skills(query, 10).await) })?,
        None => library.skills.values().cloned().collect(),
    };
    if json {
        let entry = |s: &Rc<Skill>| json!({ "name": s.name, "description": s.description, "path": s.path.to_string_lossy(), "origin": s.origin });
        return done(skills.iter().map(entry).collect::<Value>().to_string());
    }
    let width = console::Term::stdout().size_checked().map_or(usize::MAX, |(_, columns)| columns.into());
    let line = |skill: &Rc<Skill>, about: &str| {
        console::truncate_str(&text::printable(&format!("{:<24} {about}", skill.name)), width, "…")
            .into_owned()
            + "\n"
    };
    let off = library.disabled.iter().filter(|_| query.is_none()).map(|skill| line(skill, "(switched off)"));
    done(skills.iter().map(|skill| line(skill, &skill.description)).chain(off).collect::<String>())
}

fn check(app: &App, paths: &[PathBuf]) -> Outcome {
    let mut findings = Vec::new();
    for path in paths {
        findings.extend(app.block_on(crate::lua::check::check(&app.selkie.host, &locate(path)?))?);
    }
    let errors = findings.iter().filter(|finding| finding.level == Level::Error).count();
    let lines = findings
        .iter()
        .map(|f| format!("{}: {}\n", if f.level == Level::Error { "error" } else { "warning" }, f.message));
    done(if findings.is_empty() { "ok".into() } else { lines.collect::<String>() })?;
    Ok(u8::from(errors > 0))
}

fn new(app: &App, name: &str, plugin: bool) -> Outcome {
    if install::folder_name(name).ok().is_none_or(|legal| legal != name.to_lowercase() || legal != name) {
        return Ok(usage("a skill's name is lower-case letters and digits, joined by hyphens"));
    }
    let folder = app.selkie.host.system.folders.config.join("skills").join(name);
    if folder.exists() {
        fail!("{} exists already", folder.display());
    }
    let kind = if plugin { "plugin" } else { "knowledge" };
    let template = builtin::CAPS
        .get_dir(format!("skill-author/templates/{kind}"))
        .expect("the templates are compiled in");
    let tool = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_") + "_count";
    for (path, bytes) in builtin::files(template) {
        let text = String::from_utf8_lossy(bytes).replace("my-skill", name).replace("my_tool", &tool);
        files::write(&folder.join(path), text.as_bytes())?;
    }
    terminal::say(format!(
        "Edit it in this folder, then: selkie skill check {name}{}",
        if plugin { format!(" && selkie test {name}") } else { String::new() }
    ));
    done(folder.to_string_lossy())
}

/// A path, or else the folder of the user's skill of that name.
pub fn locate(path: &Path) -> Result<PathBuf> {
    let folders = Folders::new(None, None)?;
    let owners = [vec![folders.config.clone()], crate::package::installed(&folders)].concat();
    let installed =
        owners.iter().flat_map(|owner| ["caps", "skills"].map(|kind| owner.join(kind).join(path)));
    std::iter::once(path.into())
        .chain(installed)
        .find(|place| place.exists())
        .ok_or_else(|| Error::new(format!("{}: there is no such file or skill", path.display())))
}

/// Installs the skills in `source`, or only one of them. Those that bring code are shown and asked about.
fn add(app: &App, source: &str, only: Option<&str>, yes: bool) -> Outcome {
    let folders = &app.selkie.host.system.folders;
    let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
    let source = fetch(app, source, None, scratch.path())?;
    let others = ["init.lua", "lua", "commands", "agents", "hooks", "mcp.json", ".mcp.json"];
    let others: Vec<_> = others.into_iter().filter(|name| source.root.join(name).exists()).collect();
    if only.is_none() && !others.is_empty() && crate::skill::skill_file(&source.root).is_none() {
        let (name, others) = (&source.name, others.join(", "));
        terminal::say(format!("This leaves out {others}. `selkie package add {name}` installs all of it."));
    }
    let (mut failed, mut taken) = (false, Vec::new());
    for skill in source
        .skills()?
        .into_iter()
        .filter(|skill| only.is_none_or(|only| skill.as_ref().is_ok_and(|s| s.name == only)))
    {
        let installed = skill.and_then(|skill| {
            let target = source.target(&skill, folders, &taken)?;
            taken.push(target.clone());
            if install::receipt(&target)
                .is_some_and(|old| install::digest(skill.folder()).is_ok_and(|new| new == old.digest))
            {
                return Ok(format!("{} is up to date", skill.name));
            }
            consent(app, &skill, yes)?;
            source.install(&skill, &target, folders)?;
            Ok(format!("installed {} in {}", skill.name, target.display()))
        });
        failed |= installed.and_then(done).inspect_err(terminal::report).is_err();
    }
    Ok(failed.into())
}

fn consent(app: &App, skill: &Skill, yes: bool) -> Result<()> {
    let code = trust::skill_code(skill);
    if code.is_empty() {
        return Ok(());
    }
    for path in &code {
        let shown = text::decode(&files::read(path, 64 << 20)?);
        terminal::say(text::printable(&format!(
            "==> {}\n{shown}",
            path.strip_prefix(skill.folder()).unwrap_or(path).display()
        )));
    }
    let question = format!(
        "The skill {} brings the code above, which would run with all your rights. Install it?",
        skill.name
    );
    if !yes && !agrees(app, question)? {
        fail!("{} was not installed: it brings code, which needs your yes or --yes", skill.name);
    }
    Ok(())
}

fn update(app: &App, names: &[String], yes: bool) -> Outcome {
    let library = app.selkie.host.agent.registry.library();
    let installed = library.all().filter(|skill| skill.origin == Origin::User && skill.package.is_none());
    let sources: indexmap::IndexMap<_, _> = installed
        .filter_map(|s| Some((&s.name, (s.declared_name(), install::receipt(s.folder())?.source))))
        .collect();
    if let Some(name) = names.iter().find(|name| !sources.contains_key(name)) {
        fail!("{name} was not installed with `selkie skill add`");
    }
    let wanted = sources.iter().filter(|(name, _)| names.is_empty() || names.contains(name));
    let statuses = wanted.map(|(_, (name, source))| {
        add(app, source, Some(name), yes).inspect_err(terminal::report).unwrap_or(1)
    });
    Ok(statuses.fold(0, u8::max))
}

/// What the user wrote or edited is moved aside, not deleted.
fn remove(app: &App, name: &str) -> Outcome {
    let (folders, library) = (&app.selkie.host.system.folders, app.selkie.host.agent.registry.library());
    let in_config =
        |kind: &str| install::folder_name(name).map(|folder| folders.config.join(kind).join(folder));
    let known = library
        .all()
        .chain(&library.disabled)
        .filter(|skill| skill.name == name)
        .map(|skill| skill.folder().to_owned());
    let ours = |folder: &PathBuf| {
        folder.exists()
            && ["skills", "caps"]
                .iter()
                .any(|kind| folder.parent().is_some_and(|p| p.starts_with(folders.config.join(kind))))
    };
    let Some(folder) = known.chain([in_config("skills")?, in_config("caps")?]).find(ours) else {
        fail!(
            "{} is not in {}; `selkie skill disable` switches it off",
            library.get(name)?.path.display(),
            folders.config.display()
        );
    };
    removed(name, install::uninstall(&folder, folders)?)
}

pub fn removed(name: &str, aside: Option<PathBuf>) -> Outcome {
    match aside {
        Some(aside) => done(format!("removed {name}; your files are in {}", aside.display())),
        None => done(format!("removed {name}")),
    }
}

fn switch(app: &App, name: &str, on: bool) -> Outcome {
    let (agent, folders) = (&app.selkie.host.agent, &app.selkie.host.system.folders);
    let path = folders.resolve(folders.config.join(DISABLED));
    let old = text::decode(&files::read_if_present(&path)?.unwrap_or_default());
    let is_off = old.lines().any(|line| line.trim() == name);
    let name = if is_off { name.into() } else { agent.registry.library().get(name)?.name.clone() };
    let mut lines: Vec<_> = old.lines().filter(|line| line.trim() != name).collect();
    if !on {
        lines.push(&name);
    }
    files::write(&path, lines.iter().map(|line| format!("{line}\n")).collect::<String>().as_bytes())?;
    done(format!("{name} is switched {}", if on { "on" } else { "off" }))
}
