//! Where a user's things are.

use std::path::{Component, Path, PathBuf};

use etcetera::BaseStrategy;

use crate::error::{Context, Result};

/// Where a project or a home folder keeps skills for any agent.
pub const SHARED_SKILLS: [&str; 2] = [".agents/skills", ".claude/skills"];
/// A project's own folder.
pub const PROJECT: &str = ".selkie";
/// Claude Code's folder, in a project or a home folder.
pub const CLAUDE: &str = ".claude";
const MAX_LINKS: u32 = 40;

/// All paths are absolute and free of symbolic links.
#[derive(Debug, Clone)]
pub struct Folders {
    pub workspace: PathBuf,
    /// The root of the git repository that holds the workspace, or else the workspace.
    pub repository: PathBuf,
    /// The user's home folder.
    pub home: PathBuf,
    /// init.lua, skills/, caps/ and lua/.
    pub config: PathBuf,
    /// Sessions, the store and all else that Selkie keeps.
    pub data: PathBuf,
}

impl Folders {
    pub fn new(selkie_home: Option<PathBuf>, workspace: Option<PathBuf>) -> Result<Self> {
        let current = std::env::current_dir().context("cannot find the current folder")?;
        let workspace = workspace.map_or(Ok(current.clone()), |path| path.canonicalize().at(&path))?;
        let platform = etcetera::choose_base_strategy().context("cannot find the home folder")?;
        let real = |path: &Path| follow(&current, path);
        let from_env = || std::env::var_os("SELKIE_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
        let (config, data) = match selkie_home.or_else(from_env) {
            Some(path) => (real(&path), real(&path.join("data"))),
            None => (real(&platform.config_dir().join("selkie")), real(&platform.data_dir().join("selkie"))),
        };
        let home = real(platform.home_dir());
        let repository = repository_above(&workspace, &home).unwrap_or(&workspace).into();
        Ok(Self { workspace, repository, home, config, data })
    }

    /// Where built-in folders are written when something needs them as real paths.
    pub fn cache(&self) -> PathBuf {
        self.data.join("cache")
    }

    /// Where other programs keep their settings.
    pub fn config_home(&self) -> PathBuf {
        variable("XDG_CONFIG_HOME").unwrap_or_else(|| self.home.join(".config"))
    }

    /// The folders from the repository's root down to the workspace.
    pub fn project(&self) -> Vec<&Path> {
        let mut folders: Vec<_> =
            self.workspace.ancestors().take_while(|f| f.starts_with(&self.repository)).collect();
        folders.reverse();
        folders
    }

    /// What `path` means before links are followed: `~` is the home folder, and it starts in the workspace.
    pub fn absolute(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        path.strip_prefix("~").map_or_else(|_| self.workspace.join(path), |rest| self.home.join(rest))
    }

    /// The file that `path` leads to, whether or not it exists yet.
    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = self.absolute(path);
        follow(&self.workspace, path.strip_prefix(&self.workspace).unwrap_or(&path))
    }

    /// `path` as a person in the workspace would write it.
    pub fn short<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.workspace).ok().filter(|rest| *rest != Path::new("")).unwrap_or(path)
    }
}

/// The root of the git repository that holds `path`. A repository of dotfiles does not make the whole home folder one.
pub fn repository_above<'a>(path: &'a Path, home: &Path) -> Option<&'a Path> {
    path.ancestors()
        .take_while(|folder| !home.starts_with(folder))
        .find(|folder| folder.join(".git").exists())
}

/// The absolute path in an environment variable.
pub fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute())
}

/// Like `canonicalize`, but the end of the path, or of a link in it, need not exist.
fn follow(base: &Path, path: &Path) -> PathBuf {
    follow_with(base, path, |link| link.read_link().ok())
}

/// `read_link` gives the target of each path on the way that is a link.
pub fn follow_with(base: &Path, path: &Path, mut read_link: impl FnMut(&Path) -> Option<PathBuf>) -> PathBuf {
    fn walk(
        at: &mut PathBuf,
        path: &Path,
        links: &mut u32,
        read_link: &mut impl FnMut(&Path) -> Option<PathBuf>,
    ) {
        for part in path.components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir => drop(at.pop()),
                Component::RootDir | Component::Prefix(_) => at.push(part),
                Component::Normal(name) => {
                    at.push(name);
                    if *links <= MAX_LINKS
                        && let Some(target) = read_link(at)
                    {
                        *links += 1;
                        at.pop();
                        walk(at, &target, links, read_link);
                    }
                }
            }
        }
    }
    let (mut at, mut links) = (base.to_path_buf(), 0);
    walk(&mut at, path, &mut links, &mut read_link);
    // A half-followed chain could lead anywhere. This path is in no project and cannot be opened.
    if links > MAX_LINKS { "/dev/null/too many symbolic links".into() } else { at }
}
