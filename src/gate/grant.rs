//! A permission that the user can give for longer than one call.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::git::GitCommand;
use super::shell::{self, SHELLS, Script, WRAPPERS};
use crate::process::sandbox::Access;

/// Programs whose name alone would allow anything, or whose first argument is no subcommand.
const OPEN_ENDED: &str = "rm mv cp dd tee sed awk perl ruby node python python3 lua deno bun npx uvx curl wget ssh scp \
    rsync chmod chown ln source .";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Grant {
    Tool {
        tool: String,
    },
    Command {
        words: Vec<String>,
        access: Access,
    },
    /// Git's everyday commands, in the sandbox.
    Git,
    /// Showing a secret to the commands that begin with these words.
    Unlock {
        path: PathBuf,
        words: Vec<String>,
    },
    /// Changing files in the workspace, in `ask` mode.
    Edit {
        path: PathBuf,
    },
    WeakerSandbox,
    Read {
        path: PathBuf,
    },
    Write {
        path: PathBuf,
    },
    Secret {
        path: PathBuf,
        write: bool,
    },
    Host {
        host: String,
    },
    PrivateAddress {
        host: String,
    },
    Pattern {
        capability: String,
        pattern: String,
    },
}

impl Grant {
    pub fn covers(&self, needed: &Self) -> bool {
        match (self, needed) {
            (Self::Command { words, access }, Self::Command { words: asked, access: wanted }) => {
                // `git` or `bash` alone was one harmless command, and is no prefix.
                let alone = words.len() == 1 && asked.len() > 1;
                access >= wanted && asked.starts_with(words) && !alone
            }
            (Self::Git, Self::Command { words, access }) => {
                *access <= Access::Write && GitCommand::of(words).is_some_and(|git| git.is_everyday())
            }
            (Self::Read { path }, Self::Read { path: asked })
            | (Self::Edit { path }, Self::Edit { path: asked }) => asked.starts_with(path),
            _ => self == needed,
        }
    }

    /// What is offered for keeping when this is needed: for a command, its prefix.
    pub fn widened(&self) -> Self {
        match self {
            Self::Command { words, access } => Self::Command { words: prefix(words), access: *access },
            other => other.clone(),
        }
    }
}

/// The words that say what a command is: its program and subcommand, or all if it could do anything.
pub fn prefix(words: &[String]) -> Vec<String> {
    let is_subcommand = |word: &&String| {
        word.starts_with(char::is_lowercase)
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_:".contains(c))
    };
    let subcommands = words[1..].iter().take_while(is_subcommand).count();
    let length = match words.get(1).map(String::as_str) {
        _ if is_open_ended(&words[0]) || subcommands == 0 => words.len(),
        Some("run" | "exec") if subcommands == 1 => words.len(),
        Some("run" | "exec") => 3,
        _ => 2,
    };
    words[..length].to_vec()
}

/// As `python3 -` and `xargs rm` do. Their words then say nothing of what they will do.
pub fn takes_orders_from_input(words: &[String], script: &Script) -> bool {
    let names_no_script = words[1..].iter().all(|word| word.starts_with('-'))
        || words.iter().any(|word| word == "-" || word == "/dev/stdin");
    script.feeds_input
        && (shell::is_among(shell::program(&words[0]), "xargs parallel")
            || is_open_ended(&words[0]) && names_no_script)
}

fn is_open_ended(name: &str) -> bool {
    [OPEN_ENDED, WRAPPERS, SHELLS].iter().any(|list| shell::is_among(shell::program(name), list))
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tool { tool } => write!(f, "the tool {tool}"),
            Self::Command { words, access } => {
                let more = if words.len() > 1 { " ..." } else { "" };
                write!(f, "`{}{more}` with {} access", words.join(" "), format!("{access:?}").to_lowercase())
            }
            Self::Read { path } | Self::Secret { path, write: false } => {
                write!(f, "reading {}", path.display())
            }
            Self::Write { path } | Self::Secret { path, write: true } => {
                write!(f, "writing {}", path.display())
            }
            Self::Git => write!(f, "git's everyday commands, such as add, commit and checkout"),
            Self::Unlock { path, words } => write!(f, "`{}` reading {}", words.join(" "), path.display()),
            Self::Edit { path } => write!(f, "edits in {}", path.display()),
            Self::WeakerSandbox => write!(f, "commands changing the workspace in the weaker sandbox"),
            Self::Host { host } => write!(f, "requests to {host}"),
            Self::PrivateAddress { host } => write!(f, "the private address of {host}"),
            Self::Pattern { capability, pattern } => write!(f, "calls of {capability} that match {pattern}"),
        }
    }
}
