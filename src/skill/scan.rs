//! Reads all skills from disk, in order of precedence. It blocks, and can run on any thread.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::discover::{self, Problem};
use super::trust::{self, MCP_FILE};
use super::{Origin, Skill};
use crate::builtin;
use crate::folders::{CLAUDE, Folders, PROJECT, SHARED_SKILLS};
use crate::package::{self, Package};

/// The file in the user's folder that lists the skills they have switched off.
pub const DISABLED: &str = "disabled-skills";

pub struct Scan {
    /// The winning origin first.
    pub skills: Vec<Result<Skill, Problem>>,
    pub disabled: Vec<String>,
    /// The folders that skills were looked for in, less an untrusted project's.
    pub roots: Vec<PathBuf>,
    /// The project's folders whose code may run, from its root down.
    pub trusted: Vec<PathBuf>,
    /// The files that would run at start-up if their folder were trusted.
    pub untrusted_code: Vec<PathBuf>,
    pub packages: Vec<Package>,
}

impl Scan {
    pub fn new(folders: &Folders, with_claude_files: bool) -> Self {
        let is_read = |root: &PathBuf| with_claude_files || !root.ends_with(Path::new(CLAUDE).join("skills"));
        let mut user_roots = vec![folders.config.join("caps"), folders.config.join("skills")];
        user_roots.extend(SHARED_SKILLS.map(|shared| folders.home.join(shared)));
        user_roots.retain(is_read);
        let (trusted, untrusted): (Vec<_>, Vec<_>) =
            folders.project().into_iter().partition(|folder| folders.is_trusted(folder));
        let roots_of = |project: &[&Path]| -> Vec<PathBuf> {
            let roots = project.iter().rev().flat_map(|folder| trust::skill_roots(folder));
            roots.filter(|root| !user_roots.contains(root) && is_read(root)).collect()
        };
        let project_roots = roots_of(&trusted);

        let (mut skills, mut seen) = (Vec::new(), HashSet::new());
        for root in &project_roots {
            skills.extend(discover::find(root, Origin::Project, None, &mut seen));
        }
        for root in &user_roots {
            skills.extend(discover::find(root, Origin::User, None, &mut seen));
        }
        let mut packages = Vec::new();
        for folder in package::installed(folders) {
            let package = Package::open(&folder);
            let roots = package.skills.iter();
            for found in roots.flat_map(|root| discover::find(root, Origin::User, None, &mut seen)) {
                skills.push(found.map(|skill| Skill { package: Some(package.name.clone()), ..skill }));
            }
            packages.push(package);
        }
        skills.extend(builtins());
        let is_inside = |real: &Path| folders.is_open_to_project(real);
        for root in roots_of(&untrusted) {
            skills.extend(discover::find(&root, Origin::Untrusted, Some(&is_inside), &mut seen));
        }

        let mut untrusted_code = Vec::new();
        for folder in untrusted.iter().filter(|folder| folder.join(PROJECT) != folders.config) {
            let files = [folder.join(PROJECT).join("init.lua"), folder.join(MCP_FILE)];
            untrusted_code.extend(files.into_iter().filter(|path| path.exists()));
        }
        let disabled = std::fs::read(folders.config.join(DISABLED)).unwrap_or_default();
        Self {
            skills,
            disabled: crate::text::decode(&disabled).lines().map(|name| name.trim().into()).collect(),
            roots: [project_roots, user_roots, packages.iter().map(|p| p.folder.clone()).collect()].concat(),
            trusted: trusted.into_iter().map(PathBuf::from).collect(),
            untrusted_code,
            packages,
        }
    }
}

fn builtins() -> impl Iterator<Item = Result<Skill, Problem>> {
    [("caps", &builtin::CAPS), ("skills", &builtin::SKILLS)].into_iter().flat_map(|(name, parent)| {
        parent.dirs().filter_map(move |folder| {
            let path = Path::new(&format!("builtin:{name}")).join(folder.path()).join("SKILL.md");
            let skill = Skill::new(builtin::read(folder, "SKILL.md")?.into(), path.clone(), Origin::Builtin);
            Some(
                skill
                    .map(|skill| Skill { builtin: Some(folder), ..skill })
                    .map_err(|error| Problem { path, error }),
            )
        })
    })
}
