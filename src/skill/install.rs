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
pub const RECEIPT: &str = ".source.json";
/// In the name of a skill's folder, it stands before the collection that tells the skill from another of its name.
const COLLECTION_MARK: char = '@';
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

    /// The last word of its path or URL.
    pub fn short_name(&self) -> Result<String> {
        short_name(&self.name)
    }

    /// The folder for one of its skills. One that holds another source's skill, or is `taken`, is passed over.
    pub fn target(&self, skill: &Skill, folders: &Folders, taken: &[PathBuf]) -> Result<PathBuf> {
        let (skills, name) = (folders.config.join("skills"), folder_name(&skill.name)?);
        let is_free = |target: &PathBuf| {
            !taken.contains(target) && receipt(target).is_none_or(|receipt| receipt.source == self.name)
        };
        let (mut target, mut number) = (skills.join(&name), 1);
        while !is_free(&target) {
            let suffix = if number == 1 { String::new() } else { format!("-{number}") };
            target = skills.join(format!("{name}{COLLECTION_MARK}{}{suffix}", self.short_name()?));
            number += 1;
        }
        Ok(target)
    }

    /// Replaces an earlier install at `target`, but never a folder that the user wrote or edited.
    pub fn install(&self, skill: &Skill, target: &Path, folders: &Folders) -> Result<()> {
        let (source, commit) = (self.name.clone(), self.commit.clone());
        let draft = self.draft(skill.folder(), folders)?;
        let receipt = Receipt { version: VERSION, source, commit, digest: digest(&draft.folder())? };
        draft.put_at(target, &receipt)
    }

    /// Copies a folder of the source to where it can be looked at and then moved into place.
    pub fn draft(&self, folder: &Path, folders: &Folders) -> Result<Draft> {
        let config = &folders.config;
        std::fs::create_dir_all(config).at(config)?;
        let draft = Draft(tempfile::Builder::new().prefix(".install-").tempdir_in(config).at(config)?);
        let (root, mut size) = (self.root.canonicalize().at(&self.root)?, 0);
        for path in contents(folder)? {
            let (from, to) = (folder.join(&path), draft.folder().join(&path));
            size += from.metadata().at(&from)?.len();
            if !from.canonicalize().at(&from)?.starts_with(&root) {
                fail!("{}: is a link that leads out of {}", from.display(), self.name);
            } else if size > MAX_BYTES {
                fail!("{} {}", self.name, files::too_large(MAX_BYTES));
            }
            to.parent()
                .map_or(Ok(()), std::fs::create_dir_all)
                .and_then(|()| std::fs::copy(&from, &to))
                .at(&to)?;
        }
        Ok(draft)
    }
}

/// A copy that is not installed yet. Dropping it removes it.
pub struct Draft(tempfile::TempDir);

impl Draft {
    pub fn folder(&self) -> PathBuf {
        self.0.path().join("new")
    }

    pub fn put_at(self, target: &Path, receipt: &impl Serialize) -> Result<()> {
        check_unedited(target)?;
        files::write(&self.folder().join(RECEIPT), &serde_json::to_vec_pretty(receipt).at(target)?)?;
        target.parent().map_or(Ok(()), std::fs::create_dir_all).at(target)?;
        if target.exists() {
            std::fs::rename(target, self.0.path().join("old")).at(target)?;
        }
        std::fs::rename(self.folder(), target).at(target)
    }
}

/// The skill's name that a folder stands for, and the collection that an install has added to it, if any.
pub fn split_folder_name(folder: &Path) -> (String, Option<String>) {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    match name.split_once(COLLECTION_MARK) {
        Some((name, collection)) if folder.join(RECEIPT).exists() => (name.into(), Some(collection.into())),
        _ => (name.into(), None),
    }
}

/// The last word of a path or a URL, as a folder's name.
pub fn short_name(source: &str) -> Result<String> {
    let source = source.trim_end_matches('/').trim_end_matches(".git").trim_end_matches('/');
    folder_name(source.rsplit(['/', ':']).next().unwrap_or(source))
}

/// Deletes an installed folder. One that the user wrote or edited is moved aside, and this says where to.
pub fn uninstall(folder: &Path, folders: &Folders) -> Result<Option<PathBuf>> {
    if folder.is_symlink() || is_as_installed(folder) {
        return std::fs::remove_dir_all(folder).at(folder).map(|()| None);
    }
    let aside = folders.config.join("removed").join(jiff::Timestamp::now().as_millisecond().to_string());
    std::fs::create_dir_all(&aside)
        .and_then(|()| std::fs::rename(folder, aside.join(folder.file_name().unwrap_or_default())))
        .at(folder)?;
    Ok(Some(aside))
}

pub fn receipt(folder: &Path) -> Option<Receipt> {
    serde_json::from_slice(&std::fs::read(folder.join(RECEIPT)).ok()?).ok()
}

pub fn check_unedited(folder: &Path) -> Result<()> {
    if folder.exists() && !is_as_installed(folder) {
        fail!("{} exists and has your own changes; move it away first", folder.display());
    }
    Ok(())
}

pub fn is_as_installed(folder: &Path) -> bool {
    !folder.join(".git").exists()
        && receipt(folder).is_some_and(|receipt| digest(folder).is_ok_and(|now| now == receipt.digest))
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

/// The files in a folder, by their paths from there.
pub fn contents(folder: &Path) -> Result<Vec<PathBuf>> {
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    let entries = walk.filter_entry(|entry| {
        ![".git", "__pycache__", RECEIPT].iter().any(|name| entry.file_name() == *name)
    });
    let mut paths = Vec::new();
    for entry in entries {
        match entry {
            Ok(entry) if entry.file_type().is_file() => {
                paths.extend(entry.path().strip_prefix(folder).map(PathBuf::from))
            }
            Ok(_) => {}
            Err(error) => match (error.path(), error.io_error()) {
                (Some(path), Some(cause)) => fail!("{}: {cause}", path.display()),
                _ => fail!("{error}"),
            },
        }
    }
    Ok(paths)
}
