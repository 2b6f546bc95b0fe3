//! The passwords and tokens in git's settings. Git needs its settings, so these are masked and not hidden.

use std::path::{Path, PathBuf};

use super::{GitFolders, text, user_settings};
use crate::files::mask::{MASK, Mask};
use crate::folders::Folders;

/// Those of the user's settings, the repository's and its submodules'.
pub fn credentials(folders: &Folders) -> Mask {
    let mut files = user_settings(folders);
    files.push(folders.repository.join(".gitmodules"));
    if let Some(git) = GitFolders::of(&folders.repository) {
        files.push(git.own.join("config.worktree"));
        add_settings(&git.common, &mut files);
    }
    files.iter().filter_map(|file| text(file)).flat_map(|text| credentials_in(&text)).collect()
}

/// `folder` is a repository, or a folder on the way to a submodule's.
fn add_settings(folder: &Path, files: &mut Vec<PathBuf>) {
    let mut below = folder.to_owned();
    if folder.join("HEAD").exists() {
        files.push(folder.join("config"));
        below.push("modules");
    }
    for entry in below.read_dir().into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            add_settings(&entry.path(), files);
        }
    }
}

/// Each credential in a URL or a header: as it is written, and masked.
pub fn credentials_in(settings: &str) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for line in settings.lines() {
        if line.trim_start().to_lowercase().starts_with("extraheader")
            && let Some(token) = line.trim_end().trim_end_matches('"').rsplit(' ').next()
            && is_token(token)
        {
            found.push((token.into(), MASK.into()));
        }
        for after_scheme in line.split("://").skip(1) {
            let authority = after_scheme.split(['/', ' ', '"']).next().unwrap_or_default();
            if let Some((user, _)) = authority.rsplit_once('@')
                && (user.contains(':') || is_token(user))
            {
                found.push((format!("//{user}@"), format!("//{MASK}@")));
            }
        }
    }
    found
}

/// The settings with `stand_in` in the place of each of those.
pub fn replace_credentials(settings: &str, stand_in: &str) -> String {
    let mut text = settings.to_owned();
    for (written, _) in credentials_in(settings) {
        text = text.replace(&written, stand_in);
    }
    text
}

/// As against the name of a user or an organisation.
fn is_token(word: &str) -> bool {
    word.len() >= 32
        || word.len() >= 20 && word.contains(char::is_uppercase) && word.contains(char::is_numeric)
}
