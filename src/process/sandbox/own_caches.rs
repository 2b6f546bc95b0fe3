//! Package caches for Cargo and Go in a sandbox that cannot mount a layer over the user's.
//!
//! Cargo builds everything again when its home moves. So a session reads the user's caches until a command is refused a
//! write to one. Its later commands get caches of their own, with links to what the user has downloaded.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use walkdir::WalkDir;

use super::environment::Variables;
use super::temp::Temp;
use super::toolchains::{CARGO_HOME, GO_MODULES, place_of};
use crate::error::{Context, Result};
use crate::files;
use crate::folders::Folders;

/// The endings of downloads that never change.
const ARCHIVES: [&str; 5] = ["crate", "zip", "ziphash", "mod", "info"];

pub struct OwnCaches {
    users_cargo: PathBuf,
    users_go: PathBuf,
    temp: Arc<Temp>,
    is_wanted: AtomicBool,
}

impl OwnCaches {
    pub fn new(folders: &Folders, temp: Arc<Temp>) -> Self {
        let [users_cargo, users_go] =
            [CARGO_HOME, GO_MODULES].map(|cache| folders.resolve(place_of(cache, folders)));
        Self { users_cargo, users_go, temp, is_wanted: false.into() }
    }

    /// Takes note of a write that was refused. Returns whether later commands will have no need of it.
    pub fn take_over(&self, refused: &Path) -> bool {
        let downloads =
            [self.users_cargo.join("registry"), self.users_cargo.join("git"), self.users_go.clone()];
        let is_download =
            downloads.iter().any(|folder| refused.starts_with(folder) || folder.starts_with(refused));
        if !is_download || self.folder().exists() {
            return false;
        }
        self.is_wanted.store(true, Ordering::Release);
        true
    }

    /// If they are in use: their folder, and the variables that send programs there.
    pub fn in_use(&self, folders: &Folders) -> Result<Option<(PathBuf, Variables)>> {
        let own = self.folder();
        if !own.exists() {
            if !self.is_wanted.load(Ordering::Acquire) {
                return Ok(None);
            }
            // No command can reach the draft, so none can plant a link in it.
            let draft = self.temp.folder(format!("draft-{}", fastrand::u64(..)))?;
            self.fill(&draft, folders)?;
            std::fs::rename(&draft, &own).at(&own)?;
        }
        let places = [("CARGO_HOME", "cargo"), ("GOPATH", "go"), ("GOMODCACHE", "go/pkg/mod")];
        let env = places.map(|(name, place)| (name.into(), own.join(place).into()));
        Ok(Some((own, env.into())))
    }

    fn folder(&self) -> PathBuf {
        self.temp.tmp().with_file_name("caches")
    }

    fn fill(&self, draft: &Path, folders: &Folders) -> Result<()> {
        let mut shared = archives(&self.users_cargo.join("registry/cache"));
        for clones in ["git/db", "git/checkouts"] {
            let entries = self.users_cargo.join(clones).read_dir().into_iter().flatten().flatten();
            shared.extend(entries.map(|entry| entry.path()));
        }
        // Cargo finds the settings by itself in a folder above the project, and would apply them twice.
        if !folders.workspace.ancestors().any(|above| above.join(".cargo") == self.users_cargo) {
            let settings = ["config.toml", "config"].map(|name| self.users_cargo.join(name));
            shared.extend(settings.into_iter().filter(|file| file.exists()));
        }
        link_all(&shared, &self.users_cargo, &draft.join("cargo"))?;
        link_all(&archives(&self.users_go.join("cache/download")), &self.users_go, &draft.join("go/pkg/mod"))
    }
}

fn archives(folder: &Path) -> Vec<PathBuf> {
    let is_archive =
        |path: &PathBuf| path.extension().is_some_and(|own| ARCHIVES.iter().any(|ending| own == *ending));
    let files = WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    files.map(walkdir::DirEntry::into_path).filter(is_archive).collect()
}

/// Makes a link to each of the paths, at the place under `to` that it has under `from`.
fn link_all(paths: &[PathBuf], from: &Path, to: &Path) -> Result<()> {
    for path in paths {
        let link = to.join(path.strip_prefix(from).expect("it was found there"));
        files::create_private_folder(link.parent().unwrap_or(to))?;
        symlink(path, &link).at(&link)?;
    }
    Ok(())
}
