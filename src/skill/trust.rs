//! Project trust: the user's consent to a folder's code, as it was when they gave it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::{Origin, SERVERS, discover};
use crate::error::{Context, Result};
use crate::folders::{Folders, PROJECT, SHARED_SKILLS};
use crate::{files, text};

/// The usual list of a project's MCP servers.
pub const MCP_FILE: &str = ".mcp.json";
const VERSION: &str = "1";

/// The folders that hold a project folder's skills, the winning one first.
pub fn skill_roots(folder: &Path) -> Vec<PathBuf> {
    let own = ["caps", "skills"].map(|name| folder.join(PROJECT).join(name));
    own.into_iter().chain(SHARED_SKILLS.map(|shared| folder.join(shared))).collect()
}

/// The files in `folder` that run or grant something.
pub fn code(folder: &Path) -> Vec<PathBuf> {
    let is_lua = |path: &Path| path.extension().is_some_and(|extension| extension == "lua");
    let below = |root: PathBuf| {
        let walk = WalkDir::new(root).follow_links(true).max_depth(12).into_iter().flatten();
        walk.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path)
    };
    let mut code: Vec<_> = below(folder.join(PROJECT)).filter(|path| is_lua(path)).collect();
    code.extend(Some(folder.join(MCP_FILE)).filter(|path| path.is_file()));
    let mut seen = HashSet::new();
    let roots = skill_roots(folder);
    for skill in
        roots.iter().flat_map(|root| discover::find(root, Origin::Project, None, &mut seen)).flatten()
    {
        code.extend(skill_code(&skill));
    }
    code.sort();
    code.dedup();
    code
}

/// The files of a skill that run or grant something: its Lua, its plugin, and its SKILL.md if that declares any.
pub fn skill_code(skill: &super::Skill) -> Vec<PathBuf> {
    let mut files = code_in(skill.folder());
    if skill.has_plugin() || !skill.field(SERVERS).is_null() {
        files.insert(0, skill.path.clone());
    }
    files
}

/// The Lua files in a skill's folder, and all of its plugin.
pub fn code_in(folder: &Path) -> Vec<PathBuf> {
    let walk = WalkDir::new(folder).follow_links(true).max_depth(12).sort_by_file_name().into_iter();
    let plugin = folder.join("plugin");
    let runs =
        |path: &PathBuf| path.starts_with(&plugin) || path.extension().is_some_and(|ending| ending == "lua");
    let paths = walk.flatten().filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path);
    paths.filter(runs).collect()
}

impl Folders {
    pub fn is_trusted(&self, folder: &Path) -> bool {
        std::fs::read_to_string(self.consent(folder))
            .is_ok_and(|given| seal(folder).is_ok_and(|now| now == given))
    }

    pub fn trust(&self, folder: &Path) -> Result<()> {
        files::create_private_folder(&self.data)?;
        files::write(&self.consent(folder), seal(folder)?.as_bytes())
    }

    pub fn distrust(&self, folder: &Path) -> Result<()> {
        let consent = self.consent(folder);
        if consent.exists() { std::fs::remove_file(&consent).at(&consent) } else { Ok(()) }
    }

    /// Whether an untrusted project may have the file at this real path read.
    pub fn is_open_to_project(&self, real: &Path) -> bool {
        real.starts_with(&self.repository) && !self.is_secret(real) && !real.iter().any(|part| part == ".git")
    }

    /// The text of a project's file, such as AGENTS.md. Before trust it must not lead out of the project.
    pub fn read_project_file(&self, path: &Path) -> Result<String> {
        let (path, real) = (self.absolute(path), self.resolve(path));
        if !self.is_open_to_project(&real) && !path.parent().is_some_and(|folder| self.is_trusted(folder)) {
            return Err(discover::outside(&path));
        }
        Ok(text::decode(&files::read(&real, super::MAX_SKILL_BYTES)?))
    }

    fn consent(&self, folder: &Path) -> PathBuf {
        self.data.join("trust").join(text::digest(folder.as_os_str().as_encoded_bytes()))
    }
}

/// A text that changes when any of the folder's code does.
fn seal(folder: &Path) -> Result<String> {
    let line = |path: PathBuf| Ok(format!("{} {path:?}\n", text::digest(&files::read(&path, 64 << 20)?)));
    let lines: String = code(folder).into_iter().map(line).collect::<Result<_>>()?;
    Ok(format!("version {VERSION}\n{folder:?}\n{lines}"))
}
