//! The one way to call a tool: visibility, schema, hooks, gate, run, bound the output.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::hooks::{Hooks, Moment};
use super::registry::Registry;
use super::scripting::ScriptingLink;
use crate::capability::{Call, CallOrigin, Caller, Capability, Reader, Tool, ToolResult};
use crate::error::{Context, Error, Refusal, Result, fail};
use crate::event::{EventKind, Events, MAX_TEXT};
use crate::executor::{Executor, OnDrop};
use crate::files::git;
use crate::files::mask::{MASK, Mask};
use crate::folders::Folders;
use crate::gate::Gate;
use crate::model::{CALL_TOOL, fresh_call_id};
use crate::process::sandbox::Access;
use crate::session::{Mode, Session};
use crate::system::System;
use crate::text;

pub struct Dispatcher {
    /// All that the model's calls outside a session can reach, where that is not the usual tools.
    pub offered: OnceCell<Vec<Rc<Tool>>>,
    /// Read again in each turn and after each command that could change them.
    credentials: RefCell<Option<Rc<Mask>>>,
    /// Set once the gate has the built-in rules, which only a command needs.
    command_rules: tokio::sync::OnceCell<()>,
    scripting: ScriptingLink,
    registry: Rc<Registry>,
    hooks: Rc<Hooks>,
    gate: Rc<Gate>,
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
            offered: OnceCell::new(),
            credentials: RefCell::default(),
            command_rules: tokio::sync::OnceCell::new(),
            scripting: scripting.clone(),
            registry: registry.clone(),
            hooks: hooks.clone(),
            gate: gate.clone(),
            folders: system.folders.clone(),
            events: system.events.clone(),
            executor: system.executor.clone(),
        }
    }

    pub async fn dispatch(&self, request: Dispatch) -> Outcome {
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
        let interrupted = OnDrop(|| end(&ToolResult::default(), &Error::Interrupted.to_string()));
        let performed = Box::pin(self.perform(request)).await;
        std::mem::forget(interrupted);

        let outcome = performed
            .unwrap_or_else(|error| Outcome { result: self.finish(error.into(), &origin, 0), skill: None });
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
            let result = self.rewrite(&call, result).await?;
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
        let tool = self.find_tool(&name, &origin).await?;
        tool.check(&mut args)?;
        self.load_mode(origin.session.as_deref()).await?;
        let effects = &tool.declared.effects;
        let event = || json!({ "id": origin.id, "name": name, "args": args, "caller": origin.caller, "effects": effects.of_call(&args) });
        if let Some(mut event) = self.hooks.consult(Moment::ToolCall, origin.session.as_ref(), event).await? {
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
            .clear(tool, args, &self.registry.library(), origin.asker(), owner.map(|owner| &**owner))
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
            json!({ "id": id, "name": name, "args": args, "success": success, "output": output, "error": error })
        };
        let event = self.hooks.consult(Moment::ToolResult, call.origin.session.as_ref(), event).await;
        let Some(event) = event.context("the tool ran, but")? else { return Ok(result) };
        let rewritten = ToolResult::deserialize(event).context("a tool_result hook")?;
        Ok(ToolResult { images: result.images, diff: result.diff, ..rewritten })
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
        self.gate.rules.borrow_mut().extend(rules);
        Ok(())
    }

    async fn find_tool(&self, name: &str, origin: &CallOrigin) -> Result<Rc<Tool>> {
        let capabilities = self.registry.capabilities();
        let callable = match (origin.caller, &origin.session) {
            (Caller::Model, Some(session)) => self.registry.visible_tools(session),
            (Caller::Model, None) => self.offered.get().cloned().unwrap_or_else(|| {
                capabilities.known().filter(|tool| capabilities.0[&tool.capability].visible).collect()
            }),
            (Caller::Script, _) => match capabilities.find(name).await? {
                Some(tool) => return Ok(tool),
                None => capabilities.known().collect(),
            },
        };
        if let Some(tool) = callable.iter().find(|tool| tool.name() == name) {
            return Ok(tool.clone());
        }
        // A server that is in use has listed all its tools, so a name with its prefix is just unknown.
        let in_use =
            |owner: &Capability| owner.is_listed() && callable.iter().any(|t| t.capability == owner.name);
        let reason = match capabilities
            .owners(name)
            .find(|owner| origin.caller == Caller::Model && !in_use(owner))
        {
            Some(owner) if owner.visible => format!("the tool {name} is not available in this session"),
            Some(owner) => format!("the tool {name} is hidden; activate the skill {:?} first", owner.name),
            None if name == CALL_TOOL => {
                let reason =
                    format!("wrong arguments for {CALL_TOOL}: it takes a tool's name and its arguments");
                return Err(Refusal::WrongArguments.because(reason));
            }
            None => format!(
                "unknown tool {name:?}{}",
                text::suggestion(name, callable.iter().map(|tool| tool.name()))
            ),
        };
        Err(Refusal::UnknownTool.because(reason))
    }
}

/// The skill that the call activated, if it returned that skill's text and nothing else.
fn returned_skill(call: &Call, result: &ToolResult) -> Option<String> {
    let skill = call.activated.take()?;
    let mut untold = call.origin.session.as_ref()?.untold.borrow_mut();
    if untold.activation_mut(&skill)?.text == result.output { Some(skill) } else { None }
}
