//! `selkie test`: runs each Lua test in a Selkie of its own, with a scratch home and workspace.

use std::path::{Path, PathBuf};

use mlua::{Function, Table};
use walkdir::WalkDir;

use super::app::{Outcome, bare_builder};
use crate::error::{Context, Result, fail};
use crate::runtime::Selkie;
use crate::terminal::{print, print_line};

const ENDING: &str = "_test.lua";

pub fn run(paths: &[PathBuf]) -> Outcome {
    let (mut passed, mut failed) = (0, 0);
    for file in files(if paths.is_empty() { vec![".".into()] } else { paths.into() })? {
        let names = in_scratch(&file, |selkie, tests| {
            selkie.block_on(selkie.host.vm.call::<Vec<String>>(&tests.get("names")?, ()))
        });
        let outcomes: Box<dyn Iterator<Item = _>> = match names {
            Ok(names) => Box::new((1..).zip(names).map(|(number, name)| (name, one(&file, number)))),
            Err(error) => Box::new([("loading the file".into(), Err(error))].into_iter()),
        };
        for (name, outcome) in outcomes {
            let shown = file.display();
            match outcome {
                Ok(()) => print_line(&format!("ok    {shown}: {name}")).map(|()| passed += 1)?,
                Err(error) => print_line(&format!("FAIL  {shown}: {name}\n{error}")).map(|()| failed += 1)?,
            }
        }
    }
    if passed + failed == 0 {
        fail!("there are no tests: their files end in {ENDING}");
    }
    print(&format!("{passed} passed, {failed} failed\n"))?;
    Ok(u8::from(failed > 0))
}

fn files(paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        let path = super::skills::locate(&path)?;
        let walk = WalkDir::new(&path).sort_by_file_name().into_iter();
        for entry in walk.filter_entry(|entry| {
            ![".git", "node_modules", "target"].iter().any(|name| entry.file_name() == *name)
        }) {
            let entry = entry.at(&path)?;
            let wanted = entry.depth() == 0 || entry.file_name().to_string_lossy().ends_with(ENDING);
            files.extend((wanted && entry.path().is_file()).then(|| entry.into_path()));
        }
    }
    Ok(files)
}

fn one(file: &Path, number: usize) -> Result<()> {
    in_scratch(file, |selkie, tests| {
        let folder = std::path::absolute(file).at(file)?.with_file_name("");
        selkie.block_on(selkie.host.vm.call_traced(&tests.get::<Function>("run")?, (number, folder)))
    })
}

/// The skill that a test file lies in is installed for it.
fn in_scratch<T>(file: &Path, work: impl FnOnce(&Selkie, Table) -> Result<T>) -> Result<T> {
    let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
    let root = scratch.path().canonicalize().at(scratch.path())?;
    let [home, user_home, workspace] = ["selkie", "home", "workspace"].map(|name| root.join(name));
    for folder in [&home.join("caps"), &user_home, &workspace] {
        std::fs::create_dir_all(folder).at(folder)?;
    }
    let real = file.canonicalize().at(file)?;
    if let Some(skill) =
        real.ancestors().skip(1).take(3).find(|folder| crate::skill::skill_file(folder).is_some())
    {
        std::os::unix::fs::symlink(skill, home.join("caps/tested")).at(&home)?;
    }
    let mut builder = bare_builder().home(home).workspace(workspace);
    builder.user_home = Some(user_home);
    let selkie = builder.build()?;
    selkie.host.providers.only_model.replace(Some("test/scripted".into()));
    selkie.block_on(selkie.run(file, &[]))?;
    work(&selkie, selkie.block_on(selkie.host.vm.require("selkie.test"))?)
}
