//! `selkie package`.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::arguments::PackageCommand;
use super::sources::{agrees, fetch, is_git};
use super::{App, Outcome, done, usage};
use crate::error::{Context, Result, fail};
use crate::folders::Folders;
use crate::package::marketplace::Marketplace;
use crate::package::pins::{self, Pin};
use crate::package::review::{review, summary};
use crate::package::{self, MANIFEST, Package};
use crate::skill::install::{self, Source};
use crate::{terminal, text};

pub fn run(app: &App, command: &PackageCommand, yes: bool) -> Outcome {
    let installer = Installer { app, folders: &app.selkie.host.system.folders, yes };
    match command {
        PackageCommand::Add { source, plugins, all } => installer.add(source, plugins, *all),
        PackageCommand::List { json } => list(installer.folders, *json),
        PackageCommand::Update { names } => installer.update(names),
        PackageCommand::Remove { name } => remove(installer.folders, name),
        PackageCommand::Restore { file } => installer.restore(file.as_deref()),
    }
}

struct Installer<'a> {
    app: &'a App,
    folders: &'a Folders,
    yes: bool,
}

impl Installer<'_> {
    fn add(&self, given: &str, plugins: &[String], all: bool) -> Outcome {
        let (source, reference) = match given.rsplit_once('#') {
            Some((url, reference)) if is_git(url) => (url, Some(reference.to_owned())),
            _ => (given, None),
        };
        let local = self.folders.resolve(source);
        if !is_git(source) && !local.is_dir() {
            fail!("{source}: is neither a folder nor a git URL");
        }
        let source = if local.exists() { local.to_string_lossy().into() } else { source.to_owned() };
        let scratch = scratch()?;
        let fetched = fetch(self.app, &source, reference.as_deref(), scratch.path())?;
        let mut own = Pin { source, reference, ..Pin::default() };

        let Some(marketplace) = Marketplace::read(&fetched.root)? else {
            if !plugins.is_empty() {
                return Ok(usage(format!("{given} is one package, not a marketplace of plugins")));
            }
            let manifest: Value = package::read_json(&fetched.root.join(MANIFEST))?.unwrap_or_default();
            own.name =
                manifest["name"].as_str().map_or_else(|| fetched.short_name(), install::folder_name)?;
            return self.install(own, &fetched);
        };
        let mut names = plugins.to_vec();
        if all || names.is_empty() && marketplace.plugins.len() == 1 {
            names = marketplace.plugins.iter().map(|entry| entry.name.clone()).collect();
        } else if names.is_empty() {
            for entry in &marketplace.plugins {
                done(text::printable(&format!("{:<28} {}", entry.name, text::one_line(&entry.description))))?;
            }
            return Ok(usage(format!(
                "name the plugins to install: selkie package add {given} NAME..., or --all"
            )));
        }
        Ok(each(&names, |name| match marketplace.pin(name, &own)? {
            pin if pin.source == own.source && pin.commit.is_none() && pin.reference == own.reference => {
                self.install(pin, &fetched)
            }
            pin => self.fetch_and_install(pin),
        }))
    }

    fn update(&self, names: &[String]) -> Outcome {
        let mut pins = pins::read(&pins::path(self.folders))?;
        if let Some(name) = names.iter().find(|name| !pins.iter().any(|pin| pin.name == **name)) {
            fail!("there is no package {name:?} in {}", pins::path(self.folders).display());
        }
        pins.retain(|pin| names.is_empty() || names.contains(&pin.name));
        Ok(each(&pins, |pin| match &pin.marketplace {
            Some(marketplace) => self.add(marketplace, std::slice::from_ref(&pin.name), false),
            None => self.fetch_and_install(Pin { commit: None, ..pin.clone() }),
        }))
    }

    fn restore(&self, file: Option<&Path>) -> Outcome {
        let path = file.map_or_else(|| pins::path(self.folders), PathBuf::from);
        path.metadata().at(&path)?;
        Ok(each(&pins::read(&path)?, |pin| self.fetch_and_install(pin.clone())))
    }

    /// At the pin's commit, or if it has none at the latest.
    fn fetch_and_install(&self, pin: Pin) -> Outcome {
        let (scratch, revision) = (scratch()?, pin.commit.clone().or(pin.reference.clone()));
        let fetched = fetch(self.app, &pin.source, revision.as_deref(), scratch.path()).context(&pin.name)?;
        self.install(pin, &fetched)
    }

    /// What is shown is a private copy, and that very copy is installed.
    fn install(&self, mut pin: Pin, source: &Source) -> Outcome {
        let target = package::folder(self.folders).join(install::folder_name(&pin.name)?);
        let installed: Option<Pin> = package::read_json(&target.join(install::RECEIPT)).unwrap_or_default();
        if let Some(other) = installed.as_ref().filter(|other| other.origin() != pin.origin()) {
            fail!("a package {} is installed already, from {}; remove that first", pin.name, other.origin());
        }
        let draft = source.draft(&package::inside(&source.root, &pin.path)?, self.folders)?;
        let package = Package::read(&pin.name, &draft.folder(), &pin.entry)?;
        let summary = summary(&package);
        if summary.is_empty() {
            fail!(
                "{} has none of init.lua, lua/, skills/, caps/, commands/, agents/, hooks/ and mcp.json",
                pin.name
            );
        }
        (pin.commit, pin.digest) = (source.commit.clone(), install::digest(&package.folder)?);
        let is_same =
            installed.as_ref().is_some_and(|old| old.digest == pin.digest && old.entry == pin.entry);
        if !is_same {
            install::check_unedited(&target)?;
            terminal::say(text::printable(&review(&package, &pin, &target)?));
            let question = format!(
                "The package {} brings {summary}. Its code runs with all your rights. Install it?",
                pin.name
            );
            if !self.yes && !agrees(self.app, text::printable(&question).into())? {
                fail!("{} was not installed: a package needs your yes or --yes", pin.name);
            }
        }
        if !is_same || install::is_as_installed(&target) {
            draft.put_at(&target, &pin.receipt())?;
        }
        pins::set(self.folders, &pin.name, Some(pin.clone()))?;
        done(match installed {
            _ if is_same => format!("{} is up to date", pin.name),
            Some(_) => format!("updated {}{}", pin.name, at_commit(&pin)),
            None => format!("installed {}{}: {summary}", pin.name, at_commit(&pin)),
        })
    }
}

