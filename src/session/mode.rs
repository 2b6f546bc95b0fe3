//! How freely the agent changes the workspace.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use serde::{Deserialize, Serialize};

/// How freely the agent changes the workspace.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Mode {
    /// Changes run, and can be taken back.
    #[default]
    Auto,
    /// Each change asks first.
    Ask,
    /// Changes are refused, and the agent presents a plan.
    Plan,
}

/// A mode that may be left to another choice: a sub-agent's to its parent's, and a session's to the default.
#[derive(Clone, Default)]
pub struct ModeChoice {
    pub own: Cell<Option<Mode>>,
    pub fallback: OnceCell<Rc<ModeChoice>>,
}

impl ModeChoice {
    pub fn get(&self) -> Mode {
        self.own.get().or_else(|| self.fallback.get().map(|fallback| fallback.get())).unwrap_or_default()
    }

    /// Has no effect if there is a fallback already, or if `other` falls back on this one.
    pub fn fall_back_on(&self, other: &Rc<Self>) {
        let mut chain = std::iter::successors(Some(other), |choice| choice.fallback.get());
        if !chain.any(|choice| std::ptr::eq(&**choice, self)) {
            let _ = self.fallback.set(other.clone());
        }
    }
}
