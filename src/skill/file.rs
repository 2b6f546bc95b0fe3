//! One SKILL.md file.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::fmt::Display;
use std::ops::Range;
use std::path::{Path, PathBuf};

use include_dir::Dir;
use serde::Serialize;
use serde_json::Value;
use walkdir::WalkDir;

use super::frontmatter::{self, Fault, Fields};
use super::install;
use crate::error::{Context, Error, Result};
use crate::folders::Folders;
use crate::{builtin, files, text};

pub const MAX_SKILL_BYTES: u64 = 1 << 20;
pub const PLUGIN: &str = "plugin/init.lua";
/// The field in which a skill names MCP servers.
pub const SERVERS: &str = "mcpServers";
/// The bytes of a body that are at hand, for search. The rest waits for the activation.
pub const OPENING: usize = 300;
const MAX_LISTED_FILES: usize = 50;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Builtin,
    User,
    Project,
    /// A project's that has not been trusted. It is only knowledge.
    Untrusted,
    /// Made by `selkie.capability`.
    Lua,
}

pub struct Skill {
    pub name: String,
    /// On one line.
    pub description: String,
    /// Its SKILL.md.
    pub path: PathBuf,
    pub origin: Origin,
    /// The name of the package that brought it.
    pub package: Option<String>,
    /// What stands before its name, with a colon, because another skill has that name.
    pub qualifier: Option<String>,
    pub builtin: Option<&'static Dir<'static>>,
    /// All of the file, or if `abridged` only as far as the opening of its body.
    pub text: Cow<'static, str>,
    pub(super) abridged: bool,
    pub(super) front: Range<usize>,
    pub(super) body: usize,
    pub(super) fields: OnceCell<Result<Fields, Fault>>,
}

impl Skill {
    pub fn new(text: Cow<'static, str>, path: PathBuf, origin: Origin) -> Result<Self> {
        let (front, body) =
            frontmatter::split(&text).map_err(|why| Error::new(format!("{}:1: {why}", path.display())))?;
        let mut skill = Self {
            name: String::new(),
            description: String::new(),
            path,
            origin,
            package: None,
            qualifier: None,
            builtin: None,
            text,
            abridged: false,
            front,
            body,
            fields: OnceCell::new(),
        };
        skill.name = skill.sentence("name")?.unwrap_or_else(|| install::split_folder_name(skill.folder()).0);
        skill.description =
            skill.sentence("description")?.ok_or_else(|| skill.error("name", "has no description"))?;
        Ok(skill)
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// Its name without a qualifier.
    pub fn declared_name(&self) -> &str {
        &self.name[self.qualifier.as_ref().map_or(0, |qualifier| qualifier.len() + 1)..]
    }

    /// Whether it is a file that someone wrote, and not a part of Selkie or of a Lua capability.
    pub fn is_written(&self) -> bool {
        !matches!(self.origin, Origin::Builtin | Origin::Lua)
    }

    /// Whether only the user may activate it. A value that cannot be read counts as yes.
    pub fn is_user_only(&self) -> bool {
        self.flag("disable-model-invocation") == Some(true)
    }

    /// Whether it is left out of the user's commands.
    pub fn is_model_only(&self) -> bool {
        self.flag("user-invocable") == Some(false)
    }

    pub fn argument_hint(&self) -> Option<String> {
        const KEY: &str = "argument-hint";
        if self.mentions(KEY) { frontmatter::raw(self.front(), KEY) } else { None }
    }

    fn flag(&self, key: &str) -> Option<bool> {
        let word = match self.field(key) {
            Value::Null => return None,
            Value::String(word) => word.to_lowercase(),
            other => other.to_string(),
        };
        Some(!["false", "no", "off", "0"].contains(&word.as_str()))
    }

    /// The start of the body.
    pub fn opening(&self) -> &str {
        let body = trimmed(&self.text[self.body..]);
        &body[..body.floor_char_boundary(OPENING)]
    }

    pub fn body(&self, folders: &Folders) -> Result<String> {
        let text = match (self.abridged, self.origin) {
            (false, _) => self.text.to_string(),
            (_, Origin::Untrusted) => folders.read_project_file(&self.path)?,
            _ => text::decode(&files::read(&self.path, MAX_SKILL_BYTES)?),
        };
        let (_, body) = frontmatter::split(&text).at(&self.path)?;
        Ok(trimmed(&text[body..]).into())
    }

    pub fn fields(&self) -> Result<&Fields> {
        let fields = self.fields.get_or_init(|| frontmatter::parse(self.front()));
        fields.as_ref().map_err(|fault| self.fault(fault))
    }

    /// A field, or null. The frontmatter is parsed only if the key's name is somewhere in it.
    pub fn field(&self, key: &str) -> &Value {
        let fields =
            (self.fields.get().is_some() || self.mentions(key)).then(|| self.fields().ok()).flatten();
        fields.and_then(|fields| fields.values.get(key)).unwrap_or(&Value::Null)
    }

    /// A field that must not be misread, such as one that guards something.
    pub fn strict_field(&self, key: &str) -> Result<&Value> {
        match self.fields()?.repairs.iter().find(|(repaired, _)| repaired == key) {
            Some((_, fault)) => Err(self.fault(fault)),
            None => Ok(self.field(key)),
        }
    }

    pub fn triggers(&self) -> Vec<String> {
        if !self.mentions("triggers") {
            return Vec::new();
        }
        match frontmatter::plain(self.front(), "triggers") {
            Some(plain) => words(&plain.into(), &[',']),
            None => words(self.field("triggers"), &[',']),
        }
    }

    pub fn requires(&self) -> Vec<String> {
        words(self.field("requires"), &[' ', ','])
    }

    pub fn cap_groups(&self) -> Vec<String> {
        if self.mentions("cap_groups") {
            words(&self.field("metadata")["cap_groups"], &[' ', ','])
        } else {
            Vec::new()
        }
    }

    pub fn tool_names(&self) -> Vec<&str> {
        self.field("tools")
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|tool| tool["name"].as_str())
            .collect()
    }

