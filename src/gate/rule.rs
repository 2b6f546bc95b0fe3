//! The allow, ask and block rules of `selkie.rule`.

use std::cell::OnceCell;
use std::path::Path;

use serde::Deserialize;

use super::concern::{Subjects, is_protected};
use super::grant::Grant;
use super::shell;
use crate::declaration::Regex;
use crate::error::{Result, fail};
use crate::files::Glob;
use crate::folders::Folders;
use crate::process::sandbox::Access;

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Allow,
    #[default]
    Ask,
    Block,
}

/// One of the two ways to use a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum PathUse {
    Reads,
    Writes,
}

/// As a rule's command, it stands for every command.
const ANY_COMMAND: &str = "*";

/// It applies where all of its fields match.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub action: Action,
    pub reason: Option<String>,
    tool: Option<String>,
    command: Option<String>,
    path: Option<String>,
    only: Option<PathUse>,
    host: Option<String>,
    pattern: Option<String>,
    /// The most access that an allowed command gets.
    access: Option<Access>,
    /// Whether an ask rule is only for calls that cannot be taken back.
    #[serde(default)]
    unless_undoable: bool,
    #[serde(skip)]
    regex: OnceCell<Option<Regex>>,
    #[serde(skip)]
    globs: Vec<Glob>,
    /// Whether a hook has made it, for one call.
    #[serde(skip)]
    is_verdict: bool,
    /// Whether the user wrote it.
    #[serde(skip)]
    own: bool,
}

impl Rule {
    /// A rule that matches every call, for a hook's verdict on one.
    pub fn unconditional(action: Action, reason: Option<String>) -> Self {
        Self {
            action,
            reason,
            access: (action == Action::Allow).then_some(Access::Write),
            is_verdict: true,
            ..Self::default()
        }
    }

    /// Checks what can be wrong in a rule. One that is not checked compiles its pattern only when it is needed.
    pub fn checked(mut self, folders: &Folders) -> Result<Self> {
        let subjects = [&self.command, &self.path, &self.host].into_iter().flatten().count();
        if subjects > 1 || subjects == 0 && self.tool.is_none() && self.pattern.is_none() {
            fail!("a rule needs a tool, a pattern, or one of command, path and host");
        }
        if self.command.as_ref().is_some_and(|command| command.trim().is_empty()) {
            fail!("command is empty");
        }
        if self.path.as_ref().is_some_and(|path| path.starts_with('!')) {
            fail!("path cannot be negated with !: name the files that the rule is for");
        }
        if self.only.is_some() && self.path.is_none() {
            fail!("only is for a rule with a path");
        }
        if self.only == Some(PathUse::Reads) && self.action != Action::Allow {
            fail!("a file that cannot be read cannot be edited either, so leave only = \"reads\" out");
        }
        self.regex = self.pattern.as_deref().map(Regex::new).transpose()?.into();
        // `/private` is an absolute path, or as in .gitignore the workspace's. A guard covers both.
        let anchored =
            self.path.as_ref().filter(|path| path.starts_with('/') && self.action != Action::Allow);
        let anchored = anchored.map(|path| format!(".{path}"));
        self.globs =
            self.path.iter().chain(&anchored).map(|path| glob(path, folders)).collect::<Result<_>>()?;
        Ok(Self { own: true, ..self })
    }

    /// A likely mistake, which would leave it with nothing to apply to.
    pub fn likely_mistake(&self) -> Option<String> {
        let command =
            self.command.as_ref().filter(|command| command.ends_with('*') && *command != ANY_COMMAND)?;
        Some(format!(
            "the * in {command:?} matches only a *; a rule's command is its first words, so leave it out"
        ))
    }

    /// The one tool that it names.
    pub fn tool(&self) -> Option<&str> {
        self.tool.as_deref().filter(|tool| !tool.ends_with('*'))
    }

    /// Whether it is the user's, and a command that cannot be read could slip past it.
    pub fn guards_commands(&self) -> bool {
        self.own && self.action != Action::Allow && self.command.is_some()
    }

