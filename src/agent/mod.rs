//! The agent: the loop, the dispatcher, and the parts that they share. It knows no Lua and no front end.
//!
//! Each part owns its state and holds only the parts that it uses. [`Agent`] puts them together.

mod activations;
mod ask;
mod calls;
mod compaction;
mod context;
mod dispatcher;
mod fallback;
mod hooks;
mod lookup;
mod models;
mod prefix;
mod registry;
mod repeats;
pub mod reuse;
mod rewinds;
mod scripting;
mod sessions;
mod step;
mod summary;
mod turn;
mod window;

use std::rc::Rc;

use crate::gate::{Approval, Gate};
use crate::session::Mode;
use crate::system::System;
use activations::Activations;
pub use activations::check_caller;
pub use ask::{Ask, Reply};
use calls::Calls;
use compaction::Compactor;
use context::Context;
pub use context::ContextProvider;
use dispatcher::Dispatcher;
pub use dispatcher::{Dispatch, unwrap_call};
use fallback::Fallbacks;
use hooks::Hooks;
pub use hooks::{Hook, Moment};
use models::Models;
pub use registry::Registry;
use rewinds::Rewinds;
pub use rewinds::{ListedTurn, Parts};
pub use scripting::Scripting;
use scripting::ScriptingLink;
pub use sessions::SessionOptions;
use sessions::Sessions;
use step::Steps;
use summary::Summariser;
use turn::Turns;

pub struct Agent {
    pub scripting: ScriptingLink,
    pub hooks: Rc<Hooks>,
    pub gate: Rc<Gate>,
    pub registry: Rc<Registry>,
    pub dispatcher: Rc<Dispatcher>,
    pub activations: Rc<Activations>,
    pub context: Rc<Context>,
    pub models: Rc<Models>,
    pub compactor: Rc<Compactor>,
    pub sessions: Rc<Sessions>,
    pub rewinds: Rewinds,
    pub turns: Turns,
}

impl Agent {
    pub fn new(
        system: &System,
        named_model: Option<String>,
        named_mode: Option<Mode>,
        approval: Approval,
    ) -> Self {
        let scripting = ScriptingLink::default();
        let hooks = Rc::new(Hooks::new(system));
        let gate = Rc::new(Gate::new(system, approval, named_mode));
        let registry = Rc::new(Registry::new(system, &scripting));
        let dispatcher = Rc::new(Dispatcher::new(system, &scripting, &registry, &hooks, &gate));
        let activations = Rc::new(Activations::new(system, &scripting, &registry, &hooks));
        let context = Rc::new(Context::new(system, &registry));
        let models = Rc::new(Models::new(system, &scripting, named_model));
        let sessions = Rc::new(Sessions::new(system, &registry, &hooks, &activations, &gate.mode));
        let compactor = Rc::new(Compactor {
            summariser: Summariser { models: models.clone(), scripting: scripting.clone() },
            models: models.clone(),
            registry: registry.clone(),
            hooks: hooks.clone(),
            events: system.events.clone(),
        });
        let steps = Steps {
            models: models.clone(),
            registry: registry.clone(),
            activations: activations.clone(),
            compactor: compactor.clone(),
            fallbacks: Fallbacks { models: models.clone(), events: system.events.clone() },
            hooks: hooks.clone(),
            events: system.events.clone(),
        };
        let calls = Calls {
            dispatcher: dispatcher.clone(),
            registry: registry.clone(),
            activations: activations.clone(),
            executor: system.executor.clone(),
        };
        let rewinds = Rewinds {
            snapshots: system.snapshots.clone(),
            sessions: sessions.clone(),
            activations: activations.clone(),
        };
        let turns = Turns {
            snapshots: system.snapshots.clone(),
            scripting: scripting.clone(),
            steps,
            calls,
            sessions: sessions.clone(),
            context: context.clone(),
            activations: activations.clone(),
            hooks: hooks.clone(),
            events: system.events.clone(),
            executor: system.executor.clone(),
        };
        Self {
            scripting,
            hooks,
            gate,
            registry,
            dispatcher,
            activations,
            context,
            models,
            compactor,
            sessions,
            rewinds,
            turns,
        }
    }
}
