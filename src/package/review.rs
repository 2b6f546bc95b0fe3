//! What the user is shown of a package before they agree to it.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};

use super::pins::Pin;
use super::{MANIFEST, Package};
use crate::error::Result;
use crate::skill::{SERVERS, frontmatter, install};
use crate::{files, text};

/// The most names of files that one line holds.
const MAX_NAMED: usize = 30;
const SCRIPTS: [&str; 12] = ["sh", "bash", "zsh", "cmd", "py", "js", "cjs", "mjs", "ts", "rb", "pl", "php"];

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

/// What the user agrees to: each file that would run or grant something, or on an update its changes, and the names of
/// the other files.
pub fn review(package: &Package, pin: &Pin, installed: &Path) -> Result<String> {
    let mut paths = BTreeSet::from_iter(install::contents(&package.folder)?);
    paths.extend(install::contents(installed).unwrap_or_default());
    let (before, now) = (Code::of(&Package::open(installed)), Code::of(package));
    let (mut shown, mut others) = (String::new(), Vec::new());
    for path in paths {
        let [old, new] = [installed, &package.folder].map(|folder| std::fs::read(folder.join(&path)).ok());
        let old_code = old.as_ref().and_then(|bytes| before.in_file(&path, bytes));
        let new_code = new.as_ref().and_then(|bytes| now.in_file(&path, bytes));
        let name = path.display();
        match (old_code, new_code) {
            (None, Some(code)) => shown += &format!("==> {name}\n{}\n", code.trim_end()),
            (Some(old), Some(code)) if old != code => {
                shown += &format!("==> {name} (changed)\n{}\n", files::diff(&old, &code).trim_end());
            }
            _ if new.is_none() => others.push(format!("{name} (removed)")),
            _ if old != new => others.push(name.to_string()),
            _ => {}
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

/// Tells which of a package's files run or grant something.
struct Code {
    /// The text of its settings for hooks and MCP servers, which may start any of its scripts outside the sandbox.
    programs: String,
}

impl Code {
    fn of(package: &Package) -> Self {
        let text_of = |part: &Value| match part.as_str() {
            Some(path) => format!("{path}\n{}", text::decode(&std::fs::read(path).unwrap_or_default())),
            None => part.to_string(),
        };
        Self { programs: package.hooks.iter().chain(&package.servers).map(text_of).collect() }
    }

    /// The part of a file that runs or grants, if any does.
    fn in_file(&self, path: &Path, bytes: &[u8]) -> Option<String> {
        let ending = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let is_named = self.programs.contains(&*path.to_string_lossy());
        let may_be_started = !self.programs.is_empty()
            && !path.starts_with("skills")
            && (SCRIPTS.contains(&ending.as_str()) || bytes.starts_with(b"#!"));
        if ending == "lua" || path == Path::new(MANIFEST) || is_named || may_be_started {
            let is_text = !bytes.contains(&0) || ending == "lua";
            let digest = text::digest(bytes);
            return Some(if is_text {
                text::decode(bytes)
            } else {
                format!("(a binary file, with the digest {digest})")
            });
        }
        if ending == "md" { in_markdown(&text::decode(bytes)) } else { None }
    }
}

/// The fields that allow tools or start servers, and the inline commands.
fn in_markdown(text: &str) -> Option<String> {
    let fields = frontmatter::split(text).ok().and_then(|(front, _)| frontmatter::parse(&text[front]).ok());
    let mut lines = Vec::new();
    for key in ["allowed-tools", SERVERS] {
        lines.extend(fields.iter().filter_map(|fields| Some(format!("{key}: {}", fields.values.get(key)?))));
    }
    let mut is_in_script = false;
    for line in text.lines() {
        if line.trim_start().starts_with("```") {
            is_in_script = line.trim() == "```!";
        } else if is_in_script || line.starts_with("!`") || line.contains(" !`") || line.contains("\t!`") {
            lines.push(line.into());
        }
    }
    if lines.is_empty() { None } else { Some(lines.join("\n")) }
}
