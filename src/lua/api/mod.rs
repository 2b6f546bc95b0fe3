//! The `selkie` module. Each file defines a part of it; lua/types describes them all.

mod call;
mod csv;
mod fs;
mod hooks;
mod http;
mod map;
mod mcp;
mod models;
mod process;
mod rewinds;
mod rules;
mod search;
mod server;
mod session;
mod setup;
mod skills;
mod store;
mod tasks;
mod tools;
mod ui;
mod values;

use std::rc::Rc;

use mlua::{Lua, Table};

use super::bind::Module;
use super::host::Host;
use crate::error::Result;

pub fn build(host: &Rc<Host>, lua: &Lua) -> Result<Table> {
    let selkie = Module::root(host, lua)?;
    let parts = [
        setup::define,
        models::define,
        hooks::define,
        tools::define,
        call::define,
        session::define,
        skills::define,
        tasks::define,
        fs::define,
        csv::define,
        process::define,
        http::define,
        mcp::define,
        store::define,
        values::define,
        map::define,
        ui::define,
    ];
    parts.iter().try_for_each(|define| define(&selkie))?;
    selkie.module("jobs")?.deferred("selkie.jobs", &["start", "list", "tail", "stop"])?;
    selkie.module("schedule")?.deferred("selkie.schedule", &["add", "list", "remove", "run"])?;
    Ok(selkie.table)
}
