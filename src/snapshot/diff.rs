//! Shows changes as a unified diff.

use std::fmt::Write;
use std::path::Path;

use super::content::Content;
use super::journal::{Author, Noted};
use super::net::net;
use super::state::State;
use crate::files;
use crate::folders::Folders;

const MAX_COMPARED: usize = 4 << 20;

pub fn diff<'a>(
    changes: impl IntoIterator<Item = &'a Noted>,
    content: &Content,
    folders: &Folders,
) -> String {
    let mut text = String::new();
    for (path, net) in net(changes, Author::Session) {
        let (before, after) = (net.original, net.after);
        if before.is_folder_or_absent() && after.is_folder_or_absent() {
            continue;
        }
        let name = crate::text::printable(&folders.short(&path).to_string_lossy()).replace('\n', "\\n");
        let side = |prefix, state: State| {
            if state.is_folder_or_absent() { "/dev/null".into() } else { format!("{prefix}/{name}") }
        };
        let _ = writeln!(text, "--- {}\n+++ {}", side("a", before), side("b", after));
        if let (State::File(_, old), State::File(_, new)) = (before, after)
            && old != new
        {
            let _ = writeln!(text, "The mode changed from {old:o} to {new:o}.");
        }
        match (lines(&path, before, content, folders), lines(&path, after, content, folders)) {
            (Ok(old), Ok(new)) => text += &files::diff(&old, &new),
            (Err(what), _) | (_, Err(what)) => _ = writeln!(text, "It is {what}, so it is not shown."),
        }
    }
    text
}

/// A state's text, or what it is instead.
fn lines(path: &Path, state: State, content: &Content, folders: &Folders) -> Result<String, &'static str> {
    let bytes = match state {
        State::Absent | State::Folder(_) => return Ok(String::new()),
        State::Unseen => return Err("changed again by something else"),
        State::Output(_) => return Err("the output of a build or an install"),
        State::Large(..) => return Err("too large"),
        State::Unreadable => return Err("unreadable"),
        State::File(id, _) | State::Link(id) => content.read(id).map_err(|_| "no longer kept")?,
    };
    if folders.is_secret(path) || files::secret::is_private_key(&bytes) {
        Err("a secret")
    } else if bytes.len() > MAX_COMPARED {
        Err("too large")
    } else if bytes.contains(&0) {
        Err("binary")
    } else if let State::Link(_) = state {
        Ok(format!("a link to {}\n", crate::text::lossy(&bytes)))
    } else {
        Ok(crate::text::lossy(&bytes))
    }
}
