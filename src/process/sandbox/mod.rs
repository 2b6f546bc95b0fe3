//! The sandbox for commands: what they may read, write, reach and see of the environment.
//!
//! The `policy` and a `scan` of the repository give a command's `layout`. The platform builds walls from that, inside
//! an enclosure that the commands of one session share.

mod branches;
mod builder;
mod confinement;
mod environment;
mod git;
mod layout;
#[cfg(target_os = "linux")]
mod linux;
mod observer;
mod own_caches;
mod plan;
mod policy;
mod redact;
mod scan;
#[cfg(any(not(target_os = "linux"), test))]
mod seatbelt;
mod temp;
mod toolchains;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

#[cfg(target_os = "linux")]
use self::linux as platform;
#[cfg(not(target_os = "linux"))]
use self::seatbelt as platform;
use crate::error::{Result, fail};
use crate::executor::{Worker, locked};
use crate::files::{Glob, Stamp};
use crate::folders::Folders;
use crate::skill::SkillFolders;
use builder::{Builder, Made};
pub use confinement::{Confinement, Purpose, Running};
pub use environment::Variables;
pub use git::GitUse;
#[cfg(target_os = "linux")]
pub use linux::seccomp;
pub use observer::{SocketEvent, Stop, StopKind};
pub use platform::Enclosure;

/// The secrets that Selkie reads and whose names do not end in `_API_KEY`.
const TOKEN_VARIABLES: [&str; 3] =
    ["SELKIE_WEBHOOK_TOKEN", "AWS_BEARER_TOKEN_BEDROCK", "AZURE_OPENAI_AD_TOKEN"];

/// What a command may do, from least to most.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    #[default]
    Read,
    Write,
    Full,
}

/// What the user has added to the sandbox, and hidden from it.
#[derive(Clone, Default)]
pub struct Settings {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// Each with its value, or with `None` to pass on Selkie's own.
    pub env: BTreeMap<String, Option<String>>,
    /// What block rules hide. It only grows.
    pub blocked: Arc<Vec<Glob>>,
}

/// What one command is to get.
#[derive(Clone, Default)]
pub struct Request {
    pub access: Access,
    /// The session whose private folders and loopback it shares.
    pub session: Option<String>,
    pub git: GitUse,
    pub unlocked: Vec<Unlocked>,
    /// Files that no snapshot holds, and so stay read-only.
    pub too_large: Vec<PathBuf>,
}

/// A secret that the user lets a command see.
#[derive(Clone)]
pub struct Unlocked {
    pub path: PathBuf,
    pub may_write: bool,
}

pub struct Sandbox {
    folders: Arc<Folders>,
    /// The variables that providers read their keys from.
    pub key_variables: RefCell<HashSet<String>>,
    settings: RefCell<Arc<Settings>>,
    /// Finding the secrets in a large workspace takes long.
    builder: Worker<Builder>,
    made: Arc<Mutex<Made>>,
    /// Until it has, there is nothing to clear away, and so no reason to wait for the builder.
    has_confined: Cell<bool>,
}

impl Sandbox {
    pub fn new(folders: Arc<Folders>) -> Self {
        Self {
            folders,
            key_variables: RefCell::default(),
            settings: RefCell::default(),
            builder: Worker::default(),
            made: Arc::default(),
            has_confined: false.into(),
        }
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.settings.borrow().clone()
    }

    pub fn change_settings(&self, change: impl FnOnce(&mut Settings)) {
        let mut settings = Settings::clone(&self.settings());
        change(&mut settings);
        self.settings.replace(settings.into());
    }

    /// Full access, which only keeps API keys out of the environment.
    pub fn unconfined(&self) -> Confinement {
        let keys = self.key_variables.borrow();
        let is_key =
            |name: &str| name.ends_with("_API_KEY") || TOKEN_VARIABLES.contains(&name) || keys.contains(name);
        Confinement::full(std::env::vars_os().filter(|(name, _)| !is_key(&name.to_string_lossy())).collect())
    }

    /// Starts on the search for secrets in the background.
    pub fn prepare(&self, skills: Arc<SkillFolders>) {
        let (folders, settings) = (self.folders.clone(), self.settings());
        // A command meets the same failure, and reports it.
        self.builder.start(move |builder| _ = builder.catch_up(&folders, skills, settings));
    }

    /// Fails where the system has no sandbox for it.
    pub async fn confine(&self, request: Request, skills: Arc<SkillFolders>) -> Result<Confinement> {
        if request.access == Access::Full {
            return Ok(self.unconfined());
        } else if request.access == Access::Write && self.folders.home.starts_with(&self.folders.workspace) {
            fail!("in the home folder, a new dotfile could run anything");
        }
        self.has_confined.set(true);
        let (folders, settings, env) = (self.folders.clone(), self.settings(), self.unconfined().env);
        let made = self.made.clone();
        self.builder
            .run(move |builder| {
                builder.made = made;
                builder.catch_up(&folders, skills, settings.clone())?;
                builder.confine(&folders, &request, &settings, env)
            })
            .await
    }

    /// Whether a sandboxed command created the file, and nobody has changed it since.
    pub fn has_made(&self, path: &Path) -> bool {
        locked(&self.made).files.get(path).is_some_and(|stamp| Stamp::at(path) == Some(*stamp))
    }

    /// The file that a session's commands know by this path, if it is in their private temporary folder.
    pub fn private_file(&self, session: &str, path: &Path) -> Option<PathBuf> {
        let temp = locked(&self.made).temps.get(&Some(session.into()))?.tmp();
        let inside = path.strip_prefix(&temp).or_else(|_| path.strip_prefix("/tmp")).ok()?;
        let real = self.folders.resolve(temp.join(inside));
        let is_own = real.starts_with(&temp) && real.is_file() && !path.starts_with(&self.folders.repository);
        if is_own { Some(real) } else { None }
    }

    /// Writes a tool's output into the session's private temporary folder, and gives the path that it has there.
    pub async fn keep_output(&self, session: String, output: String) -> Result<PathBuf> {
        self.has_confined.set(true);
        let made = self.made.clone();
        let keep = move |builder: &mut Builder| {
            builder.made = made;
            let name = format!("output-{}.txt", &crate::text::digest(output.as_bytes())[..12]);
            let folder = builder.temp(&Some(session))?.folder("tmp")?;
            // A draft takes the place of a link that a command may have put there, and does not follow it.
            crate::files::Draft::holding(&folder.join(&name), output.as_bytes())?.publish()?;
            Ok(Path::new("/tmp").join(name))
        };
        self.builder.run(keep).await
    }

    /// Lets go of a session's private folders. Its jobs keep them until they end.
    pub fn end_session(&self, name: String) {
        if self.has_confined.get() {
            self.builder.start(move |builder| builder.end_session(Some(name)));
        }
    }

    /// Removes all private folders.
    pub async fn close(&self) {
        if self.has_confined.get() {
            let end = |builder: &mut Builder| {
                builder.end_sessions();
                Ok(())
            };
            let _ = self.builder.run(end).await;
        }
    }
}
