//! The one way to call a tool: visibility, schema, hooks, gate, run, bound the output.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::hooks::{Hooks, Moment};
use super::lookup::Lookup;
use super::registry::Registry;
use super::scripting::ScriptingLink;
use crate::capability::{Call, CallOrigin, Caller, Reader, ToolResult};
use crate::error::{Context, Error, Refusal, Result, fail};
use crate::event::{EventKind, Events, MAX_TEXT};
use crate::executor::{Executor, OnDrop};
use crate::files::git;
use crate::files::mask::{MASK, Mask};
use crate::folders::Folders;
use crate::gate::{Action, Gate, Rule};
use crate::model::{CALL_TOOL, fresh_call_id};
use crate::process::sandbox::{Access, Sandbox};
use crate::session::{Mode, Session};
use crate::system::System;
use crate::text;

pub struct Dispatcher {
    pub lookup: Lookup,
    /// Read again in each turn and after each command that could change them.
    credentials: RefCell<Option<Rc<Mask>>>,
    /// Set once the gate has the built-in rules, which only a command needs.
    command_rules: tokio::sync::OnceCell<()>,
    scripting: ScriptingLink,
    registry: Rc<Registry>,
    hooks: Rc<Hooks>,
    gate: Rc<Gate>,
    sandbox: Rc<Sandbox>,
    folders: Arc<Folders>,
    events: Rc<Events>,
    executor: Rc<Executor>,
}

/// A call that is asked for.
pub struct Dispatch {
    pub name: String,
    pub args: Value,
    pub origin: CallOrigin,
}

pub struct Outcome {
    pub result: ToolResult,
    /// The skill that the call activated, if the result is that skill's text.
    pub skill: Option<String>,
}

impl Dispatch {
    /// A call whose output goes to a program.
    pub fn new(name: String, args: Value, session: Option<Rc<Session>>, caller: Caller) -> Self {
        let (name, args) = unwrap_call(name, args);
        Self {
            name,
            args,
            origin: CallOrigin { id: fresh_call_id(), session, caller, reader: Reader::Program },
        }
    }
}

/// The call that a `call_tool` stands for, so that hooks, gate and display see the real tool.
pub fn unwrap_call(mut name: String, mut args: Value) -> (String, Value) {
    while name == CALL_TOOL
        && let Some(inner) = args["name"].as_str()
    {
        name = inner.into();
        args = match args["arguments"].take() {
            Value::Null => json!({}),
            Value::String(text) => serde_json::from_str(&text).unwrap_or(text.into()),
            arguments => arguments,
        };
    }
    (name, args)
}

impl Dispatcher {
    pub(super) fn new(
        system: &System,
        scripting: &ScriptingLink,
        registry: &Rc<Registry>,
        hooks: &Rc<Hooks>,
        gate: &Rc<Gate>,
    ) -> Self {
        Self {
            lookup: Lookup::new(registry, scripting),
            credentials: RefCell::default(),
            command_rules: tokio::sync::OnceCell::new(),
            scripting: scripting.clone(),
            registry: registry.clone(),
            hooks: hooks.clone(),
            gate: gate.clone(),
            sandbox: system.sandbox.clone(),
            folders: system.folders.clone(),
            events: system.events.clone(),
            executor: system.executor.clone(),
        }
    }

    pub async fn dispatch(&self, mut request: Dispatch) -> Outcome {
        // This comes first, so that the display, the hooks and the gate all see the call that will run.
        let translated = Box::pin(self.lookup.translate(&mut request)).await;
        let (origin, name) = (request.origin.clone(), request.name.clone());
        let session = origin.session_name();
        self.events.handlers.room(session).await;
        let parent = Call::current(&self.executor).map(|parent| parent.origin.id.clone());
        let (id, args) = (origin.id.clone(), request.args.clone());
        self.events.emit(session, EventKind::ToolStart { id, name: name.clone(), args, parent });

        let end = |result: &ToolResult, output: &str| {
            let (id, name, diff) = (origin.id.clone(), name.clone(), result.diff.clone());
            let output = text::clip(output, MAX_TEXT).into();
            self.events.emit(session, EventKind::ToolEnd { id, name, success: result.success, output, diff });
        };
        let asks_for_full = request.args["access"] == "full";
        let interrupted = OnDrop(|| end(&ToolResult::default(), &Error::Interrupted.to_string()));
        let performed = match translated {
            Ok(()) => Box::pin(self.perform(request)).await,
            Err(error) => Err(error),
        };
        std::mem::forget(interrupted);

        let outcome = performed.unwrap_or_else(|error| Outcome {
            result: self.failure(error, &origin, asks_for_full),
            skill: None,
        });
        match &outcome.result {
            result if result.success => end(result, &result.output),
            result => end(result, &result.text()),
        }
        outcome
    }

