//! Copies skills from a folder or a git repository into the user's skills.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::{Origin, Skill, discover};
use crate::error::{Context, Result, fail};
use crate::files;
use crate::folders::Folders;

/// The file in an installed skill's folder that says where it came from.
const RECEIPT: &str = ".source.json";
const VERSION: u32 = 1;
const MAX_BYTES: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
pub struct Receipt {
    pub version: u32,
    /// A folder or a git URL.
    pub source: String,
    pub commit: Option<String>,
    /// Of the files as they were installed, to tell whether the user has edited them.
    pub digest: String,
}

pub struct Source {
    pub name: String,
    pub root: PathBuf,
    pub commit: Option<String>,
}

impl Source {
    pub fn folder(path: &Path) -> Self {
        let root = if path.is_file() { path.parent().unwrap_or(path) } else { path };
        Self { name: root.to_string_lossy().into(), root: root.into(), commit: None }
    }

    /// Every skill in it. None may lead out of it.
    pub fn skills(&self) -> Result<Vec<Result<Skill>>> {
        let root = self.root.canonicalize().at(&self.root)?;
        let found =
            discover::find(&root, Origin::User, Some(&|real| real.starts_with(&root)), &mut HashSet::new());
        if found.is_empty() {
            fail!("there is no SKILL.md in {}", self.name);
        }
        Ok(found.into_iter().map(|skill| skill.map_err(|problem| problem.error)).collect())
    }

    /// Replaces an earlier install from any source, but never a folder that the user wrote or edited.
    pub fn install(&self, skill: &Skill, folders: &Folders) -> Result<PathBuf> {
        let skills = folders.config.join("skills");
        let target = skills.join(folder_name(&skill.name)?);
        if target.exists() && !is_as_installed(&target) {
            fail!("{} exists and has your own changes; move it away first", target.display());
        }
        std::fs::create_dir_all(&skills).at(&skills)?;
        let draft =
            tempfile::Builder::new().prefix(".install-").tempdir_in(&folders.config).at(&folders.config)?;
        let (new, root, mut size) = (draft.path().join("new"), self.root.canonicalize().at(&self.root)?, 0);
        for path in contents(skill.folder())? {
            let (from, to) = (skill.folder().join(&path), new.join(&path));
            size += from.metadata().at(&from)?.len();
            if !from.canonicalize().at(&from)?.starts_with(&root) {
                fail!("{}: is a link that leads out of {}", from.display(), self.name);
            } else if size > MAX_BYTES {
                fail!("skill {:?} {}", skill.name, files::too_large(MAX_BYTES));
            }
            to.parent()
                .map_or(Ok(()), std::fs::create_dir_all)
                .and_then(|()| std::fs::copy(&from, &to))
                .at(&to)?;
        }
        let receipt = Receipt {
            version: VERSION,
            source: self.name.clone(),
            commit: self.commit.clone(),
            digest: digest(&new)?,
        };
        files::write(&new.join(RECEIPT), &serde_json::to_vec_pretty(&receipt).at(&new)?)?;
        if target.exists() {
            std::fs::rename(&target, draft.path().join("old")).at(&target)?;
        }
        std::fs::rename(&new, &target).at(&target).map(|()| target)
    }
}

pub fn receipt(folder: &Path) -> Option<Receipt> {
    serde_json::from_slice(&std::fs::read(folder.join(RECEIPT)).ok()?).ok()
}

pub fn is_as_installed(folder: &Path) -> bool {
    receipt(folder).is_some_and(|receipt| digest(folder).is_ok_and(|now| now == receipt.digest))
}

/// A folder's name for a skill, which cannot lead anywhere else.
pub fn folder_name(skill: &str) -> Result<String> {
    let name: String = skill.chars().map(|c| if c.is_alphanumeric() || c == '_' { c } else { '-' }).collect();
    match name.trim_matches('-') {
        "" => fail!("{skill:?} cannot be a folder's name"),
        name => Ok(name.into()),
    }
}

pub fn digest(folder: &Path) -> Result<String> {
    let line = |path: PathBuf| {
        Ok(format!("{} {path:?}\n", crate::text::digest(&files::read(&folder.join(&path), MAX_BYTES)?)))
    };
    Ok(crate::text::digest(contents(folder)?.into_iter().map(line).collect::<Result<String>>()?.as_bytes()))
}

/// A skill's files, from its folder.
fn contents(folder: &Path) -> Result<Vec<PathBuf>> {
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    let entries = walk.filter_entry(|entry| entry.file_name() != ".git" && entry.file_name() != RECEIPT);
    let entries = entries
        .collect::<Result<Vec<_>, _>>()
        .at(folder)?
        .into_iter()
        .filter(|entry| entry.file_type().is_file());
    Ok(entries.filter_map(|entry| Some(entry.path().strip_prefix(folder).ok()?.into())).collect())
}
