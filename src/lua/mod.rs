//! The Lua host: the `selkie` module, plugins, and the user's init.lua.

mod api;
mod args;
mod bind;
pub mod check;
mod checkpoint;
mod configuration;
pub mod confined;
mod host;
pub mod json;
mod loading;
mod meaning;
mod objects;
mod packages;
mod plugins;
mod providers;
mod results;
mod shared;
mod user;
mod vm;

use std::rc::Rc;

use mlua::{Lua, Table};

use crate::agent::Agent;
use crate::error::Result;
use crate::process::confined::Start;
use crate::skill::Scan;
use crate::system::System;
pub use host::Host;
pub use loading::{read_source, search_in};
pub use objects::handle;
pub use user::{Keys, Prompt, Prompter};
pub use vm::Running;
#[cfg(feature = "cli")]
pub use {args::Args, bind::Module};

/// Installs the `selkie` module, reads the skills and registers the built-in context providers.
pub fn install(
    lua: &Lua,
    system: System,
    agent: Agent,
    confined_start: Start,
    running: Running,
) -> Result<(Rc<Host>, Table)> {
    let host = Host::new(lua, system, agent, confined_start, running)?;
    let module = api::build(&host, lua)?;
    loading::add_searcher(lua, &host.system.folders, &module)?;
    host.agent.registry.take_in(Scan::new(&host.system.folders, true));
    lua.globals().get::<mlua::Function>("require")?.call::<()>("selkie.context")?;
    Ok((host, module))
}
