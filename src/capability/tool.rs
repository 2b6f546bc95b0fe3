//! A tool, a call of it, and its result.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Declaration;
use crate::error::{Context, Result};
use crate::model::Image;
use crate::process::sandbox::Confinement;
use crate::schema::Schema;
use crate::session::Session;

/// Runs a call. An error is a throw, which may be retried; a failed result is an answer.
pub type Handler = Rc<dyn Fn(Rc<Call>) -> LocalBoxFuture<'static, Result<ToolResult>>>;
/// Says what a call would do, for the user who is asked about it.
pub type Preview = Rc<dyn Fn(Value) -> LocalBoxFuture<'static, Result<Option<String>>>>;

pub struct Tool {
    pub declared: Declaration,
    pub capability: String,
    pub run: Handler,
    pub preview: Option<Preview>,
    schema: OnceCell<Result<Schema>>,
}

/// Who started a call. Only the model is held to what is visible.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Caller {
    Model,
    Script,
}

/// A call that the gate has let through.
pub struct Call {
    pub id: String,
    pub tool: Rc<Tool>,
    pub args: Value,
    pub session: Option<Rc<Session>>,
    pub parent: Option<Rc<Call>>,
    /// The terms on which its commands run.
    pub confinement: Option<Confinement>,
    /// The most bytes of output that reach the caller.
    pub limit: usize,
    /// Whether this attempt has changed anything, which rules out another.
    pub changed: Cell<bool>,
    /// Whether nobody waits for it any more.
    pub over: Cell<bool>,
    /// Whether it has started the model's Lua.
    pub runs_script: Cell<bool>,
}

/// What a tool returns.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ToolResult {
    /// Whether it did what was asked.
    pub success: bool,
    /// What it produced.
    pub output: String,
    /// Why it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Pictures for the model.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// A change to a file, for the user to see. The model does not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

impl Tool {
    pub fn new(declared: Declaration, capability: &str, run: Handler, preview: Option<Preview>) -> Self {
        Self { declared, capability: capability.into(), run, preview, schema: OnceCell::new() }
    }

    pub fn name(&self) -> &str {
        &self.declared.spec.name
    }

    /// Checks `args`, with two allowances: models send null for an optional argument that they mean to leave
    /// out, and Lua's `{}` is also its empty list.
    pub fn check(&self, args: &mut Value) -> Result<()> {
        let (name, parameters) = (self.name(), &self.declared.spec.parameters);
        let schema =
            self.schema.get_or_init(|| Schema::new(parameters).context(format!("the parameters of {name}")));
        let schema = schema.as_ref().map_err(Clone::clone)?;
        let checked = schema.check(args).or_else(|_| {
            let mend = |name: &String, value: &mut Value| {
                if parameters["properties"][name]["type"] == "array"
                    && value.as_object().is_some_and(|o| o.is_empty())
                {
                    *value = Value::Array(Vec::new());
                }
                !value.is_null()
            };
            args.as_object_mut().into_iter().for_each(|args| args.retain(mend));
            schema.check(args)
        });
        checked.context(format_args!("wrong arguments for {name}"))
    }
}

impl Call {
    pub fn note_change(&self) {
        self.changed.set(true);
        self.parent.iter().for_each(|parent| parent.note_change());
    }
}

impl ToolResult {
    /// A success.
    pub fn ok(output: impl Into<String>) -> Self {
        Self { success: true, output: output.into(), ..Self::default() }
    }

    /// A failure, with its reason.
    pub fn failed(error: impl ToString) -> Self {
        Self { error: Some(error.to_string()), ..Self::default() }
    }

    /// The output and the error together, as the model reads them.
    pub fn text(&self) -> String {
        match (self.success, self.output.as_str(), self.error.as_deref().unwrap_or("the tool failed")) {
            (true, output, _) => output.into(),
            (false, "", error) => format!("Error: {error}"),
            (false, output, error) => format!("{}\nError: {error}", output.trim_end()),
        }
    }
}
