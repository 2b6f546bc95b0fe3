//! A tool, and a call of it. A tool runs only through a [`Call`], and a call is made only from what the gate cleared.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use serde::Serialize;
use serde_json::Value;

use super::result::ToolResult;
use crate::declaration::Declaration;
use crate::error::{Context, Error, Refusal, Result};
use crate::executor::{Executor, OnDrop, Scope};
use crate::gate::{Asker, Cleared, Guarded};
use crate::schema::Schema;
use crate::session::Session;

/// The most bytes of output that reach a model.
const MAX_FOR_MODEL: usize = 50_000;
/// The most bytes of output that a program can get.
const MAX_FOR_PROGRAM: usize = 64 << 20;
const RETRY_DELAYS: [Duration; 3] =
    [Duration::from_millis(100), Duration::from_millis(200), Duration::from_millis(400)];

/// Runs a call. An error is a throw, which may be retried; a failed result is an answer.
pub type Handler = Rc<dyn Fn(Rc<Call>) -> LocalBoxFuture<'static, Result<ToolResult>>>;
/// Says what a call would do, for the user who is asked about it.
pub type Preview = Rc<dyn Fn(Value) -> LocalBoxFuture<'static, Result<Option<String>>>>;

pub struct Tool {
    pub declared: Declaration,
    pub capability: String,
    handler: Handler,
    preview: Option<Preview>,
    schema: OnceCell<Result<Schema>>,
}

/// Who started a call. Only the model is held to what is visible.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Caller {
    Model,
    Script,
}

/// Who gets a call's output.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reader {
    /// It has `room` for so many bytes, and can make sense of a page or an excerpt.
    Model { room: usize },
    /// It would take a part for the whole, so it gets all of the output or an error.
    Program,
}

/// Where a call comes from, and where its output goes.
#[derive(Clone)]
pub struct CallOrigin {
    pub id: String,
    pub session: Option<Rc<Session>>,
    pub caller: Caller,
    pub reader: Reader,
}

/// A call that the gate has let through.
pub struct Call {
    pub cleared: Cleared<Tool>,
    pub origin: CallOrigin,
    pub parent: Option<Rc<Call>>,
    /// The skill that it has activated in its own session, if any.
    pub activated: RefCell<Option<String>>,
    /// Whether it has started the model's Lua.
    pub runs_script: Cell<bool>,
    /// Whether this attempt has changed anything, which rules out another.
    has_changed: Cell<bool>,
    is_over: Cell<bool>,
}

/// In scope while a tool runs.
struct CurrentCall(Option<Rc<Call>>);

impl Tool {
    pub fn new(declared: Declaration, capability: &str, handler: Handler, preview: Option<Preview>) -> Self {
        Self { declared, capability: capability.into(), handler, preview, schema: OnceCell::new() }
    }

    pub fn name(&self) -> &str {
        &self.declared.spec.name
    }

    /// Whether `args` are right as they stand, and hold nothing that the tool does not declare.
    pub fn takes(&self, args: &Value) -> bool {
        let properties = &self.declared.spec.parameters["properties"];
        let mut names = args.as_object().into_iter().flat_map(|fields| fields.keys());
        names.all(|name| properties.get(name).is_some())
            && self.schema().is_ok_and(|schema| schema.check(args).is_ok())
    }

    fn schema(&self) -> Result<&Schema> {
        let compile = || match Schema::new(&self.declared.spec.parameters) {
            Err(_) if self.declared.lenient => Schema::new(&serde_json::json!({ "type": "object" })),
            compiled => compiled.context(format!("the parameters of {}", self.name())),
        };
        self.schema.get_or_init(compile).as_ref().map_err(Clone::clone)
    }