/// One that fails does not stop the rest.
fn each<T>(items: &[T], work: impl Fn(&T) -> Outcome) -> u8 {
    items.iter().map(|item| work(item).inspect_err(terminal::report).unwrap_or(1)).fold(0, u8::max)
}

fn scratch() -> Result<tempfile::TempDir> {
    tempfile::tempdir().context("cannot make a temporary folder")
}

fn at_commit(pin: &Pin) -> String {
    pin.commit.as_ref().map(|commit| format!(" at {commit:.12}")).unwrap_or_default()
}

fn list(folders: &Folders, json: bool) -> Outcome {
    let pins = pins::read(&pins::path(folders))?;
    let packages: Vec<_> = package::installed(folders).iter().map(|folder| Package::open(folder)).collect();
    let mut rows = Vec::new();
    for package in &packages {
        let pin = package::read_json::<Pin>(&package.folder.join(install::RECEIPT)).unwrap_or_default();
        rows.push((package.name.clone(), pin, package.problem.clone().unwrap_or_else(|| summary(package))));
    }
    for pin in pins {
        let name = install::folder_name(&pin.name)?;
        if !packages.iter().any(|package| package.name == name) {
            rows.push((name, Some(pin), "not installed; run `selkie package restore`".into()));
        }
    }
    if json {
        let entry = |(name, pin, parts): (String, Option<Pin>, String)| {
            let (source, commit) = pin.map(|pin| (pin.source, pin.commit)).unzip();
            json!({ "name": name, "source": source, "commit": commit, "parts": parts })
        };
        return done(rows.into_iter().map(entry).collect::<Value>().to_string());
    } else if rows.is_empty() {
        return done("No package is installed. `selkie package add FOLDER-OR-URL` installs one.");
    }
    for (name, pin, parts) in rows {
        let source = pin.map_or("your own folder".into(), |pin| format!("{}{}", pin.source, at_commit(&pin)));
        done(text::printable(&format!("{name:<24} {source} ({parts})")))?;
    }
    Ok(0)
}

fn remove(folders: &Folders, name: &str) -> Outcome {
    let is_installed =
        package::installed(folders).iter().any(|folder| folder.file_name().is_some_and(|own| own == name));
    let folder_name = if is_installed { name.into() } else { install::folder_name(name)? };
    let folder = package::folder(folders).join(&folder_name);
    let is_its = |pin: &Pin| install::folder_name(&pin.name).is_ok_and(|other| other == folder_name);
    let pin = pins::read(&pins::path(folders))?.into_iter().find(is_its);
    if pin.is_none() && !folder.exists() {
        fail!("there is no package {name:?}");
    }
    let aside = if folder.exists() { install::uninstall(&folder, folders)? } else { None };
    if let Some(pin) = pin {
        pins::set(folders, &pin.name, None)?;
    }
    super::skills::removed(name, aside)
}
