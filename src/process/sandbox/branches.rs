//! Lets git note in its settings which branch follows which, although the settings are read-only.
//!
//! Git writes new settings to `config.lock` and renames that. If only branches differ, Selkie makes the change for it.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux reports a rename"))]

use std::io::Write;
use std::path::Path;

use crate::files;

const MAX_SETTINGS: u64 = 1 << 20;

/// Returns whether it has done the rename's work.
pub fn take_over(draft: &Path, settings: &Path) -> bool {
    let read =
        |path| files::read_real(path, MAX_SETTINGS).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let (Some(old), Some(new)) = (read(settings), read(draft)) else { return false };
    // A new file in its place would be free of the mount that protects it.
    let overwrite = || std::fs::File::create(settings)?.write_all(new.as_bytes());
    without_branches(&old) == without_branches(&new)
        && overwrite().and_then(|()| std::fs::remove_file(draft)).is_ok()
}

/// The lines that could matter.
fn without_branches(settings: &str) -> Vec<&str> {
    let mut sections: Vec<Vec<&str>> = Vec::new();
    for line in settings.split_inclusive('\n') {
        match sections.last_mut() {
            Some(section) if !line.starts_with('[') => section.push(line),
            _ => sections.push(vec![line]),
        }
    }
    sections.into_iter().filter(|section| !is_plain_branch(section)).flatten().collect()
}

fn is_plain_branch(section: &[&str]) -> bool {
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "._-/+@".contains(c));
    let is_tracking = |line: &&str| {
        let setting = line.strip_prefix('\t').and_then(|line| line.strip_suffix('\n')?.split_once(" = "));
        match setting {
            // With a slash it would be a path to fetch from, and not the name of a remote.
            Some(("remote", name)) => is_name(name) && !name.contains('/'),
            Some(("merge" | "rebase" | "vscode-merge-base", value)) => is_name(value),
            _ => false,
        }
    };
    let name = section[0].strip_prefix("[branch \"").and_then(|rest| rest.strip_suffix("\"]\n"));
    name.is_some_and(is_name) && section[1..].iter().all(is_tracking)
}
