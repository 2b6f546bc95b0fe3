//! A Claude Code marketplace: a repository that lists plugins, in it or elsewhere.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::pins::Pin;
use super::read_json;
use crate::error::{Result, fail};

const FILE: &str = ".claude-plugin/marketplace.json";
/// The fields of an entry that say where a plugin's parts are.
const PARTS: [&str; 5] = ["skills", "commands", "agents", "hooks", "mcpServers"];

#[derive(Deserialize)]
pub struct Marketplace {
    pub plugins: Vec<Entry>,
    #[serde(default)]
    metadata: Value,
}

#[derive(Deserialize)]
pub struct Entry {
    pub name: String,
    #[serde(default)]
    pub description: String,
    source: Value,
    #[serde(flatten)]
    fields: Map<String, Value>,
}

impl Marketplace {
    pub fn read(root: &Path) -> Result<Option<Self>> {
        read_json(&root.join(FILE))
    }

    /// Where the plugin of this name is. `own` says where the marketplace is.
    pub fn pin(&self, name: &str, own: &Pin) -> Result<Pin> {
        let Some(Entry { source, fields, .. }) = self.plugins.iter().find(|entry| entry.name == name) else {
            let names = self.plugins.iter().map(|entry| entry.name.as_str());
            fail!("{} lists no plugin {name:?}{}", own.source, crate::text::suggestion(name, names));
        };
        let marketplace =
            Some(own.reference.iter().fold(own.source.clone(), |url, name| format!("{url}#{name}")));
        let mut entry = fields.clone();
        entry.retain(|key, _| PARTS.contains(&key.as_str()));
        if let Some(path) = source.as_str() {
            let root = self.metadata["pluginRoot"].as_str().filter(|_| !path.starts_with('.')).unwrap_or(".");
            let path = Path::new(root).join(path).to_string_lossy().into();
            return Ok(Pin { name: name.into(), marketplace, path, entry, ..own.clone() });
        }
        let field = |key: &str| source[key].as_str().map(String::from);
        let url = match (source["source"].as_str(), field("repo").or(field("url"))) {
            (Some("github" | "url" | "git-subdir"), Some(url)) if url.contains(':') => url,
            (Some("github" | "git-subdir"), Some(repository)) => {
                format!("https://github.com/{repository}.git")
            }
            _ => fail!(
                "the plugin {name:?} comes from {source}, and Selkie installs only from folders and git URLs"
            ),
        };
        Ok(Pin {
            name: name.into(),
            source: url,
            reference: field("ref"),
            commit: field("sha"),
            path: field("path").unwrap_or_default(),
            entry,
            marketplace,
            ..Pin::default()
        })
    }
}
