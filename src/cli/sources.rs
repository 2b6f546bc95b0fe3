//! What installing skills and packages shares: fetching a source, and asking about its code.

use std::path::Path;
use std::process::Command;

use super::App;
use crate::error::{Context, Error, Result, fail};
use crate::lua::Prompt;
use crate::skill::install::{self, Source};
use crate::terminal::questions;

pub fn is_git(source: &str) -> bool {
    source.contains("://")
        || source.starts_with("git@")
        || source.ends_with(".git")
        || ["HEAD", "objects", "refs"].iter().all(|part| Path::new(source).join(part).exists())
}

/// A folder as it is, or a git repository cloned into `scratch` at a branch, tag or commit.
pub fn fetch(app: &App, source: &str, revision: Option<&str>, scratch: &Path) -> Result<Source> {
    if !is_git(source) {
        return Ok(Source::folder(&app.selkie.host.system.folders.resolve(source)));
    }
    // A repository that is one skill may leave its name to its folder's.
    let root = scratch.join(install::short_name(source)?);
    let git = |command: &mut Command| {
        let _lent = app.signals.lend();
        let output = command.output().context("cannot run git")?;
        let said = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
        if output.status.success() {
            Ok(said(&output.stdout))
        } else {
            Err(Error::new(format!("git: {}", said(&output.stderr))))
        }
    };
    let in_clone = |words: &[&str]| git(Command::new("git").args(words).current_dir(&root));
    git(Command::new("git").args(["clone", "--quiet", "--depth", "1", "--", source]).arg(&root))?;
    if let Some(revision) = revision {
        if revision.starts_with('-') {
            fail!("{revision:?} is not a branch, a tag or a commit");
        }
        in_clone(&["fetch", "--quiet", "--depth", "1", "origin", revision]).context(format_args!(
            "cannot fetch {revision}; give a branch, a tag or all 40 digits of a commit"
        ))?;
        in_clone(&["checkout", "--quiet", "--detach", "FETCH_HEAD"])?;
    }
    let commit = in_clone(&["rev-parse", "HEAD"])?;
    Ok(Source { name: source.into(), root, commit: Some(commit) })
}

pub fn agrees(app: &App, question: String) -> Result<bool> {
    let prompt = Prompt { question, choices: vec!["yes".into(), "no".into()] };
    Ok(app.block_on(async { Ok(questions::choose(&app.screen, prompt).await) })?.as_deref() == Some("yes"))
}
