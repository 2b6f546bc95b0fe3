//! What the agent needs from the language that it is scripted in.

use std::cell::OnceCell;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use futures_util::future::LocalBoxFuture;
use serde_json::Value;

use crate::capability::Tools;
use crate::error::{Error, Result};
use crate::gate::Rule;
use crate::model::{Model, ToolSpec};
use crate::session::Session;
use crate::skill::Skill;

pub trait Scripting {
    /// The tools of a skill's plugin. The plugin itself waits for its first call.
    fn tools(&self, skill: &Rc<Skill>) -> Result<Tools>;

    /// The model of that name, or the default one.
    fn model(&self, name: Option<String>) -> LocalBoxFuture<'_, Result<Rc<Model>>>;

    /// The built-in rules for commands.
    fn command_rules(&self) -> LocalBoxFuture<'_, Result<Vec<Rule>>>;

    /// Puts in place the hooks that make up plan mode.
    fn load_plan_mode(&self) -> LocalBoxFuture<'_, Result<()>>;

    /// The name and the arguments that a model means by a call that fits none of its `tools` as it stands.
    fn translate_call(
        &self,
        name: String,
        args: Value,
        tools: Vec<Arc<ToolSpec>>,
    ) -> LocalBoxFuture<'_, Result<(String, Value)>>;

    /// What sends the model back, if its answer is a tool call in words. An error ends the turn.
    fn review_answer(&self, answer: String, turn: Value) -> LocalBoxFuture<'_, Result<Option<String>>>;

    /// A skill's body with its arguments and the output of its commands filled in.
    fn prepare_skill(
        &self,
        session: Rc<Session>,
        name: String,
        body: String,
        arguments: String,
    ) -> LocalBoxFuture<'_, Result<String>>;

    fn compaction_prompt(
        &self,
        transcript: String,
        focus: Option<String>,
    ) -> LocalBoxFuture<'_, Result<String>>;
}

/// The language is set up after the agent and owns it, so the agent reaches it through this.
#[derive(Clone, Default)]
pub struct ScriptingLink(Rc<OnceCell<Weak<dyn Scripting>>>);

impl ScriptingLink {
    pub fn connect(&self, scripting: Weak<dyn Scripting>) {
        self.0.get_or_init(|| scripting);
    }

    pub(super) fn get(&self) -> Result<Rc<dyn Scripting>> {
        self.0.get().and_then(Weak::upgrade).ok_or_else(|| Error::new("Selkie has been closed"))
    }
}
