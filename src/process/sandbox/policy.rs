//! Which paths a sandboxed command may use, on any platform.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use crate::files::{Glob, git};
use crate::folders::{Folders, PROJECT, SHARED_SKILLS};
use crate::skill::{SkillFolders, trust};

const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /etc /opt /proc /sys /nix /snap /gnu /run/current-system \
    /home/linuxbrew /var/lib/dpkg /System /Library /Applications /private/var/db /private/var/select";
const DEVICES: &str = "/dev/null /dev/zero /dev/full /dev/random /dev/urandom";
/// In the home folder.
const TOOLCHAINS: &str = ".cargo .rustup .nvm .volta .bun .deno .pyenv .rbenv .asdf .sdkman .ghcup .opam .luarocks \
    .nix-profile .m2/repository go/bin go/pkg .local/bin .local/lib .local/share/mise .local/share/uv/python \
    .local/share/uv/tools .local/share/pnpm .local/share/fnm miniconda3 miniforge3 .gitconfig .gitignore \
    .gitignore_global .config/git";
/// In the home folder, or absolute.
const CREDENTIALS: &str = ".cargo/credentials .cargo/credentials.toml .config/git/credentials .luarocks/upload_config.lua \
    /etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssl/private /etc/ssh /etc/environment";

/// What in a `.git` folder decides which programs git runs.
pub const GIT_SETTINGS: [&str; 6] =
    ["hooks", "config", "config.worktree", "commondir", "modules", "worktrees"];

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
pub type ChildSetup = Arc<dyn Fn() -> std::io::Result<()> + Send + Sync>;

/// What one command's walls are to allow, beyond the policy.
pub struct Request {
    pub access: Access,
    /// Secrets that the user has let it read.
    pub shown: Vec<PathBuf>,
    /// What the user's rules hide.
    pub blocked: Arc<Vec<Glob>>,
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Landlock needs a scan"))]
    pub made: Instant,
}

#[derive(PartialEq)]
pub struct Policy {
    /// Readable as they are.
    pub system: Vec<PathBuf>,
    /// Readable but for their secrets: the repository first, then skills and the user's own programs.
    pub trees: Vec<PathBuf>,
    /// Not readable, even inside one of the above.
    pub hidden: Vec<PathBuf>,
    /// Not writable, even with write access.
    pub protected: Vec<PathBuf>,
    pub devices: Vec<PathBuf>,
    pub temp: PathBuf,
}

impl Policy {
    pub fn new(folders: &Folders, skills: &SkillFolders, temp: PathBuf) -> Self {
        let listed = |list: &'static str| list.split(' ').map(|path| folders.home.join(path));
        let from_env = |name| std::env::var_os(name).map(PathBuf::from);
        let on_path: Vec<_> = std::env::split_paths(&from_env("PATH").unwrap_or_default()).collect();
        let homes =
            ["CARGO_HOME", "RUSTUP_HOME", "PYENV_ROOT", "GOROOT", "JAVA_HOME", "VIRTUAL_ENV", "CONDA_PREFIX"];
        // People keep a .env beside their own scripts.
        let is_users = |path: &PathBuf| {
            path.starts_with(&folders.home) && *path != folders.home && !path.starts_with(&folders.repository)
        };
        let scripts = outermost(real(on_path.iter().cloned().chain(listed(".local/bin"))).filter(is_users));
        let tools = listed(TOOLCHAINS).chain(on_path).chain(homes.into_iter().filter_map(from_env));
        let tools = tools.filter(|path| path.is_absolute()).chain(git::linked_folders(&folders.repository));
        let system = outermost(real(listed(SYSTEM).chain(tools)).filter(|path| {
            !path.starts_with(&folders.repository) && !folders.home.starts_with(path)
                || SYSTEM.split(' ').any(|system| path == Path::new(system))
        }));

        let roots = real(skills.roots.iter().cloned().chain([folders.cache()]));
        let skills = outermost(roots.chain(skills.trusted.iter().cloned()));

        // Hiding one file costs a rule for each of its neighbours, so what cannot be read anyway is left out.
        let readable = |path: &PathBuf| rustix::fs::access(path, rustix::fs::Access::READ_OK).is_ok();
        let mut hidden: Vec<_> =
            real(listed(CREDENTIALS).chain([folders.data.clone()])).filter(readable).collect();
        hidden.extend(
            from_env("CARGO_HOME")
                .iter()
                .flat_map(|home| real(["credentials", "credentials.toml"].map(|f| home.join(f)))),
        );
        if !folders.home.starts_with(&folders.repository) {
            hidden.push(folders.home.clone());
        }

        let git = GIT_SETTINGS.map(|name| folders.workspace.join(".git").join(name));
        let own = [PROJECT, trust::MCP_FILE]
            .into_iter()
            .chain(SHARED_SKILLS)
            .map(|name| folders.workspace.join(name))
            .chain(git);
        let protected =
            own.chain([folders.config.clone(), folders.data.clone()]).chain(skills.iter().cloned());
        let inside = |path: &PathBuf| path.starts_with(&folders.workspace) && *path != folders.workspace;
        Self {
            system,
            protected: protected.filter(inside).collect(),
            trees: [folders.repository.clone()].into_iter().chain(skills).chain(scripts).collect(),
            hidden,
            devices: listed(DEVICES).collect(),
            temp,
        }
    }
}

/// Those of `paths` that exist, with links followed.
fn real(paths: impl IntoIterator<Item = PathBuf>) -> impl Iterator<Item = PathBuf> {
    paths.into_iter().filter_map(|path| path.canonicalize().ok())
}

fn outermost(paths: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut paths: Vec<_> = paths.collect();
    paths.sort();
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    paths
}
