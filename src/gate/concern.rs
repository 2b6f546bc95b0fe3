//! What a call touches, and the defaults for when that needs the user's consent.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use futures_util::future::LocalBoxFuture;
use reqwest::Url;
use serde::Deserialize;
use serde_json::Value;

use super::grant::Grant;
use super::shell::{self, Script};
use crate::declaration::Declaration;
use crate::error::{Context, Result, fail};
use crate::folders::{Folders, PROJECT, SHARED_SKILLS};
use crate::process::sandbox::{Access, Confinement, Sandbox};
use crate::skill::{Library, Origin, trust};

pub const UNCLEAR: &str = "what the command runs cannot be told from its text";

/// A tool, as far as the gate knows it.
pub trait Guarded {
    fn declared(&self) -> &Declaration;

    fn capability(&self) -> &str;

    /// The tool's own account of what a call would do, for the user who is asked about it.
    fn preview(&self, args: &Value) -> LocalBoxFuture<'static, Option<String>>;
}

/// A reason to ask.
pub struct Concern {
    pub reason: String,
    /// The permission that would settle it, if it can be given for longer than once.
    pub needs: Option<Grant>,
}

/// What the gate needs to know of its surroundings.
pub struct Surroundings<'a> {
    pub folders: &'a Folders,
    pub library: &'a Library,
    pub sandbox: &'a Sandbox,
}

pub struct Subjects<'a> {
    pub tool: &'a dyn Guarded,
    pub args: &'a Value,
    pub paths: Vec<PathBuf>,
    pub hosts: Vec<String>,
    pub scripts: Vec<Script>,
    pub concerns: Vec<Concern>,
    pub confinement: Option<Confinement>,
    texts: OnceCell<[String; 2]>,
}

impl<'a> Subjects<'a> {
    pub fn new(tool: &'a dyn Guarded, args: &'a Value) -> Self {
        Self {
            tool,
            args,
            paths: Vec::new(),
            hosts: Vec::new(),
            scripts: Vec::new(),
            concerns: Vec::new(),
            confinement: None,
            texts: OnceCell::new(),
        }
    }

