//! Packages: folders of Lua, skills, commands, agents and MCP servers that are installed as one.

#[cfg(feature = "cli")]
pub mod marketplace;
#[cfg(feature = "cli")]
pub mod pins;
#[cfg(feature = "cli")]
pub mod review;

use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::declaration::Regex;
use crate::error::{Context, Error, Result, fail};
use crate::files::files_below;
use crate::folders::Folders;
use crate::skill::install::RECEIPT;
use crate::{files, text};

/// The manifest of a Claude Code plugin.
pub const MANIFEST: &str = ".claude-plugin/plugin.json";
const MAX_JSON_BYTES: u64 = 16 << 20;

/// A package's folder, and where its parts are.
#[derive(Clone, Default, Serialize)]
pub struct Package {
    pub name: String,
    pub folder: PathBuf,
    pub skills: Vec<PathBuf>,
    /// Folders, or single files.
    pub commands: Vec<PathBuf>,
    pub agents: Vec<PathBuf>,
    /// Each is the path of a JSON file, or the settings themselves.
    pub hooks: Vec<Value>,
    pub servers: Vec<Value>,
    /// Why its manifest could not be read. It then has no parts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

/// What a receipt adds to a package's own files.
#[derive(Default, Deserialize)]
struct Listed {
    /// The package's entry in a marketplace, which may stand in for a manifest.
    #[serde(default)]
    entry: Map<String, Value>,
}

/// The folders of the installed packages, in order of name.
pub fn installed(folders: &Folders) -> Vec<PathBuf> {
    let entries = folder(folders).read_dir().into_iter().flatten().flatten();
    let entries = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut found: Vec<_> = entries.map(|entry| entry.path()).filter(|path| path.is_dir()).collect();
    found.sort();
    found
}

/// The folder that packages are installed in.
pub fn folder(folders: &Folders) -> PathBuf {
    folders.config.join("packages")
}

impl Package {
    /// Reads an installed package.
    pub fn open(folder: &Path) -> Self {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        let read = || {
            Self::read(&name, folder, &read_json::<Listed>(&folder.join(RECEIPT))?.unwrap_or_default().entry)
        };
        read().unwrap_or_else(|error| Self {
            name: name.to_string(),
            folder: folder.into(),
            problem: Some(error.to_string()),
            ..Self::default()
        })
    }

    pub fn read(name: &str, folder: &Path, entry: &Map<String, Value>) -> Result<Self> {
        let mut manifest: Map<_, _> = read_json(&folder.join(MANIFEST))?.unwrap_or_default();
        manifest.extend(entry.clone());
        let listed = |key: &str| match manifest.get(key) {
            None | Some(Value::Null) => &[],
            Some(Value::Array(items)) => items.as_slice(),
            Some(item) => std::slice::from_ref(item),
        };
        // What is listed, after those of the usual places that exist.
        let parts = |key: &str, usual: &[&str]| -> Result<Vec<Value>> {
            let usual = usual.iter().map(|name| folder.join(name)).filter(|path| path.exists());
            let mut parts: Vec<Value> = usual.map(|path| path.to_string_lossy().into()).collect();
            for item in listed(key) {
                let part = match item.as_str() {
                    Some(path) => inside(folder, path).context(key)?.to_string_lossy().into(),
                    None => item.clone(),
                };
                if !parts.contains(&part) {
                    parts.push(part);
                }
            }
            Ok(parts)
        };
        let paths = |key: &str, usual: &[&str]| -> Result<Vec<PathBuf>> {
            Ok(parts(key, usual)?.iter().filter_map(Value::as_str).map(PathBuf::from).collect())
        };
        let instead_of_usual =
            |key: &str| if listed(key).is_empty() { paths(key, &[key]) } else { paths(key, &[]) };
        // Several entries of a marketplace may share one skills folder, and each lists its own.
        let mut skills =
            paths("skills", if entry.contains_key("skills") { &[] } else { &["caps", "skills"] })?;
        if skills.is_empty() && folder.join("SKILL.md").exists() {
            skills.push(folder.into());
        }
        Ok(Self {
            name: name.into(),
            folder: folder.into(),
            skills,
            commands: instead_of_usual("commands")?,
            agents: instead_of_usual("agents")?,
            hooks: parts("hooks", &["hooks/hooks.json"])?,
            servers: parts("mcpServers", &["mcp.json", ".mcp.json"])?,
            problem: None,
        })
    }

    /// Whether the part that has failed to load has a rule, or a hook on tool calls. Only its text can tell.
    pub fn sets_rules(&self) -> bool {
        let (places, signs) = match self.problem {
            Some(_) => {
                (&["init.lua", "lua", "hooks", MANIFEST][..], r#"[.:]rule\b|["']tool_call["']|PreToolUse"#)
            }
            None => (&["init.lua", "lua"][..], r#"[.:]rule\b|["']tool_call["']"#),
        };
        let signs = Regex::new(signs).expect("the pattern is valid");
        let mut paths = places.iter().flat_map(|place| files_below(&self.folder.join(place)));
        paths.any(|path| std::fs::read(path).is_ok_and(|bytes| signs.matches(&text::decode(&bytes))))
    }
}

/// A path that a manifest gives, which must stay in its folder.
pub fn inside(folder: &Path, path: &str) -> Result<PathBuf> {
    let mut joined = folder.to_owned();
    for part in Path::new(path).components() {
        match part {
            Component::Normal(name) => joined.push(name),
            Component::CurDir => {}
            _ => fail!("{path:?} leads out of the package"),
        }
    }
    Ok(joined)
}

/// Gives nothing if there is no such file.
pub fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    if !path.exists() {
        return Ok(None);
    }
    let value = text::json_with_comments(&text::decode(&files::read(path, MAX_JSON_BYTES)?))
        .map_err(|error| Error::new(format!("{}:{error}", path.display())))?;
    serde_path_to_error::deserialize(value)
        .map(Some)
        .map_err(|error| Error::new(format!("{}: {error}", path.display())))
}