    /// Starts in the background on what the session's commands will need, if it can run any.
    pub(super) fn prepare(&self, session: &Session) {
        if self.registry.visible_tools(session).iter().any(|tool| tool.declared.effects.access.is_some()) {
            self.gate.prepare(Some(session), &self.registry.library());
        }
    }

    pub(super) fn forget_credentials(&self) {
        self.credentials.take();
    }

    async fn perform(&self, request: Dispatch) -> Result<Outcome> {
        let call = self.admit(request).await?;
        if !call.tool().declared.effects.only_reads() {
            Call::note_change(&self.executor);
        }
        let result = call.run(&self.executor).await.unwrap_or_else(ToolResult::from);
        if call.cleared.terms().is_some_and(|terms| terms.confinement.access == Access::Full) {
            self.forget_credentials();
        }

        let (Some(session), Some(skill)) = (&call.origin.session, returned_skill(&call, &result)) else {
            let mut result = self.rewrite(&call, result).await?;
            if result.output.len() > call.origin.reader.limit() {
                Box::pin(self.keep_for_paging(&call, &mut result.output)).await;
            }
            return Ok(Outcome { result: self.finish(result, &call.origin, 0), skill: None });
        };
        // The skill's text reaches the model only as the hooks leave it, and in full.
        let length = result.output.len();
        let rewritten = self.rewrite(&call, result).await;
        let mut untold = session.untold.borrow_mut();
        let result = match rewritten {
            Ok(result) => self.finish(result, &call.origin, length),
            Err(error) => {
                untold.take_activation(&skill);
                return Err(error);
            }
        };
        if let Some(activation) = untold.activation_mut(&skill) {
            activation.text.clone_from(&result.output);
        }
        Ok(Outcome { result, skill: Some(skill) })
    }

    /// All that comes before a tool runs.
    async fn admit(&self, Dispatch { name, mut args, origin }: Dispatch) -> Result<Rc<Call>> {
        let tool = self.lookup.find(&name, &origin).await?;
        tool.check(&mut args)?;
        self.load_mode(origin.session.as_deref()).await?;
        let effects = &tool.declared.effects;
        let event = || json!({ "id": origin.id, "name": name, "args": args, "caller": origin.caller, "effects": effects.of_call(&args) });
        let mut verdict = None;
        if let Some(mut event) = self.hooks.consult(Moment::ToolCall, origin.session.as_ref(), event).await? {
            verdict = hooks_verdict(&event);
            args = event["args"].take();
            tool.check(&mut args).context("a tool_call hook")?;
        }
        if !effects.writes.0.is_empty() && !self.credentials().is_empty() && args.to_string().contains(MASK) {
            fail!("{} stands for a credential and would overwrite it; edit only the text around it", MASK);
        }
        if !effects.commands.0.is_empty() {
            self.command_rules.get_or_try_init(|| self.load_command_rules()).await?;
        }
        let parent = Call::current(&self.executor);
        // A call from outside any turn is undone as a turn of its own.
        if let Some(session) =
            origin.session.as_ref().filter(|session| parent.is_none() && session.turn().is_none())
        {
            session.journal.begin_turn();
        }
        let owner = parent.as_ref().and_then(|parent| parent.outermost_session()).or(origin.session.as_ref());
        let cleared = self
            .gate
            .clear(tool, args, &self.registry.library(), origin.asker(), owner.map(|owner| &**owner), verdict)
            .await?;
        Ok(Call::new(cleared, origin, parent))
    }

    pub(super) async fn load_mode(&self, session: Option<&Session>) -> Result<()> {
        if self.gate.mode_of(session) == Mode::Plan {
            self.scripting.get()?.load_plan_mode().await
        } else {
            Ok(())
        }
    }