    /// The tool's name.
    pub fn name(&self) -> &'a str {
        &self.tool.declared().spec.name
    }

    pub fn reasons(&self) -> Vec<String> {
        unique(self.concerns.iter().map(|concern| concern.reason.clone()))
    }

    /// Takes in all that the tool's effects name.
    pub async fn examine(&mut self, around: &Surroundings<'_>) -> Result<()> {
        let (effects, args) = (&self.tool.declared().effects, self.args);
        if let Some(reason) = &effects.asks {
            self.raise(reason.clone(), Some(Grant::Tool { tool: self.name().into() }));
        }
        effects.reads.values(args).for_each(|path| self.path(path, false, around));
        effects.writes.values(args).for_each(|path| self.path(path, true, around));
        effects.urls.values(args).try_for_each(|url| self.url(url).map(drop))?;
        self.scripts = effects.commands.values(args).map(shell::parse).collect();
        if self.scripts.is_empty() { Ok(()) } else { self.commands(around).await }
    }

    pub fn raise(&mut self, reason: String, needs: Option<Grant>) {
        self.concerns.push(Concern { reason, needs });
    }

    /// Returns the host as grants name it.
    pub fn url(&mut self, url: &str) -> Result<String> {
        let url = Url::parse(url).context(format!("{url:?} is not a URL"))?;
        let ("http" | "https", Some(name), Some(port)) =
            (url.scheme(), url.host_str(), url.port_or_known_default())
        else {
            fail!("{url} is not an http or https URL");
        };
        let name = name.trim_end_matches('.');
        self.hosts.push(format!("{name}:{port}"));
        let host = if url.port().is_some() { format!("{name}:{port}") } else { name.into() };
        self.raise(format!("it sends a request to {host}"), Some(Grant::Host { host: host.clone() }));
        Ok(host)
    }

    pub fn all_commands(&self) -> impl Iterator<Item = &Vec<String>> {
        self.scripts.iter().flat_map(|script| script.commands.iter().chain(&script.wrapped))
    }

    /// What patterns are matched against: the tool's name, a space and its arguments. The arguments are given
    /// as JSON and as bare values, so that neither quotes nor an escaped tab get in a pattern's way.
    pub fn texts(&self) -> &[String; 2] {
        fn bare(value: &Value) -> Vec<String> {
            match value {
                Value::String(text) => vec![text.clone()],
                Value::Array(items) => items.iter().flat_map(bare).collect(),
                Value::Object(fields) => fields.values().flat_map(bare).collect(),
                other => vec![other.to_string()],
            }
        }
        let name = self.name();
        self.texts.get_or_init(|| {
            [format!("{name} {}", self.args), format!("{name} {}", bare(self.args).join(" "))]
        })
    }

    fn path(&mut self, given: &str, write: bool, Surroundings { folders, library, .. }: &Surroundings) {
        let (named, path) = (folders.absolute(given), folders.resolve(given));
        let (shown, verb) = (folders.short(&path).display(), if write { "writes" } else { "reads" });
        let skill_folders = || {
            library.all().filter(|s| !matches!(s.origin, Origin::Builtin | Origin::Lua)).map(|s| s.folder())
        };
        let in_skill = || skill_folders().any(|folder| path.starts_with(folder));
        let needs =
            if write { Grant::Write { path: path.clone() } } else { Grant::Read { path: path.clone() } };
        if !write && path.starts_with(folders.cache()) {
            // The folders of built-in skills.
        } else if folders.is_secret(&path) || crate::files::secret::is_secret_entry(&named) {
            self.raise(
                format!("it {verb} {shown}, a secret"),
                Some(Grant::Secret { path: path.clone(), write }),
            );
        } else if !path.starts_with(&folders.workspace) && (write || !in_skill()) {
            self.raise(format!("it {verb} {shown}, outside the workspace"), Some(needs));
        } else if write && (is_protected(&path, folders) || is_protected(&named, folders) || in_skill()) {
            self.raise(
                format!("it writes {shown}, which decides what runs or what the model is told"),
                Some(needs),
            );
        }
        self.paths.extend([named, path]);
    }

    async fn commands(
        &mut self,
        Surroundings { folders, library, sandbox }: &Surroundings<'_>,
    ) -> Result<()> {
        let asked = match self.tool.declared().effects.access.as_ref().map(|argument| &self.args[argument]) {
            None => Access::Full,
            Some(Value::Null) => Access::Read,
            Some(access) => Access::deserialize(access).context("access")?,
        };
        let words = self
            .all_commands()
            .flat_map(|words| &words[1..])
            .chain(self.scripts.iter().flat_map(|s| &s.files));
        let words = words.filter(|word| !word.starts_with("--exclude") && !word.starts_with("--ignore"));
        let names =
            words.flat_map(|word| word.rsplit(['=', ':', '@']).next()).filter(|name| name.len() < 4096);
        let names = names.map(|name| name.replacen("${HOME}", "~", 1).replacen("$HOME", "~", 1));
        let mut named: Vec<_> = names.map(|name| folders.absolute(name)).collect();
        named.sort();
        named.dedup();
        let secrets = named.iter().filter(|path| folders.is_secret(path) && path.exists());
        let secrets: Vec<_> = secrets.map(|path| folders.resolve(path)).collect();
        self.paths.extend(named);
        for path in &secrets {
            let reason = format!("it names {}, a secret", folders.short(path).display());
            self.raise(reason, Some(Grant::Secret { path: path.clone(), write: asked > Access::Read }));
        }

        let shown: Vec<_> = secrets.into_iter().filter(|path| path.starts_with(&folders.workspace)).collect();
        let (confinement, why) = match sandbox.confine(asked, library.folders(), shown).await {
            Ok(confinement) if asked == Access::Full => (confinement, "it runs without the sandbox".into()),
            Ok(confinement) => (confinement, "it can change the workspace".into()),
            Err(error) => (sandbox.unconfined(), format!("it runs without the sandbox: {error}")),
        };
        let access = confinement.access;
        self.confinement = Some(confinement);
        for script in std::mem::take(&mut self.scripts) {
            // The read sandbox holds whatever runs, so there only the user's own rules make this a question.
            if script.unclear && access > Access::Read {
                self.raise(UNCLEAR.into(), None);
            }
            if access > Access::Read {
                for words in script.commands.iter().cloned() {
                    self.raise(String::clone(&why), Some(Grant::Command { words, access }));
                }
                if script.does_more || script.commands.is_empty() {
                    self.raise(why.clone(), None);
                }
            }
            self.scripts.push(script);
        }
        Ok(())
    }
}

/// Whether writing here could make something run, or change what Selkie does.
fn is_protected(path: &Path, folders: &Folders) -> bool {
    let inside = format!(
        "/{}/",
        path.strip_prefix(&folders.workspace).unwrap_or(path).to_string_lossy().to_lowercase()
    );
    let mut names = [".git", PROJECT, trust::MCP_FILE].into_iter().chain(SHARED_SKILLS);
    names.any(|name| inside.contains(&format!("/{name}/")))
        || ["init.lua", "lua", "caps", "skills", "mcp.json"]
            .iter()
            .any(|name| path.starts_with(folders.config.join(name)))
}

/// The items in their order, each once.
pub fn unique<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = Vec::new();
    for item in items {
        if !seen.contains(&item) {
            seen.push(item);
        }
    }
    seen
}
