//! What Lua has set up for the person at the keyboard, and the way to ask them.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use indexmap::IndexMap;
use mlua::{Table, Value};
use serde::Deserialize;

#[derive(Default)]
pub struct User {
    /// Who answers `selkie.prompt`.
    pub prompter: RefCell<Option<Prompter>>,
    pub keys: Cell<Option<Keys>>,
    /// The `claude_files` setting.
    pub claude_files: Cell<Option<bool>>,
    /// The tables given to `selkie.command`.
    pub commands: RefCell<IndexMap<String, Table>>,
    /// What `selkie.ui` was given, under names such as `status`, `key ctrl-y` and `style accent`.
    pub ui: RefCell<IndexMap<String, Value>>,
    /// Counts the changes to `ui`.
    pub ui_changes: Cell<u64>,
}

impl User {
    pub fn reads_claude_files(&self) -> bool {
        self.claude_files.get().unwrap_or(true)
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Keys {
    Emacs,
    Vi,
}

/// A question from a tool or a script to the user.
#[derive(Debug, Clone)]
pub struct Prompt {
    /// What is asked.
    pub question: String,
    /// Answers to offer. The user may give another.
    pub choices: Vec<String>,
}

pub type Prompter = Rc<dyn Fn(Prompt) -> LocalBoxFuture<'static, Option<String>>>;