    /// A hook that fails may have been there to redact, so the result is then withheld.
    async fn rewrite(&self, call: &Call, result: ToolResult) -> Result<ToolResult> {
        let event = || {
            let ToolResult { success, output, error, .. } = &result;
            let (id, name, args) = (&call.origin.id, call.tool().name(), call.cleared.args());
            let (caller, effects) = (call.origin.caller, call.tool().declared.effects.of_call(args));
            json!({ "id": id, "name": name, "args": args, "caller": caller, "effects": effects, "success": success, "output": output, "error": error })
        };
        let event = self.hooks.consult(Moment::ToolResult, call.origin.session.as_ref(), event).await;
        let Some(event) = event.context("the tool ran, but")? else { return Ok(result) };
        let rewritten = ToolResult::deserialize(event).context("a tool_result hook")?;
        Ok(ToolResult { images: result.images, diff: result.diff, ..rewritten })
    }

    /// A model that cannot get an approval has often asked for more than its task needs.
    fn failure(&self, error: Error, origin: &CallOrigin, asks_for_full: bool) -> ToolResult {
        let mut result = ToolResult::from(error);
        if let (Some(reason), Some(Refusal::Unattended), Caller::Model) =
            (&mut result.error, result.refusal, origin.caller)
        {
            *reason += if asks_for_full {
                ". Call again with no access argument to run it in the sandbox"
            } else {
                ". Do the task in the workspace and the sandbox if you can, and otherwise say what you need"
            };
        }
        self.finish(result, origin, 0)
    }

    /// Puts a long output in a file that the model can read, and leaves an excerpt that names the file.
    async fn keep_for_paging(&self, call: &Call, output: &mut String) {
        let can_page =
            self.lookup.callable_by_model(&call.origin).iter().any(|tool| tool.name() == "read_file");
        let (Reader::Model { .. }, Some(session), true) =
            (call.origin.reader, call.outermost_session(), can_page)
        else {
            return;
        };
        self.credentials().apply(output);
        match self.sandbox.keep_output(session.name.clone(), output.clone()).await {
            Ok(path) => {
                let (excerpt, lines) =
                    (text::clip(output, call.origin.reader.limit() / 2), output.lines().count());
                *output = format!(
                    "{excerpt}\n[The output is too long to show. Its {lines} lines are in {}. Use grep on it, or read_file with offset.]",
                    path.display()
                );
            }
            Err(error) => self.events.warn_once(format!("a tool's long output could not be kept: {error}")),
        }
    }

    /// Masks credentials, and holds the output to the reader's limit and `extra` bytes.
    fn finish(&self, mut result: ToolResult, origin: &CallOrigin, extra: usize) -> ToolResult {
        let (limit, credentials) = (origin.reader.limit() + extra, self.credentials());
        if origin.reader == Reader::Program && result.output.len() > limit {
            let reason = format!("the tool ran, but its output {}", crate::files::too_large(limit as u64));
            return Refusal::TooLong.because(reason).into();
        }
        let finish = |text: &mut String| {
            credentials.apply(text);
            if text.len() > limit {
                *text = text::clip(text, limit).into();
            }
        };
        finish(&mut result.output);
        if let Some(error) = &mut result.error {
            finish(error);
        }
        result
    }

    fn credentials(&self) -> Rc<Mask> {
        self.credentials.borrow_mut().get_or_insert_with(|| git::credentials(&self.folders).into()).clone()
    }

    async fn load_command_rules(&self) -> Result<()> {
        let rules = self.scripting.get()?.command_rules().await?;
        self.gate.rules.borrow_mut().extend(rules.into_iter().map(Rc::new));
        Ok(())
    }
}

/// The skill that the call activated, if it returned that skill's text and nothing else.
fn returned_skill(call: &Call, result: &ToolResult) -> Option<String> {
    let skill = call.activated.take()?;
    let mut untold = call.origin.session.as_ref()?.untold.borrow_mut();
    if untold.activation_mut(&skill)?.text == result.output { Some(skill) } else { None }
}

/// The rule that `tool_call` hooks have made for one call. As among rules, asking wins over allowing.
fn hooks_verdict(event: &Value) -> Option<Rule> {
    match (&event["ask"], &event["allow"]) {
        (Value::String(reason), _) => Some(Rule::unconditional(Action::Ask, Some(reason.clone()))),
        (Value::Bool(true), _) => Some(Rule::unconditional(Action::Ask, Some("a hook says so".into()))),
        (_, Value::Bool(true)) => Some(Rule::unconditional(Action::Allow, None)),
        _ => None,
    }
}
