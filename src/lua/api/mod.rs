//! The `selkie` module. Each file defines a part of it; lua/types describes them all.

pub mod call;
mod fs;
mod hooks;
mod http;
mod mcp;
mod process;
mod server;
pub mod session;
mod setup;
mod skills;
pub mod store;
mod tasks;
mod tools;
mod values;

use std::rc::Rc;

use mlua::{Lua, Table};

use super::Host;
use super::bind::Module;
use crate::error::Result;
pub use setup::{Keys, Prompt, Prompter, Settings};

pub fn build(host: &Rc<Host>, lua: &Lua) -> Result<Table> {
    let selkie = Module::root(host, lua)?;
    let parts = [
        setup::define,
        hooks::define,
        tools::define,
        call::define,
        session::define,
        skills::define,
        tasks::define,
        fs::define,
        process::define,
        http::define,
        mcp::define,
        store::define,
        values::define,
    ];
    parts.iter().try_for_each(|define| define(&selkie))?;
    selkie.module("jobs")?.deferred("selkie.jobs", &["start", "list", "tail", "stop"])?;
    selkie.module("schedule")?.deferred("selkie.schedule", &["add", "list", "remove", "run"])?;
    Ok(selkie.table)
}
