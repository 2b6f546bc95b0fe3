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

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use tempfile::TempDir;

#[cfg(target_os = "linux")]
use self::landlock as platform;
#[cfg(not(target_os = "linux"))]
use self::seatbelt as platform;
use crate::error::{Context, Result, fail};
use crate::executor::Worker;
use crate::files::Glob;
use crate::folders::Folders;
use crate::skill::SkillFolders;
#[cfg(target_os = "linux")]
pub(super) use platform::restrict_thread;
pub use policy::{Access, ChildSetup};
use policy::{Policy, Request};

/// Variables that a sandboxed command sees, by name or by a start that ends in `_`.
const PASSED: &str = "PATH HOME USER LOGNAME SHELL LANG LANGUAGE LC_ TZ TERM COLORTERM NO_COLOR CI XDG_CONFIG_HOME \
    CC CXX CFLAGS CXXFLAGS LDFLAGS LD_LIBRARY_PATH PKG_CONFIG_PATH CARGO_HOME CARGO_TARGET_DIR RUSTUP_HOME \
    RUSTUP_TOOLCHAIN RUSTFLAGS RUST_BACKTRACE GOPATH GOROOT GOFLAGS JAVA_HOME PYTHONPATH PYENV_ROOT PYENV_VERSION \
    VIRTUAL_ENV CONDA_PREFIX NODE_PATH NODE_ENV NVM_DIR GEM_HOME LUA_PATH LUA_CPATH SDKROOT GIT_AUTHOR_ GIT_COMMITTER_";

/// What the words of a credential's name end in.
const CREDENTIALS: [&str; 7] = ["KEY", "TOKEN", "SECRET", "PASS", "PASSWD", "PASSWORD", "CREDENTIALS"];

pub struct Sandbox {
    folders: Arc<Folders>,
    /// The variables that providers read their keys from.
    pub key_variables: RefCell<Vec<String>>,
    /// What the user's rules hide. It only grows.
    blocked: RefCell<Arc<Vec<Glob>>>,
    /// Finding the secrets in a large workspace takes long.
    builder: Worker<Builder>,
}

/// What one command's walls leave for the next.
#[derive(Default)]
struct Builder {
    temp: Option<TempDir>,
    policy: Option<(Arc<SkillFolders>, Arc<Policy>)>,
    cache: platform::Cache,
}

/// The terms for one command.
pub struct Confinement {
    pub access: Access,
    pub(super) env: BTreeMap<OsString, OsString>,
    walls: Option<platform::Walls>,
}

impl Sandbox {
    pub fn new(folders: Arc<Folders>) -> Self {
        Self {
            folders,
            key_variables: RefCell::default(),
            blocked: RefCell::default(),
            builder: Worker::default(),
        }
    }

    /// Full access, which only keeps API keys out of the environment.
    pub fn unconfined(&self) -> Confinement {
        let keys = self.key_variables.borrow();
        let is_key = |name: &str| {
            name.ends_with("_API_KEY") || name == "SELKIE_WEBHOOK_TOKEN" || keys.iter().any(|key| key == name)
        };
        let env = std::env::vars_os().filter(|(name, _)| !is_key(&name.to_string_lossy())).collect();
        Confinement { access: Access::Full, env, walls: None }
    }

    /// Fails where the system cannot give the guarantees. `shown` are secrets that the user has let it read.
    pub async fn confine(
        &self,
        access: Access,
        skills: Arc<SkillFolders>,
        shown: Vec<PathBuf>,
    ) -> Result<Confinement> {
        if access == Access::Full {
            return Ok(self.unconfined());
        } else if access == Access::Write && self.folders.home.starts_with(&self.folders.workspace) {
            fail!("in the home folder, a new dotfile could run anything");
        }
        let (folders, blocked) = (self.folders.clone(), self.blocked.borrow().clone());
        let request = Request { access, shown, blocked, made: Instant::now() };
        let build = move |builder: &mut Builder| {
            let policy = builder.policy(&folders, skills)?;
            Ok((builder.cache.walls(&policy, &folders, &request)?, policy.temp.clone()))
        };
        let (walls, temp) = self.builder.run(build).await?;

        let mut env = self.unconfined().env;
        env.retain(|name, _| is_passed(&name.to_string_lossy()));
        // Git's housekeeping would try to leave the session, and report that as fatal.
        let quiet = [
            ("COUNT", "2"),
            ("KEY_0", "maintenance.auto"),
            ("VALUE_0", "false"),
            ("KEY_1", "gc.auto"),
            ("VALUE_1", "0"),
        ];
        env.extend(quiet.map(|(name, value)| (format!("GIT_CONFIG_{name}").into(), value.into())));
        env.insert("XDG_CACHE_HOME".into(), temp.join("cache").into());
        env.insert("TMPDIR".into(), temp.into());
        Ok(Confinement { access, env, walls: Some(walls) })
    }

    /// From now on, what these match is as hidden as a secret.
    pub fn hide(&self, paths: &[Glob]) {
        Arc::make_mut(&mut self.blocked.borrow_mut()).extend_from_slice(paths);
    }

    /// Removes the private temporary folder.
    pub async fn close(&self) {
        if self.builder.has_started() {
            let forget = |builder: &mut Builder| {
                (builder.temp, builder.policy) = (None, None);
                Ok(())
            };
            let _ = self.builder.run(forget).await;
        }
    }
}

impl Builder {
    fn policy(&mut self, folders: &Folders, skills: Arc<SkillFolders>) -> Result<Arc<Policy>> {
        if let Some((_, policy)) = self.policy.as_ref().filter(|(known, _)| Arc::ptr_eq(known, &skills)) {
            return Ok(policy.clone());
        }
        let temp = match &self.temp {
            Some(temp) => temp,
            None => {
                let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
                let temp = tempfile::Builder::new().prefix("selkie-").permissions(private).tempdir();
                self.temp.insert(temp.context("cannot make a temporary folder")?)
            }
        };
        let policy = Arc::new(Policy::new(folders, &skills, folders.resolve(temp.path())));
        self.policy = Some((skills, policy.clone()));
        Ok(policy)
    }
}

fn is_passed(variable: &str) -> bool {
    PASSED.split(' ').any(|name| name == variable || name.ends_with('_') && variable.starts_with(name))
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

    pub(super) fn setup(&self) -> Option<ChildSetup> {
        self.walls.as_ref()?.setup()
    }
}
