//! A toolchain's settings without the credentials in them.

use std::path::Path;

use super::layout::Use;
use crate::files::git::replace_credentials;
use crate::files::mask::MASK;
use crate::files::{self, secret};

const MAX_SETTINGS: u64 = 256 << 10;
/// The endings of files whose lines each stand alone.
const LINE_FORMATS: [&str; 7] = ["toml", "conf", "cfg", "ini", "properties", "yml", "yaml"];
/// The endings of settings from which no line can be left out.
const NESTED_FORMATS: [&str; 2] = ["json", "xml"];

/// What commands get in place of a file, unless it can be read as it is.
pub fn stand_in(path: &Path) -> Option<Use> {
    let name = path.file_name()?.to_str()?;
    let ending = path.extension().and_then(|ending| ending.to_str());
    let is_nested = ending.is_some_and(|ending| NESTED_FORMATS.contains(&ending));
    let has_lines = ending.map_or_else(
        || name.ends_with("rc") || name.ends_with("config") || name == "env",
        |ending| LINE_FORMATS.contains(&ending),
    );
    if name.contains("credentials") || name == "upload_config.lua" {
        return Some(Use::Secret);
    } else if name == ".netrc" || !has_lines && !is_nested {
        return if secret::is_secret_entry(path) { Some(Use::Secret) } else { None };
    }
    let text = read(path)?;
    match ending {
        Some("json") => text.lines().any(has_credential_field).then_some(Use::Secret),
        Some("xml") => without_credential_elements(&text),
        _ => without_credential_lines(&text, "//"),
    }
}

/// An address that git is to replace has to stay unlike its replacement, so a mark takes the credential's place.
pub fn git_stand_in(path: &Path) -> Option<Use> {
    without_credential_lines(&read(path)?, &format!("//{MASK}@"))
}

fn read(path: &Path) -> Option<String> {
    files::read(path, MAX_SETTINGS).ok().map(|bytes| crate::text::decode(&bytes))
}

/// `user` replaces the `//name:password@` in a URL.
fn without_credential_lines(text: &str, user: &str) -> Option<Use> {
    let (left_out, kept): (Vec<_>, Vec<_>) = text.split_inclusive('\n').partition(|line| is_left_out(line));
    let goes_on = |line: &&str| {
        ["\"\"\"", "'''"].iter().any(|quotes| line.matches(quotes).count() == 1)
            || line.trim_end().ends_with(['\\', '|', '>'])
    };
    if left_out.iter().any(goes_on) {
        return Some(Use::Secret);
    }
    copy_if_changed(replace_credentials(&kept.concat(), user), text)
}

fn without_credential_elements(text: &str) -> Option<Use> {
    // Each piece is a tag and the text after it. Maven keeps a header's token in `value`.
    let blank = |piece: &'_ str| match piece.split_once('>') {
        Some((tag, _)) if !tag.starts_with('/') && (secret::names_credential(tag) || tag == "value") => {
            format!("{tag}>")
        }
        _ => piece.into(),
    };
    if text.contains("<![CDATA[") {
        return Some(Use::Secret);
    }
    let kept = text.split('<').map(blank).collect::<Vec<_>>().join("<");
    copy_if_changed(replace_credentials(&kept, "//"), text)
}

fn copy_if_changed(kept: String, text: &str) -> Option<Use> {
    if kept == text { None } else { Some(Use::Copy(kept.into_bytes().into())) }
}

/// A line that sets a credential, or a proxy: commands reach that through Selkie's own.
fn is_left_out(line: &str) -> bool {
    let Some((name, value)) = line.split_once('=').or_else(|| line.split_once([':', ' '])) else {
        return false;
    };
    let name = name.trim().rsplit(':').next().unwrap_or_default().to_lowercase();
    let is_proxy = name.ends_with("proxy") && name != "goproxy" && !name.contains("no");
    let has_inline_credential = value.contains('{') && has_credential_field(value);
    secret::names_credential(&name) && name != "signingkey"
        || name == "extraheader"
        || is_proxy
        || has_inline_credential
}

fn has_credential_field(line: &str) -> bool {
    let mut names = line.split([':', '=', '>']).rev().skip(1);
    names.any(|before| {
        secret::names_credential(before.trim_end().rsplit([' ', ',', '{', '<']).next().unwrap_or(before))
    })
}
