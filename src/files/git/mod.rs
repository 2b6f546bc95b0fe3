//! What Selkie reads of a git repository. It never runs git for that, since a repository's settings can name programs.

mod credentials;
mod index;
mod state;

use std::path::{Path, PathBuf};

pub use credentials::{credentials, credentials_in, replace_credentials};
pub use index::{Index, Objects};
pub use state::{State, state};

use crate::folders::{Folders, variable};

/// The folders in which git keeps a work tree's repository.
#[derive(Debug, Clone, PartialEq)]
pub struct GitFolders {
    /// Holds the index and HEAD.
    pub own: PathBuf,
    /// Holds objects, branches and settings. It differs from `own` only in a linked work tree.
    pub common: PathBuf,
}

impl GitFolders {
    /// A `.git` file, as in a submodule, counts only if the repository that it leads to names this work tree.
    pub fn of(work_tree: &Path) -> Option<Self> {
        let entry = work_tree.join(".git");
        // A command could make a link to any folder.
        if entry.symlink_metadata().ok()?.is_dir() {
            return Some(Self { common: entry.clone(), own: entry });
        }
        let own = work_tree.join(text(&entry)?.trim_start_matches("gitdir:").trim()).canonicalize().ok()?;
        let way_back = text(&own.join("gitdir")).or_else(|| setting(&own, "worktree"))?;
        let way_back = own.join(way_back.trim()).canonicalize().ok()?;
        if way_back != work_tree && way_back != entry {
            return None;
        }
        let above = own.parent()?.parent()?;
        let is_linked = own.parent()?.ends_with("worktrees") && above.join("HEAD").exists();
        Some(Self { common: if is_linked { above.into() } else { own.clone() }, own })
    }
}

/// The files in which git looks for the user's own settings.
pub fn user_settings(folders: &Folders) -> Vec<PathBuf> {
    let usual = [folders.home.join(".gitconfig"), folders.config_home().join("git/config")];
    usual.into_iter().chain(variable("GIT_CONFIG_GLOBAL")).collect()
}

const MAX_SETTINGS: u64 = 1 << 20;

fn text(path: &Path) -> Option<String> {
    super::read(path, MAX_SETTINGS).ok().map(|bytes| crate::text::lossy(&bytes))
}

/// The names, in lower case and without their sections, and the values in a file of settings.
pub fn settings_in(file: &Path) -> Vec<(String, String)> {
    let setting = |line: &str| {
        let (name, value) = line.split_once('=')?;
        Some((name.trim().to_lowercase(), value.trim().trim_matches('"').into()))
    };
    text(file).unwrap_or_default().lines().filter_map(setting).collect()
}

fn setting(folder: &Path, wanted: &str) -> Option<String> {
    settings_in(&folder.join("config")).into_iter().find(|(name, _)| name == wanted).map(|(_, value)| value)
}
