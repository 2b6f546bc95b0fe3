//! What a call touches, and the defaults for when that needs the user's consent.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use reqwest::Url;
use serde_json::Value;

use super::command::Terms;
use super::grant::Grant;
use super::question::Answer;
use super::rule::Rule;
use super::shell::{self, Script};
use crate::declaration::Declaration;
use crate::error::{Context, Result, fail};
use crate::folders::Folders;
use crate::process::sandbox::Sandbox;
use crate::session::{Mode, Session};
use crate::skill::{Library, Origin, trust};

/// A tool, as far as the gate knows it.
pub trait Guarded {
    fn declared(&self) -> &Declaration;

    fn capability(&self) -> &str;

    /// The tool's own account of what a call would do, for the user who is asked about it.
    fn preview(&self, args: &Value) -> LocalBoxFuture<'static, Option<String>>;
}

/// A reason to ask.
#[derive(Clone)]
pub struct Concern {
    pub reason: String,
    /// The permission that would settle it, if it can be given for longer than once.
    pub needs: Option<Grant>,
    /// What a lasting answer gives, if that is more than the usual widening of `needs`.
    pub offers: Option<Grant>,
}

/// What the gate needs to know of its surroundings.
pub struct Surroundings<'a> {
    pub folders: &'a Folders,
    pub library: &'a Library,
    pub sandbox: &'a Sandbox,
    pub mode: Mode,
    /// The session that could take the call's changes back. For a sub-agent it is the one that started it.
    pub owner: Option<&'a Session>,
}

pub struct Subjects<'a> {
    pub tool: &'a dyn Guarded,
    pub args: &'a Value,
    pub paths: Vec<PathBuf>,
    /// Those of `paths` that the tool declares it writes.
    pub written: Vec<PathBuf>,
    /// Rules that hold for this call beside the gate's own: its turn's, and a hook's verdict.
    pub rules: Vec<Rc<Rule>>,
    /// The paths that the tool reads or writes: each as it is named, and where it leads.
    pub judged: Vec<(PathBuf, PathBuf)>,
    pub hosts: Vec<String>,
    pub scripts: Vec<Script>,
    pub concerns: Vec<Concern>,
    pub terms: Option<Terms>,
    /// Whether the call itself has been judged, and this is about something that it has led to.
    pub is_follow_up: bool,
    /// What the user has said already, to a question that covered this one.
    pub answer: Option<Answer>,
    texts: OnceCell<[String; 2]>,
}

impl<'a> Subjects<'a> {
    pub fn new(tool: &'a dyn Guarded, args: &'a Value) -> Self {
        Self {
            tool,
            args,
            paths: Vec::new(),
            written: Vec::new(),
            rules: Vec::new(),
            judged: Vec::new(),
            hosts: Vec::new(),
            scripts: Vec::new(),
            concerns: Vec::new(),
            terms: None,
            is_follow_up: false,
            answer: None,
            texts: OnceCell::new(),
        }
    }

    pub fn follow_up(&self) -> Self {
        Self { is_follow_up: true, ..Self::new(self.tool, self.args) }
    }

    /// The tool's name.
    pub fn name(&self) -> &'a str {
        &self.tool.declared().spec.name
    }

    pub fn reasons(&self) -> Vec<String> {
        unique(self.concerns.iter().map(|concern| concern.reason.clone()))
    }

    /// Takes in all that the tool's effects name.
    pub fn examine(&mut self, around: &Surroundings<'_>) -> Result<()> {
        let (effects, args) = (&self.tool.declared().effects, self.args);
        if let Some(reason) = &effects.asks {
            self.raise(reason.clone(), Some(Grant::Tool { tool: self.name().into() }));
        }
        effects.reads.values(args).for_each(|path| self.path(path, false, around));
        effects.writes.values(args).for_each(|path| self.path(path, true, around));
        effects.urls.values(args).try_for_each(|url| self.url(url).map(drop))?;
        self.scripts = effects.commands.values(args).map(shell::parse).collect();
        Ok(())
    }

    pub fn raise(&mut self, reason: String, needs: Option<Grant>) {
        self.concerns.push(Concern { reason, needs, offers: None });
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

    fn path(
        &mut self,
        given: &str,
        write: bool,
        Surroundings { folders, library, sandbox, mode, owner }: &Surroundings,
    ) {
        let (named, path) = (folders.absolute(given), folders.resolve(given));
        // A file that a command has made in its private temporary folder is the model's own.
        if let Some(own) = owner.and_then(|session| sandbox.private_file(&session.name, &named)) {
            return self.judged.push((named, own));
        }
        self.judged.push((named.clone(), path.clone()));
        let (shown, verb) = (folders.short(&path).display(), if write { "writes" } else { "reads" });
        let skill_folders = || {
            library.all().filter(|s| !matches!(s.origin, Origin::Builtin | Origin::Lua)).map(|s| s.folder())
        };
        let in_skill = || skill_folders().any(|folder| path.starts_with(folder));
        let needs =
            if write { Grant::Write { path: path.clone() } } else { Grant::Read { path: path.clone() } };
        if !write && path.starts_with(folders.cache()) {
            // The folders of built-in skills.
        } else if is_secret(&named, &path, folders) {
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
        } else if write && *mode != Mode::Auto {
            self.concerns.push(Concern {
                reason: format!("it changes {shown}"),
                needs: Some(Grant::Edit { path: path.clone() }),
                offers: Some(Grant::Edit { path: folders.workspace.clone() }),
            });
        }
        if write {
            self.written.extend([named.clone(), path.clone()]);
        }
        self.paths.extend([named, path]);
    }
}

/// Whether the file at `named`, which leads to `real`, is a secret by either path.
pub fn is_secret(named: &Path, real: &Path, folders: &Folders) -> bool {
    folders.is_secret(real) || crate::files::secret::is_secret_entry(named) || folders.is_linked_secret(real)
}

/// Whether writing here could make something run, or change what Selkie does.
pub(super) fn is_protected(path: &Path, folders: &Folders) -> bool {
    let inside = format!(
        "/{}/",
        path.strip_prefix(&folders.workspace).unwrap_or(path).to_string_lossy().to_lowercase()
    );
    let mut names = [".git"].into_iter().chain(trust::SET_UP);
    names.any(|name| inside.contains(&format!("/{name}/")))
        || [
            "init.lua",
            "lua",
            "caps",
            "skills",
            "commands",
            "agents",
            "packages",
            "packages.json",
            "mcp.json",
        ]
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
