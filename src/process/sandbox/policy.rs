//! What every command sees outside the repository: the system, toolchains, skills, and what the user has added.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::layout::{Layout, Use};
use super::scan::Scan;
use super::toolchains::{self, Cache, Programs};
use super::{Settings, redact};
use crate::error::Result;
use crate::files::{Stamp, git};
use crate::folders::Folders;
use crate::skill::{SkillFolders, trust};

const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /etc /sys /nix /snap /gnu /run/current-system /home/linuxbrew \
    /var/lib/dpkg /var/cache/fontconfig /System /Library /Applications /private/var/db /private/var/select";
/// The system's credentials, and where other projects are kept.
const HIDDEN: &str = "/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssl/private /etc/ssh /etc/environment \
    /usr/src /usr/local/src";
/// How deep git lets settings include others.
const MAX_INCLUDES: usize = 10;
const DEVICES: &str = "/dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty";

pub struct Policy {
    pub layout: Layout,
    pub caches: Vec<Cache>,
    /// The folders that the user has opened for writing.
    pub writable: Vec<PathBuf>,
    /// What decides which code Selkie runs and what the model is told. It is never writable.
    pub protected: Vec<PathBuf>,
    /// The same of the project's own, which only git may change.
    pub projects: Vec<PathBuf>,
    made_for: (Arc<SkillFolders>, Arc<Settings>),
    /// Where a new credential would appear, as it was.
    sources: Vec<(PathBuf, Option<Stamp>)>,
}

impl Policy {
    pub fn new(folders: &Folders, skills: Arc<SkillFolders>, settings: Arc<Settings>) -> Result<Self> {
        let mut layout = Layout::default();
        SYSTEM.split_whitespace().for_each(|path| _ = layout.show(path.as_ref()));
        for device in DEVICES.split(' ').map(Path::new).filter(|device| device.exists()) {
            layout.set(device, Use::Device);
        }
        // Hiding costs something, so what cannot be read anyway is left out.
        for path in HIDDEN.split_whitespace().filter_map(|path| Path::new(path).canonicalize().ok()) {
            if rustix::fs::access(&path, rustix::fs::Access::READ_OK).is_ok() {
                layout.set(&path, if path.is_dir() { Use::Empty } else { Use::Closed });
            }
        }
        if !folders.home.starts_with(&folders.repository) && folders.home.parent().is_some() {
            layout.set(&folders.home, Use::Empty);
            layout.follow(&std::env::home_dir().unwrap_or_default());
        }

        let own = trust::SET_UP.into_iter();
        let in_project =
            own.flat_map(|name| folders.project().into_iter().map(move |folder| folder.join(name)));
        let projects: Vec<_> = in_project.collect();
        let mut protected: Vec<_> =
            skills.roots.iter().chain(&skills.trusted).map(|path| folders.resolve(path)).collect();
        protected.retain(|path| !projects.iter().any(|own| path.starts_with(own)));
        protected.extend([folders.config.clone(), folders.data.clone()]);
        protected.retain(|path| *path != folders.workspace);

        let mut policy = Self {
            layout,
            caches: toolchains::caches(folders),
            writable: settings.write.iter().map(|path| folders.resolve(path)).collect(),
            protected,
            projects,
            made_for: (skills.clone(), settings.clone()),
            sources: Vec::new(),
        };
        let scripts = policy.add_toolchains(folders);
        let added = settings.read.iter().chain(&settings.write).map(|path| folders.absolute(path));
        let skills = skills.roots.iter().chain(&skills.trusted).cloned().chain([folders.cache()]);
        for tree in scripts.into_iter().chain(added).chain(skills) {
            policy.add_tree(&tree, folders, &settings)?;
        }
        if policy.layout.shows(&folders.data) && !folders.workspace.starts_with(&folders.data) {
            policy.layout.set(&folders.data, Use::Empty);
        }
        Ok(policy)
    }

    pub fn is_current(&self, skills: &Arc<SkillFolders>, settings: &Arc<Settings>) -> bool {
        Arc::ptr_eq(&self.made_for.0, skills)
            && Arc::ptr_eq(&self.made_for.1, settings)
            && self.sources.iter().all(|(path, stamp)| Stamp::at(path) == *stamp)
    }

    /// Returns the user's own scripts.
    fn add_toolchains(&mut self, folders: &Folders) -> Vec<PathBuf> {
        let Programs { toolchains, scripts, ways } = Programs::find(folders, |path| self.layout.shows(path));
        for toolchain in toolchains {
            self.layout.show(&toolchain);
            self.watch(&toolchain);
            for entry in toolchain.read_dir().into_iter().flatten().flatten() {
                match entry.file_type() {
                    Ok(kind) if kind.is_file() => self.add_settings(entry.path()),
                    Ok(kind) if kind.is_dir() && crate::files::secret::is_secret_entry(&entry.path()) => {
                        self.layout.set(entry.path(), Use::Empty);
                    }
                    _ => {}
                }
            }
        }
        for Cache { path, .. } in self.caches.iter().filter(|cache| cache.reads_users) {
            self.layout.show(path);
        }
        for path in toolchains::settings(folders) {
            if let Some(real) = self.show_outside(&path, folders) {
                self.add_settings(real);
            }
        }
        for path in crate::files::git::user_settings(folders) {
            self.add_git_settings(&path, folders, 0);
        }
        ways.iter().for_each(|way| _ = self.layout.follow(way));
        scripts.into_iter().collect()
    }

    /// Returns its real path, unless that is missing or in the repository.
    fn show_outside(&mut self, path: &Path, folders: &Folders) -> Option<PathBuf> {
        let real = self
            .layout
            .follow(path)
            .filter(|real| !real.starts_with(&folders.repository) && !folders.home.starts_with(real))?;
        self.layout.show(&real)
    }

    /// Also adds what they name. Without that, git would silently commit under another name, or pass over a hook.
    fn add_git_settings(&mut self, path: &Path, folders: &Folders, depth: usize) {
        let Some(real) = self.show_outside(path, folders).filter(|_| depth < MAX_INCLUDES) else { return };
        self.watch(&real);
        self.layout.uses.extend(redact::git_stand_in(&real).map(|how| (real.clone(), how)));
        for (name, value) in git::settings_in(&real) {
            let named =
                if value.starts_with('~') { folders.absolute(value) } else { path.with_file_name(value) };
            match name.as_str() {
                "path" => self.add_git_settings(&named, folders, depth + 1),
                "excludesfile" | "attributesfile" | "hookspath" | "template" | "sslcainfo" => {
                    self.show_outside(&named, folders);
                }
                _ => {}
            }
        }
    }

    fn add_settings(&mut self, file: PathBuf) {
        self.watch(&file);
        if let Some(stand_in) = redact::stand_in(&file) {
            self.layout.set(file, stand_in);
        }
    }

    /// Makes it readable but for its secrets.
    fn add_tree(&mut self, tree: &Path, folders: &Folders, settings: &Settings) -> Result<()> {
        // The repository is searched before each command.
        let real = self.layout.follow(tree).filter(|real| !real.starts_with(&folders.repository));
        let Some(real) = real.filter(|real| !self.layout.shows(real)) else { return Ok(()) };
        self.layout.set(&real, Use::Read);
        self.watch(&real);
        for (path, how) in Scan::once(real, folders, settings)?.hidden(folders) {
            if self.layout.shows(&path) {
                self.layout.set(path, how);
            }
        }
        Ok(())
    }

    fn watch(&mut self, path: &Path) {
        self.sources.push((path.into(), Stamp::at(path)));
    }
}
