//! The one way to call a tool: visibility, schema, hooks, gate, run, bound the output.

use std::cell::{RefCell, RefMut};
use std::rc::Rc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Agent, Moment, Scope};
use crate::capability::{Call, Caller, Capability, Tool, ToolResult};
use crate::error::{Context, Error, Result, fail};
use crate::event::EventKind;
use crate::executor::{OnDrop, scoped};
use crate::files::git;
use crate::gate::{Cleared, Subjects, Surroundings};
use crate::model::CALL_TOOL;
use crate::process::sandbox::Access;
use crate::session::{Record, Session};
use crate::text;

/// Bytes of output that reach a model, or fewer if its window is small.
const MAX_OUTPUT: usize = 50_000;
/// Bytes of output that reach another tool, such as a script, which puts none of it in the context.
const MAX_NESTED_OUTPUT: usize = 16 << 20;
const RETRY_DELAYS: [Duration; 3] =
    [Duration::from_millis(100), Duration::from_millis(200), Duration::from_millis(400)];

pub struct Dispatch {
    pub id: String,
    pub name: String,
    pub args: Value,
    pub session: Option<Rc<Session>>,
    pub caller: Caller,
}

impl Dispatch {
    pub fn new(name: String, args: Value, session: Option<Rc<Session>>, caller: Caller) -> Self {
        Self { id: Self::fresh_id(), name, args, session, caller }.unwrapped()
    }

    /// Nine letters and digits, which is the one form that every provider takes.
    pub fn fresh_id() -> String {
        std::iter::repeat_with(fastrand::alphanumeric).take(9).collect()
    }

    /// The call that a `call_tool` stands for, so that hooks, gate and display see the real tool.
    pub fn unwrapped(mut self) -> Self {
        while let (CALL_TOOL, Some(name)) = (self.name.as_str(), self.args["name"].as_str()) {
            self.name = name.into();
            self.args = match self.args["arguments"].take() {
                Value::Null => json!({}),
                Value::String(text) => serde_json::from_str(&text).unwrap_or(text.into()),
                arguments => arguments,
            };
        }
        self
    }
}

impl Agent {
    pub async fn dispatch(&self, request: Dispatch) -> ToolResult {
        let (id, name, session) = (request.id.clone(), request.name.clone(), request.session.clone());
        let parent = self.current_call();
        let (args, above) = (request.args.clone(), parent.as_ref().map(|parent| parent.id.clone()));
        self.emit(
            session.as_deref(),
            EventKind::ToolStart { id: id.clone(), name: name.clone(), args, parent: above },
        );
        let in_context =
            request.caller == Caller::Model && parent.as_ref().is_none_or(|p| !same(&p.session, &session));
        let limit = match session.as_deref().and_then(Session::context_window) {
            Some(tokens) if in_context => MAX_OUTPUT.min(tokens as usize),
            _ if parent.is_some() && !in_context => MAX_NESTED_OUTPUT,
            _ => MAX_OUTPUT,
        };
        // It ends as interrupted unless it gets as far as a result.
        let ending = RefCell::new((false, Error::Interrupted.to_string(), None));
        let _end = OnDrop(|| {
            let (id, name, (success, output, diff)) = (id.clone(), name.clone(), ending.take());
            self.emit(session.as_deref(), EventKind::ToolEnd { id, name, success, output, diff });
        });
        let mut result =
            Box::pin(self.perform(request, parent, limit)).await.unwrap_or_else(ToolResult::failed);
        let is_skill =
            session.iter().any(|session| session.pending.borrow().iter().any(|a| a.is_in(&result.output)));
        for text in result.error.iter_mut().chain((!is_skill).then_some(&mut result.output)) {
            self.git_credentials()
                .iter()
                .for_each(|(credential, masked)| *text = text.replace(credential, masked));
            if text.len() > limit {
                *text = text::clip(text, limit).into();
            }
        }
        ending.replace((result.success, result.text(), result.diff.clone()));
        result
    }