    pub fn paths(&self) -> &[Glob] {
        &self.globs
    }

    /// The paths that it covers in every call of `tool`, whatever the arguments.
    pub fn paths_for(&self, tool: &str) -> &[Glob] {
        if self.has_tool(tool) && self.pattern.is_none() && self.only.is_none() { &self.globs } else { &[] }
    }

    /// Whether it could apply to a call of `tool` that names only these paths of one file. A pattern always could.
    pub fn may_catch(&self, tool: &str, paths: [&Path; 2], folders: &Folders) -> bool {
        self.has_tool(tool)
            && self.command.is_none()
            && self.host.is_none()
            && self.only.is_none()
            && (self.path.is_none() || paths.iter().any(|path| self.has_path(path, folders)))
    }

    /// Whether an ask or block rule applies. These look everywhere: `git push` is also `sudo git -C x push`.
    pub fn catches(&self, call: &Subjects, folders: &Folders) -> bool {
        let is_undoable = call.terms.as_ref().is_some_and(|terms| terms.is_undoable);
        self.has_tool(call.name())
            && !(self.unless_undoable && is_undoable)
            && (!call.is_follow_up || self.host.is_some())
            && match (&self.command, &self.path, &self.host) {
                (Some(command), ..) => call.all_commands().any(|words| {
                    let mut wanted = command.split_whitespace();
                    let (name, mut rest) = (shell::program(&words[0]), words[1..].iter());
                    let is_named = |first| {
                        first == ANY_COMMAND
                            || name
                                .strip_prefix(shell::program(first))
                                .is_some_and(|end| end.is_empty() || end.starts_with('.'))
                    };
                    wanted.next().is_some_and(is_named)
                        && wanted.all(|word| rest.any(|given| given == word))
                        && self.has_pattern(&words.join(" "))
                }),
                (_, Some(_), _) => {
                    let paths = if self.only.is_some() { &call.written } else { &call.paths };
                    paths.iter().any(|path| self.has_path(path, folders)) && self.has_text(call)
                }
                (_, _, Some(_)) => call.hosts.iter().any(|host| self.has_host(host)) && self.has_text(call),
                _ => self.has_text(call),
            }
    }

    /// Whether an allow rule gives a command this access before it has asked for it. That is full access only if
    /// the rule says so.
    pub fn gives_at_once(&self, call: &Subjects, needed: &Grant, folders: &Folders) -> bool {
        matches!(needed, Grant::Command { access, .. } if *access <= self.access.unwrap_or(Access::Write))
            && self.allows(call, Some(needed), folders)
    }

    /// Whether an allow rule gives what is `needed`. These match only from the start of a command.
    pub fn allows(&self, call: &Subjects, needed: Option<&Grant>, folders: &Folders) -> bool {
        let access = call.terms.as_ref().map(|terms| terms.confinement.access);
        self.has_tool(call.name())
            && self.access.is_none_or(|most| access <= Some(most))
            && match (needed, &self.command, &self.path, &self.host) {
                (Some(Grant::Command { words, access }), Some(command), ..) => {
                    let prefix: Vec<_> = command.split_whitespace().map(String::from).collect();
                    (command == ANY_COMMAND || words.starts_with(&prefix))
                        && *access <= self.access.unwrap_or(Access::Write)
                        && self.has_pattern(&words.join(" "))
                }
                (Some(needed), _, Some(_), _) if self.only.is_some() => {
                    self.ordinary_path(needed, folders).is_some_and(|path| self.has_path(path, folders))
                        && self.has_text(call)
                }
                (
                    Some(
                        Grant::Read { path }
                        | Grant::Write { path }
                        | Grant::Edit { path }
                        | Grant::Secret { path, .. }
                        | Grant::Unlock { path, .. },
                    ),
                    _,
                    Some(_),
                    _,
                ) => self.has_path(path, folders) && self.has_text(call),
                (Some(Grant::Host { host }), _, _, Some(_)) => self.has_host(host) && self.has_text(call),
                // A name can be pointed anywhere, so a private address needs a rule without a wildcard.
                (Some(Grant::PrivateAddress { host }), _, _, Some(named)) => {
                    !named.contains('*') && self.has_host(host)
                }
                (
                    Some(
                        Grant::Secret { .. }
                        | Grant::Unlock { .. }
                        | Grant::PrivateAddress { .. }
                        | Grant::Pattern { .. },
                    ),
                    ..,
                ) => false,
                (Some(Grant::Write { path }), ..) if self.is_verdict => is_ordinary_outside(path, folders),
                // A rule that limits a tool's access does not open the network to it.
                (Some(Grant::Host { .. }), ..)
                    if call.is_follow_up && self.access.is_some_and(|most| most < Access::Full) =>
                {
                    false
                }
                (_, None, None, None) => self.has_text(call),
                _ => false,
            }
    }

