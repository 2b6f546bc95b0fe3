//! The sandbox for commands: what they may read, write and see of the environment.

#[cfg(target_os = "linux")]
mod landlock;
#[cfg(target_os = "linux")]
mod mounts;
mod policy;
#[cfg(target_os = "linux")]
mod scan;
#[cfg(any(not(target_os = "linux"), test))]
mod seatbelt;
#[cfg(target_os = "linux")]
pub mod seccomp;
#[cfg(target_os = "linux")]
mod watch;

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use tempfile::TempDir;

#[cfg(target_os = "linux")]
use self::landlock as platform;
#[cfg(not(target_os = "linux"))]
use self::seatbelt as platform;
use crate::error::{Context, Result, fail};
use crate::files::Glob;
use crate::folders::Folders;
use crate::skill::Library;
use policy::Policy;

/// Variables that a sandboxed command sees, by name or by a start that ends in `_`.
const PASSED: &str = "PATH HOME USER LOGNAME SHELL LANG LANGUAGE LC_ TZ TERM COLORTERM NO_COLOR CI XDG_CONFIG_HOME \
    CC CXX CFLAGS CXXFLAGS LDFLAGS LD_LIBRARY_PATH PKG_CONFIG_PATH CARGO_HOME CARGO_TARGET_DIR RUSTUP_HOME \
    RUSTUP_TOOLCHAIN RUSTFLAGS RUST_BACKTRACE GOPATH GOROOT GOFLAGS JAVA_HOME PYTHONPATH PYENV_ROOT PYENV_VERSION \
    VIRTUAL_ENV CONDA_PREFIX NODE_PATH NODE_ENV NVM_DIR GEM_HOME LUA_PATH LUA_CPATH SDKROOT GIT_AUTHOR_ GIT_COMMITTER_";

/// What the words of a credential's name end in.
const CREDENTIALS: [&str; 7] = ["KEY", "TOKEN", "SECRET", "PASS", "PASSWD", "PASSWORD", "CREDENTIALS"];

/// What a command may do, from least to most.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    #[default]
    Read,
    Write,
    Full,
}

/// Runs in the child before its program does, and makes only system calls. It is kept until the child has ended.
pub type Entrance = std::sync::Arc<dyn Fn() -> std::io::Result<()> + Send + Sync>;

#[derive(Default)]
pub struct Sandbox {
    temp: OnceCell<TempDir>,
    policy: RefCell<Option<(Rc<Library>, Rc<Policy>)>>,
    cache: RefCell<platform::Cache>,
    /// The variables that providers read their keys from.
    pub key_variables: RefCell<Vec<String>>,
}

/// The terms for one command.
pub struct Confinement {
    pub access: Access,
    pub(super) env: BTreeMap<OsString, OsString>,
    walls: Option<platform::Walls>,
}

impl Sandbox {
    /// Fails where the system cannot give the guarantees. `shown` are secrets that the user has let it read.
    pub fn confine(
        &self,
        access: Access,
        folders: &Folders,
        library: &Rc<Library>,
        shown: &[PathBuf],
    ) -> Result<Confinement> {
        let keys = self.key_variables.borrow();
        let is_key = |name: &str| {
            name.ends_with("_API_KEY") || name == "SELKIE_WEBHOOK_TOKEN" || keys.iter().any(|key| key == name)
        };
        let passed =
            |name: &str| PASSED.split(' ').any(|ok| ok == name || ok.ends_with('_') && name.starts_with(ok));
        let visible = |name: &str| (access == Access::Full || passed(name)) && !is_key(name);
        let mut env: BTreeMap<_, _> =
            std::env::vars_os().filter(|(name, _)| visible(&name.to_string_lossy())).collect();
        if access == Access::Full {
            return Ok(Confinement { access, env, walls: None });
        }
        if access == Access::Write && folders.home.starts_with(&folders.workspace) {
            fail!("in the home folder, a new dotfile could run anything");
        }
        let policy = self.policy(folders, library)?;
        // Git's housekeeping would try to leave the session, and report that as fatal.
        let quiet = [
            ("COUNT", "2"),
            ("KEY_0", "maintenance.auto"),
            ("VALUE_0", "false"),
            ("KEY_1", "gc.auto"),
            ("VALUE_1", "0"),
        ];
        env.extend(quiet.map(|(name, value)| (format!("GIT_CONFIG_{name}").into(), value.into())));
        env.insert("TMPDIR".into(), policy.temp.clone().into());
        env.insert("XDG_CACHE_HOME".into(), policy.temp.join("cache").into());
        let walls = self.cache.borrow_mut().walls(&policy, access, folders, shown)?;
        Ok(Confinement { access, env, walls: Some(walls) })
    }

    /// From now on, what these match is as hidden as a secret.
    pub fn hide(&self, paths: &[Glob]) {
        if !paths.is_empty() {
            self.cache.borrow_mut().hide(paths);
        }
    }

    /// Removes the private temporary folder.
    pub fn close(&self) {
        self.temp.get().map(std::fs::remove_dir_all);
    }

    fn policy(&self, folders: &Folders, library: &Rc<Library>) -> Result<Rc<Policy>> {
        if let Some((_, policy)) =
            self.policy.borrow().as_ref().filter(|(known, _)| Rc::ptr_eq(known, library))
        {
            return Ok(policy.clone());
        }
        if self.temp.get().is_none() {
            let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
            let temp = tempfile::Builder::new().prefix("selkie-").permissions(private).tempdir();
            let _ = self.temp.set(temp.context("cannot make a temporary folder")?);
        }
        let temp = folders.resolve(self.temp.get().expect("just set").path());
        let policy = Rc::new(Policy::new(folders, library, temp));
        self.policy.replace(Some((library.clone(), policy.clone())));
        Ok(policy)
    }
}

impl Confinement {
    /// Takes out the variables whose names say that they hold a credential.
    pub fn without_credentials(mut self) -> Self {
        let is_credential =
            |word: &str| CREDENTIALS.iter().any(|ending| word.ends_with(ending)) || word == "PAT";
        self.env.retain(|name, _| !name.to_string_lossy().to_uppercase().split('_').any(is_credential));
        self
    }

    /// The words that go before a program's own.
    pub(super) fn launcher(&self) -> Vec<String> {
        self.walls.as_ref().map(platform::Walls::launcher).unwrap_or_default()
    }

    pub(super) fn entrance(&self) -> Option<Entrance> {
        self.walls.as_ref()?.entrance()
    }
}
