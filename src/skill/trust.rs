//! Project trust: the user's consent to a folder's code, as it was when they gave it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::{Origin, SERVERS, discover};
use crate::error::{Context, Result};
use crate::files::{self, files_below};
use crate::folders::{CLAUDE, Folders, PROJECT, SHARED_SKILLS};
use crate::text;

/// The usual list of a project's MCP servers.
pub const MCP_FILE: &str = ".mcp.json";
/// What in a project's folder decides what runs or is allowed. The model may not change it unasked.
pub const SET_UP: [&str; 4] = [PROJECT, MCP_FILE, CLAUDE, ".agents/skills"];
/// What can grant something without being Selkie's code, in a project's folder. Other programs rewrite these files,
/// so each is trusted by itself, and a change to one does not stop the project's Lua.
const GRANTING: [&str; 12] = [
    "AGENTS.md",
    "CLAUDE.md",
    "CLAUDE.local.md",
    ".claude/CLAUDE.md",
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".claude/agents",
    ".claude/commands",
    ".claude/hooks",
    ".claude/rules",
    ".selkie/agents",
    ".selkie/commands",
];
const VERSION: &str = "1";

/// The folders that hold a project folder's skills, the winning one first.
pub fn skill_roots(folder: &Path) -> Vec<PathBuf> {
    let own = ["caps", "skills"].map(|name| folder.join(PROJECT).join(name));
    own.into_iter().chain(SHARED_SKILLS.map(|shared| folder.join(shared))).collect()
}

/// The files in `folder` that run or grant something.
pub fn code(folder: &Path) -> Vec<PathBuf> {
    let is_lua = |path: &Path| path.extension().is_some_and(|extension| extension == "lua");
    let mut code: Vec<_> = files_below(&folder.join(PROJECT)).filter(|path| is_lua(path)).collect();
    code.extend(Some(folder.join(MCP_FILE)).filter(|path| path.is_file()));
    code.extend(skills_of(folder).iter().flat_map(skill_code));
    code.sort();
    code.dedup();
    code
}

/// The settings, hooks, commands, instructions and skills in `folder`, each of which is trusted by itself.
pub fn granting_files(folder: &Path) -> Vec<PathBuf> {
    let listed = GRANTING.iter().flat_map(|name| trusted_below(&folder.join(name)));
    listed.chain(skills_of(folder).into_iter().map(|skill| skill.path)).collect()
}

/// Without what hooks write as they run. Python is kept from reading its caches there.
fn trusted_below(root: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let is_log = |path: &Path| path.extension().is_some_and(|ending| ending == "log" || ending == "jsonl");
    files_below(root).filter(move |path| {
        !is_log(path) && !path.parent().is_some_and(|folder| folder.ends_with("__pycache__"))
    })
}

fn skills_of(folder: &Path) -> Vec<super::Skill> {
    let (roots, mut seen) = (skill_roots(folder), HashSet::new());
    roots.iter().flat_map(|root| discover::find(root, Origin::Project, None, &mut seen)).flatten().collect()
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
    let plugin = folder.join("plugin");
    let runs =
        |path: &PathBuf| path.starts_with(&plugin) || path.extension().is_some_and(|ending| ending == "lua");
    files_below(folder).filter(runs).collect()
}

impl Folders {
    pub fn is_trusted(&self, folder: &Path) -> bool {
        std::fs::read_to_string(self.consent(folder))
            .is_ok_and(|given| seal(folder, code(folder)).is_ok_and(|now| now == given))
    }

    /// Whether the file at `path`, or each file below it, is as it was when the user trusted the project.
    pub fn are_files_trusted(&self, path: &Path) -> bool {
        let read = |folder| std::fs::read_to_string(self.consent_to_files(folder)).ok();
        let consents: Vec<_> = self.project().into_iter().filter_map(read).collect();
        let is_trusted = |line: String| consents.iter().any(|given| given.contains(&format!("\n{line}")));
        trusted_below(path).all(|file| !consents.is_empty() && sealed_line(&file).is_ok_and(is_trusted))
    }

    pub fn trust(&self, folder: &Path) -> Result<()> {
        files::create_private_folder(&self.data)?;
        files::write(&self.consent(folder), seal(folder, code(folder))?.as_bytes())?;
        files::write(&self.consent_to_files(folder), seal(folder, granting_files(folder))?.as_bytes())
    }

    pub fn distrust(&self, folder: &Path) -> Result<()> {
        for consent in [self.consent(folder), self.consent_to_files(folder)] {
            if consent.exists() {
                std::fs::remove_file(&consent).at(&consent)?;
            }
        }
        Ok(())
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

    fn consent_to_files(&self, folder: &Path) -> PathBuf {
        self.consent(folder).with_extension("files")
    }
}

/// A text that changes when any of these files does.
fn seal(folder: &Path, paths: Vec<PathBuf>) -> Result<String> {
    let lines: String = paths.iter().map(|path| sealed_line(path)).collect::<Result<_>>()?;
    Ok(format!("version {VERSION}\n{folder:?}\n{lines}"))
}

fn sealed_line(path: &Path) -> Result<String> {
    Ok(format!("{} {path:?}\n", text::digest(&files::read(path, 64 << 20)?)))
}