    /// The path that is `needed`, if a rule with `only` can give it: no secret, and no file that decides what runs.
    fn ordinary_path<'a>(&self, needed: &'a Grant, folders: &Folders) -> Option<&'a Path> {
        match (needed, self.only?) {
            (Grant::Read { path }, _) | (Grant::Edit { path }, PathUse::Writes) => Some(path),
            (Grant::Write { path }, PathUse::Writes) if is_ordinary_outside(path, folders) => Some(path),
            _ => None,
        }
    }

    fn has_tool(&self, name: &str) -> bool {
        self.tool.as_ref().is_none_or(|tool| match tool.strip_suffix('*') {
            Some(start) => name.starts_with(start),
            None => name == tool,
        })
    }

    fn has_path(&self, path: &Path, folders: &Folders) -> bool {
        self.globs.iter().any(|glob| glob.covers(path, folders))
    }

    /// `origin` is `host:port`. A rule without a port is for every port, and `*.` stands for subdomains.
    fn has_host(&self, origin: &str) -> bool {
        let (wanted, name) =
            (self.host.as_deref().unwrap_or_default(), origin.rsplit_once(':').map_or(origin, |o| o.0));
        [origin, name].iter().any(|given| match wanted.strip_prefix('*') {
            Some(end) => given.ends_with(&end.to_lowercase()),
            None => {
                given.eq_ignore_ascii_case(wanted)
                    || loopback_port(given).is_some_and(|port| loopback_port(wanted) == Some(port))
            }
        })
    }

    fn has_text(&self, call: &Subjects) -> bool {
        self.pattern.is_none() || call.texts().iter().any(|text| self.has_pattern(text))
    }

    fn has_pattern(&self, text: &str) -> bool {
        let regex = self.regex.get_or_init(|| Regex::new(self.pattern.as_ref()?).ok());
        regex.as_ref().is_none_or(|regex| regex.matches(text))
    }
}

/// Inside the workspace, only a file that decides what runs needs consent to be written.
fn is_ordinary_outside(path: &Path, folders: &Folders) -> bool {
    !path.starts_with(&folders.workspace) && !is_protected(path, folders)
}

/// What follows the host, if that is one of loopback's names. A command's connection does not say which it used.
fn loopback_port(host: &str) -> Option<&str> {
    let rest = ["localhost", "127.0.0.1", "[::1]"].iter().find_map(|name| host.strip_prefix(name))?;
    if rest.is_empty() || rest.starts_with(':') { Some(rest) } else { None }
}

/// A rule's path, which may start in the home folder or above the workspace.
fn glob(path: &str, folders: &Folders) -> Result<Glob> {
    let below =
        |folder: &Path, rest| Glob::new(&format!("{}/{rest}", globset::escape(&folder.to_string_lossy())));
    if let Some(rest) = ["~/", "$HOME/", "${HOME}/"].iter().find_map(|home| path.strip_prefix(home)) {
        return below(&folders.home, rest);
    }
    let rest = path.trim_start_matches("../");
    let levels = (path.len() - rest.len()) / "../".len();
    match folders.workspace.ancestors().nth(levels) {
        Some(above) if levels > 0 => below(above, rest),
        _ => Glob::new(path),
    }
}