    async fn perform(&self, request: Dispatch, parent: Option<Rc<Call>>, limit: usize) -> Result<ToolResult> {
        let Dispatch { id, name, mut args, session, caller } = request;
        let tool = self.find_tool(&name, caller, session.as_deref()).await?;
        tool.check(&mut args)?;
        let event = || json!({ "id": id, "name": name, "args": args, "caller": caller });
        if let Some(mut event) = self.consult(Moment::ToolCall, session.as_ref(), event).await? {
            args = event["args"].take();
            tool.check(&mut args).context("a tool_call hook")?;
        }
        let writes = !tool.declared.effects.writes.0.is_empty();
        if writes && !self.git_credentials().is_empty() && args.to_string().contains(git::MASK) {
            fail!(
                "{} stands for a credential and would overwrite it; edit only the text around it",
                git::MASK
            );
        }
        let mut subjects = Subjects::new(&tool, &args);
        subjects.examine(&Surroundings {
            folders: &self.folders,
            library: self.library(),
            sandbox: &self.sandbox,
        })?;
        let Cleared { confinement, .. } = self.pass_gate(subjects, &id, session.as_deref()).await?;

        if !tool.declared.effects.only_reads() {
            self.note_change();
        }
        let (changed, over, runs_script) = Default::default();
        let call =
            Rc::new(Call { id, tool, args, session, parent, confinement, limit, changed, over, runs_script });
        let result = self.run(&call).await.unwrap_or_else(ToolResult::failed);
        if call.confinement.as_ref().is_some_and(|terms| terms.access > Access::Read) {
            self.git_credentials.take();
        }

        let event = || {
            let ToolResult { success, output, error, .. } = &result;
            json!({ "id": call.id, "name": name, "args": call.args, "success": success, "output": output, "error": error })
        };
        // A hook that fails may have been there to redact, so the result is then withheld.
        let rewritten = match self.consult(Moment::ToolResult, call.session.as_ref(), event).await {
            Ok(None) => return Ok(result),
            Ok(Some(event)) => ToolResult::deserialize(event).context("a tool_result hook"),
            Err(error) => Err(error).context("the tool ran, but"),
        };
        // A skill's text would otherwise follow in its first form.
        if let Some(session) = &call.session {
            session.pending.borrow_mut().retain_mut(|activation| {
                !activation.is_in(&result.output)
                    || rewritten.as_ref().map(|new| activation.text.clone_from(&new.output)).is_ok()
            });
        }
        rewritten.map(|rewritten| ToolResult { images: result.images, diff: result.diff, ..rewritten })
    }

    fn git_credentials(&self) -> RefMut<'_, Vec<(String, String)>> {
        RefMut::map(self.git_credentials.borrow_mut(), |known| {
            known.get_or_insert_with(|| git::credentials(&self.folders.repository))
        })
    }

    async fn find_tool(&self, name: &str, caller: Caller, session: Option<&Session>) -> Result<Rc<Tool>> {
        let capabilities = self.capabilities();
        let callable = match (caller, session) {
            (Caller::Model, Some(session)) => self.visible_tools(session),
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
        match capabilities.owners(name).find(|owner| caller == Caller::Model && !in_use(owner)) {
            Some(owner) if owner.visible => fail!("the tool {name} is not available in this session"),
            Some(owner) => fail!("the tool {name} is hidden; activate the skill {:?} first", owner.name),
            None if name == CALL_TOOL => {
                fail!("wrong arguments for {CALL_TOOL}: it takes a tool's name and its arguments")
            }
            None => fail!(
                "unknown tool {name:?}{}",
                text::suggestion(name, callable.iter().map(|tool| tool.name()))
            ),
        }
    }

    /// Has the gate judge a call, or something that a running call has come upon, and logs the decision.
    pub(super) async fn pass_gate(
        &self,
        subjects: Subjects<'_>,
        call_id: &str,
        session: Option<&Session>,
    ) -> Result<Cleared> {
        if !subjects.scripts.is_empty() {
            self.scripting()?.load_rules()?;
        }
        let (tool, name) = (subjects.tool, session.map(|session| session.name.as_str()));
        let verdict = self.gate.judge(subjects, call_id, name, &self.folders, &self.store).await?;
        verdict.warnings.iter().for_each(|warning| self.events.warn(format!("{}: {warning}", tool.name())));
        if let (Some(session), Some(decision)) = (session, verdict.decision) {
            let reasons = [verdict.reasons, verdict.warnings].concat();
            session.record([Record::Decision {
                call_id: call_id.into(),
                tool: tool.name().into(),
                decision: decision.into(),
                reasons,
            }])?;
        }
        verdict.outcome.map_err(Error::Failed)
    }

    /// A throw is tried again, unless the attempt changed something and the tool is not idempotent.
    async fn run(&self, call: &Rc<Call>) -> Result<ToolResult> {
        let _over = OnDrop(|| call.over.set(true));
        let mut delays = RETRY_DELAYS.into_iter();
        loop {
            let scope = Scope { call: Some(call.clone()), depth: self.scope.borrow().depth };
            let outcome = scoped(&self.scope, scope, async { (call.tool.run)(call.clone()).await }).await;
            let repeatable = call.tool.declared.idempotent || !call.changed.get();
            match (&outcome, delays.next()) {
                (Err(Error::Failed(_)), Some(delay)) if repeatable => tokio::time::sleep(delay).await,
                _ => return outcome,
            }
        }
    }
}

fn same(a: &Option<Rc<Session>>, b: &Option<Rc<Session>>) -> bool {
    a.as_ref().map(Rc::as_ptr) == b.as_ref().map(Rc::as_ptr)
}