    /// Checks `args`, with two allowances: models send null for an optional argument that they mean to leave
    /// out, and Lua's `{}` is also its empty list.
    pub fn check(&self, args: &mut Value) -> Result<()> {
        let (name, parameters, schema) = (self.name(), &self.declared.spec.parameters, self.schema()?);
        if schema.check(args).is_ok() {
            return Ok(());
        }
        if let Value::Object(fields) = args {
            fields.retain(|_, value| !value.is_null());
            for (name, value) in fields {
                let is_empty_table = value.as_object().is_some_and(|table| table.is_empty());
                if is_empty_table && parameters["properties"][name]["type"] == "array" {
                    *value = Value::Array(Vec::new());
                }
            }
        }
        schema
            .check(args)
            .map_err(|why| Refusal::WrongArguments.because(format!("wrong arguments for {name}: {why}")))
    }
}

impl Guarded for Tool {
    fn declared(&self) -> &Declaration {
        &self.declared
    }

    fn capability(&self) -> &str {
        &self.capability
    }

    fn preview(&self, args: &Value) -> LocalBoxFuture<'static, Option<String>> {
        let preview = self.preview.as_ref().map(|preview| preview(args.clone()));
        Box::pin(async { preview?.await.ok()? })
    }
}

impl Reader {
    /// A model whose context Selkie knows nothing of.
    pub const ANY_MODEL: Self = Self::Model { room: usize::MAX };

    /// The most bytes of output that reach it.
    pub fn limit(self) -> usize {
        match self {
            Self::Model { room } => room.min(MAX_FOR_MODEL),
            Self::Program => MAX_FOR_PROGRAM,
        }
    }
}

impl CallOrigin {
    pub fn session_name(&self) -> Option<&str> {
        self.session.as_ref().map(|session| session.name.as_str())
    }

    pub fn asker(&self) -> Asker<'_> {
        Asker { call_id: &self.id, session: self.session.as_deref() }
    }
}

impl Call {
    pub fn new(cleared: Cleared<Tool>, origin: CallOrigin, parent: Option<Rc<Call>>) -> Rc<Self> {
        Rc::new(Self {
            cleared,
            origin,
            parent,
            activated: RefCell::default(),
            runs_script: Cell::new(false),
            has_changed: Cell::new(false),
            is_over: Cell::new(false),
        })
    }

    /// The call that the running code belongs to, if any.
    pub fn current(executor: &Executor) -> Option<Rc<Self>> {
        executor.scope().get::<CurrentCall>()?.0.clone()
    }

    /// `scope`, for code that belongs to no call even if one led to it.
    pub fn outside(scope: Scope) -> Scope {
        scope.with::<CurrentCall>(CurrentCall(None))
    }

    /// Tells the retry rule that the current call, if any, has changed something.
    pub fn note_change(executor: &Executor) {
        let mut call = Self::current(executor);
        while let Some(changing) = call {
            changing.has_changed.set(true);
            call = changing.parent.clone();
        }
    }

    pub fn tool(&self) -> &Tool {
        self.cleared.tool()
    }

    /// Whether nobody waits for it any more.
    pub fn is_cancelled(&self) -> bool {
        let turn = self.origin.session.as_ref().and_then(|session| session.turn());
        self.is_over.get() || turn.is_some_and(|turn| turn.cancel.is_cancelled())
    }

    /// The outermost session on the way to this call. For a sub-agent that is the one that started it.
    pub fn outermost_session(&self) -> Option<&Rc<Session>> {
        self.parent.as_ref().and_then(|parent| parent.outermost_session()).or(self.origin.session.as_ref())
    }

    /// A throw is tried again, unless the attempt changed something and the tool is not idempotent.
    pub async fn run(self: &Rc<Self>, executor: &Executor) -> Result<ToolResult> {
        let _over = OnDrop(|| self.is_over.set(true));
        let mut delays = RETRY_DELAYS.into_iter();
        loop {
            let scope = executor.scope().with::<CurrentCall>(CurrentCall(Some(self.clone())));
            let outcome = executor.in_scope(scope, async { (self.tool().handler)(self.clone()).await }).await;
            let is_repeatable = self.tool().declared.idempotent || !self.has_changed.get();
            match (&outcome, delays.next()) {
                (Err(Error::Failed(_)), Some(delay)) if is_repeatable => tokio::time::sleep(delay).await,
                _ => return outcome,
            }
        }
    }
}
