//! Finds the tool that a call means, among those that its caller may use.

use std::cell::OnceCell;
use std::rc::Rc;

use super::dispatcher::Dispatch;
use super::registry::Registry;
use super::scripting::ScriptingLink;
use crate::capability::{CallOrigin, Caller, Capability, Tool};
use crate::error::{Refusal, Result};
use crate::model::CALL_TOOL;
use crate::text;

pub struct Lookup {
    /// All that the model's calls outside a session can reach, where that is not the usual tools.
    pub offered: OnceCell<Vec<Rc<Tool>>>,
    registry: Rc<Registry>,
    scripting: ScriptingLink,
}

impl Lookup {
    pub(super) fn new(registry: &Rc<Registry>, scripting: &ScriptingLink) -> Self {
        Self { offered: OnceCell::new(), registry: registry.clone(), scripting: scripting.clone() }
    }

    /// Rewrites a model's call that uses the names or forms of another agent. A script's call must be exact.
    pub(super) async fn translate(&self, request: &mut Dispatch) -> Result<()> {
        if request.origin.caller != Caller::Model {
            return Ok(());
        }
        let callable = self.callable_by_model(&request.origin);
        let named = callable.iter().find(|tool| tool.name() == request.name);
        let is_hidden = || self.registry.capabilities().owners(&request.name).next().is_some();
        if !request.args.is_object() || named.map_or_else(is_hidden, |tool| tool.takes(&request.args)) {
            return Ok(());
        }
        let specs = callable.iter().map(|tool| tool.declared.spec.clone()).collect();
        match self.scripting.get()?.translate_call(request.name.clone(), request.args.clone(), specs).await {
            Ok(call) => (request.name, request.args) = call,
            Err(error) => {
                let reason = format!("wrong arguments for {}: {error}", request.name);
                return Err(Refusal::WrongArguments.because(reason));
            }
        }
        Ok(())
    }

    pub(super) async fn find(&self, name: &str, origin: &CallOrigin) -> Result<Rc<Tool>> {
        let capabilities = self.registry.capabilities();
        let callable = match origin.caller {
            Caller::Model => self.callable_by_model(origin),
            Caller::Script => match capabilities.find(name).await? {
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
            None => unknown(name, &callable, origin.caller),
        };
        Err(Refusal::UnknownTool.because(reason))
    }

    pub(super) fn callable_by_model(&self, origin: &CallOrigin) -> Vec<Rc<Tool>> {
        if let Some(session) = &origin.session {
            return self.registry.visible_tools(session);
        }
        let capabilities = self.registry.capabilities();
        self.offered.get().cloned().unwrap_or_else(|| {
            capabilities.known().filter(|tool| capabilities.0[&tool.capability].visible).collect()
        })
    }
}

fn unknown(name: &str, callable: &[Rc<Tool>], caller: Caller) -> String {
    let names: Vec<_> = callable.iter().map(|tool| tool.name()).collect();
    let mut help = text::suggestion(name, names.iter().copied());
    if help.is_empty() && caller == Caller::Model && !names.is_empty() {
        help = format!("; the tools are {}", text::clip(&names.join(", "), 1000));
    }
    format!("unknown tool {name:?}{help}")
}
