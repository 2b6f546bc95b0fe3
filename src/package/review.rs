//! What the user is shown of a package before they agree to it.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};

use super::pins::Pin;
use super::{MANIFEST, Package};
use crate::error::Result;
use crate::skill::install;
use crate::{files, text};

/// The most names of files that one line holds.
const MAX_NAMED: usize = 30;

/// The kinds of part that a package has.
pub fn summary(package: &Package) -> String {
    let kinds = [
        ("Lua", package.folder.join("init.lua").exists() || package.folder.join("lua").exists()),
        ("skills", !package.skills.is_empty()),
        ("commands", !package.commands.is_empty()),
        ("agents", !package.agents.is_empty()),
        ("hooks", !package.hooks.is_empty()),
        ("MCP servers", !package.servers.is_empty()),
    ];
    kinds.iter().filter(|(_, has)| *has).map(|(kind, _)| *kind).collect::<Vec<_>>().join(", ")
}

/// What the user agrees to: each file that Selkie would run or be granted something by, or on an update its
/// changes, and the names of the other files.
pub fn review(package: &Package, pin: &Pin, installed: &Path) -> Result<String> {
    let mut paths = BTreeSet::from_iter(install::contents(&package.folder)?);
    paths.extend(install::contents(installed).unwrap_or_default());
    let (mut shown, mut others) = (String::new(), Vec::new());
    for path in paths {
        let [old, new] = [installed, &package.folder].map(|folder| std::fs::read(folder.join(&path)).ok());
        if old == new {
            continue;
        }
        let [old, new] = [old, new].map(|bytes| bytes.map(|bytes| text::decode(&bytes)));
        match (old, new) {
            (_, None) => others.push(format!("{} (removed)", path.display())),
            (None, Some(new)) if runs_or_grants(package, &path, &new) => {
                shown += &format!("==> {}\n{}\n", path.display(), new.trim_end());
            }
            (Some(old), Some(new)) if runs_or_grants(package, &path, &new) => {
                shown +=
                    &format!("==> {} (changed)\n{}\n", path.display(), files::diff(&old, &new).trim_end());
            }
            _ => others.push(path.display().to_string()),
        }
    }
    if !pin.entry.is_empty() {
        shown += &format!("==> its entry in the marketplace\n{:#}\n", json!(pin.entry));
    }
    // Scripts come before documents, since a hook or a skill may run them.
    others.sort_by_key(|name| name.ends_with(".md"));
    if others.len() > MAX_NAMED {
        let more = format!("and {} more", others.len() - MAX_NAMED);
        others.splice(MAX_NAMED.., [more]);
    }
    if !others.is_empty() {
        shown += &format!("==> other files: {}", others.join(", "));
    }
    Ok(shown)
}

fn runs_or_grants(package: &Package, path: &Path, text: &str) -> bool {
    let is_listed =
        |part: &Value| part.as_str().is_some_and(|listed| package.folder.join(path) == Path::new(listed));
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md")) {
        let front = crate::skill::frontmatter::split(text).map_or("", |(front, _)| &text[front]);
        return ["allowed-tools", crate::skill::SERVERS].iter().any(|field| front.contains(field));
    }
    path.extension().is_some_and(|extension| extension == "lua")
        || path.starts_with("hooks")
        || path == Path::new(MANIFEST)
        || package.hooks.iter().chain(&package.servers).any(is_listed)
}
