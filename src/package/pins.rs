//! packages.json: what is installed, exactly enough to install the same elsewhere.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::read_json;
use crate::error::{Context, Result, fail};
use crate::files;
use crate::folders::Folders;

const VERSION: u32 = 1;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Pin {
    pub name: String,
    /// A folder or a git URL.
    pub source: String,
    /// The branch, tag or commit that updates follow, if it is not the default branch.
    #[serde(default, rename = "ref", skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// The marketplace that lists it under `name`, as it was given to `package add`. Updates follow that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub marketplace: Option<String>,
    /// The package's folder in the source.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub path: String,
    /// The parts that a marketplace lists for it.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub entry: Map<String, Value>,
    /// Of its files.
    #[serde(default)]
    pub digest: String,
}

/// The file in an installed package's folder.
#[derive(Serialize)]
pub struct Receipt<'a> {
    version: u32,
    #[serde(flatten)]
    pin: &'a Pin,
}

impl Pin {
    /// Where the user got it.
    pub fn origin(&self) -> &str {
        let given = self.marketplace.as_ref().unwrap_or(&self.source);
        given.rsplit_once('#').map_or(given, |(url, _)| url)
    }

    pub fn receipt(&self) -> Receipt<'_> {
        Receipt { version: VERSION, pin: self }
    }
}

#[derive(Serialize, Deserialize)]
struct File {
    version: u32,
    packages: Vec<Pin>,
}

pub fn path(folders: &Folders) -> PathBuf {
    folders.resolve(folders.config.join("packages.json"))
}

pub fn read(path: &Path) -> Result<Vec<Pin>> {
    match read_json::<File>(path)? {
        None => Ok(Vec::new()),
        Some(file) if file.version == VERSION => Ok(file.packages),
        Some(file) => fail!("{}: has version {}, which needs a newer Selkie", path.display(), file.version),
    }
}

/// Replaces the pin of that name, or with `None` takes it out.
pub fn set(folders: &Folders, name: &str, pin: Option<Pin>) -> Result<()> {
    let path = path(folders);
    let mut packages = read(&path)?;
    packages.retain(|other| other.name != name);
    packages.extend(pin);
    packages.sort_by(|a, b| a.name.cmp(&b.name));
    let text = serde_json::to_string_pretty(&File { version: VERSION, packages }).at(&path)?;
    files::write(&path, format!("{text}\n").as_bytes())
}