    pub fn is_visible(&self) -> bool {
        self.field("visible") == true
    }

    /// Whether the folder is a capability: it declares tools and has the Lua for them.
    pub fn has_plugin(&self) -> bool {
        self.mentions("tools")
            && match self.builtin {
                Some(folder) => builtin::read(folder, PLUGIN).is_some(),
                None => self.folder().join(PLUGIN).is_file(),
            }
    }

    /// The folder as a real path. A built-in's is written to `cache` for that.
    pub fn real_folder(&self, cache: &Path) -> Result<PathBuf> {
        self.builtin.map_or_else(|| Ok(self.folder().into()), |folder| builtin::cached(folder, cache))
    }

    /// What the model is told on activation, with the body as it is written.
    pub fn activation_text(&self, folders: &Folders) -> Result<String> {
        self.with_heading(&self.body(folders)?, folders)
    }

    /// Puts the skill's name, its folder and its other files before `body`.
    pub fn with_heading(&self, body: &str, folders: &Folders) -> Result<String> {
        let needs_folder = match self.builtin {
            Some(folder) => builtin::files(folder).iter().any(|(path, _)| is_resource(path)),
            None => self.origin != Origin::Lua,
        };
        if !needs_folder {
            return Ok(format!("Skill {:?} is active.\n\n{body}", self.name));
        }
        let folder = self.real_folder(&folders.cache())?;
        let walk = WalkDir::new(&folder).min_depth(1).max_depth(4).sort_by_file_name().into_iter();
        let shown = |entry: &walkdir::DirEntry| {
            let name = entry.file_name();
            !name.as_encoded_bytes().starts_with(b".")
                && name != "node_modules"
                && !files::secret::is_secret_name(name)
        };
        let entries = walk.filter_entry(shown).flatten().filter(|entry| !entry.file_type().is_dir());
        let paths = entries.filter_map(|entry| Some(entry.path().strip_prefix(&folder).ok()?.to_owned()));
        let others = paths.filter(|path| Some(path.as_os_str()) != self.path.file_name());
        let mut names: Vec<_> =
            others.take(MAX_LISTED_FILES + 1).map(|p| text::one_line(&p.to_string_lossy())).collect();
        if names.len() > MAX_LISTED_FILES {
            names[MAX_LISTED_FILES] = "and more".into();
        }
        let listing = if names.is_empty() {
            " (no other files)".into()
        } else {
            format!("\nIts other files: {}", names.join(", "))
        };
        let folder = folder.to_string_lossy();
        let body = body.replace("{CUR_SKILL_DIR}", &folder);
        Ok(format!("Skill {:?} is active. Its folder: {folder}{listing}\n\n{body}", self.name))
    }

    /// An error at the top-level key `near`, or else at the first line that holds it.
    pub fn error(&self, near: &str, message: impl Display) -> Error {
        let as_key = self
            .front()
            .lines()
            .position(|line| line.strip_prefix(near).is_some_and(|rest| rest.starts_with(':')));
        let line = as_key
            .or_else(|| self.front().lines().position(|line| crate::rank::mentions(line, near)))
            .unwrap_or_default()
            + 1;
        self.fault(&Fault { line, message: message.to_string() })
    }

    /// An error at the line that names a tool.
    pub fn tool_error(&self, tool: &str, message: impl Display) -> Error {
        let below = self.front().rfind("\ntools:").or(self.front().find("\"tools\"")).unwrap_or_default();
        let names = |line: &&str| {
            line.contains("name") && line.trim_end_matches([',', '"', '\'', ' ']).ends_with(tool)
        };
        self.error(self.front()[below..].lines().find(names).unwrap_or(tool), message)
    }

    pub fn fault(&self, fault: &Fault) -> Error {
        let line = self.text[..self.front.start].lines().count() + fault.line;
        Error::new(format!("{}:{line}: {}", self.path.display(), fault.message))
    }

    pub(super) fn front(&self) -> &str {
        &self.text[self.front.clone()]
    }

    pub(super) fn mentions(&self, key: &str) -> bool {
        self.front().contains(key)
    }

    /// A field that is text, whatever else YAML would make of it.
    fn sentence(&self, key: &str) -> Result<Option<String>> {
        let value = match frontmatter::plain(self.front(), key) {
            Some(plain) => text::one_line(plain),
            None => match self.fields()?.values.get(key) {
                None | Some(Value::Null) => String::new(),
                Some(Value::String(value)) => text::one_line(value),
                Some(other) => frontmatter::raw(self.front(), key).unwrap_or_else(|| other.to_string()),
            },
        };
        Ok(Some(value).filter(|value| !value.is_empty()))
    }
}

pub(super) fn trimmed(body: &str) -> &str {
    body.trim_start_matches('\n').trim_end()
}

/// Whether a built-in's file is there for the model to read.
fn is_resource(path: &Path) -> bool {
    path != Path::new("SKILL.md") && !path.starts_with("plugin")
}

/// A list of words, written as a list or as one string.
fn words(value: &Value, separators: &[char]) -> Vec<String> {
    let words: Vec<String> = match value {
        Value::String(text) => text.split(separators).map(|word| word.trim().into()).collect(),
        Value::Array(items) => {
            items.iter().map(|i| i.as_str().map_or_else(|| i.to_string(), String::from)).collect()
        }
        _ => Vec::new(),
    };
    words.into_iter().filter(|word| !word.is_empty()).collect()
}
