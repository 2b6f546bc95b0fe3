//! Where a repository keeps its settings, and the credentials in them.

use std::path::{Path, PathBuf};

/// What stands in a tool's output for a credential. Git needs its settings, so they cannot be hidden.
pub const MASK: &str = "CREDENTIAL-HIDDEN-BY-SELKIE";
const MAX_CONFIG: u64 = 1 << 20;

/// The passwords and tokens in URLs and headers: each as it is written, and masked.
pub struct Credentials(Vec<(String, String)>);

impl Credentials {
    pub fn of(repository: &Path) -> Self {
        Self(credentials(repository))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn mask(&self, text: &mut String) {
        for (written, masked) in &self.0 {
            *text = text.replace(written, masked);
        }
    }
}

fn credentials(repository: &Path) -> Vec<(String, String)> {
    let credential = |line: &str| {
        let (key, value) = line.split_once('=')?;
        if key.trim().eq_ignore_ascii_case("extraheader") {
            let token = value.trim_end().trim_end_matches('"').rsplit(' ').next()?;
            return is_token(token).then(|| (token.into(), MASK.into()));
        }
        let (user, _) = line.split_once("://")?.1.split('/').next()?.rsplit_once('@')?;
        (user.contains(':') || is_token(user)).then(|| (format!("//{user}@"), format!("//{MASK}@")))
    };
    let folders = linked_folders(repository).into_iter().chain([repository.join(".git")]);
    let configs = folders.filter_map(|folder| super::read(&folder.join("config"), MAX_CONFIG).ok());
    configs
        .flat_map(|config| crate::text::lossy(&config).lines().filter_map(credential).collect::<Vec<_>>())
        .collect()
}

/// As against the name of a user or an organisation.
fn is_token(word: &str) -> bool {
    word.len() >= 32
        || word.len() >= 20 && word.contains(char::is_uppercase) && word.contains(char::is_numeric)
}

/// Where a linked work tree or a submodule keeps its repository, if that names this folder as its own.
pub fn linked_folders(repository: &Path) -> Vec<PathBuf> {
    let read = |path: PathBuf| std::fs::read_to_string(path).ok();
    let Some(link) = read(repository.join(".git")) else { return Vec::new() };
    let own = repository.join(link.trim_start_matches("gitdir:").trim());
    let leads_here =
        |path: &str| own.join(path.trim()).canonicalize().is_ok_and(|path| path.starts_with(repository));
    let config = read(own.join("config")).unwrap_or_default();
    let work_tree = config.lines().find_map(|line| line.trim().strip_prefix("worktree = "));
    if !read(own.join("gitdir")).as_deref().or(work_tree).is_some_and(leads_here) {
        return Vec::new();
    }
    let common = own.join("../..");
    if own.join("commondir").exists() && common.join("HEAD").exists() { vec![own, common] } else { vec![own] }
}
