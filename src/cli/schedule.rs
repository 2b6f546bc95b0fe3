//! `selkie schedule` and `selkie daemon`.

use serde_json::json;

use super::arguments::{Common, ScheduleCommand};
use super::{App, Outcome, done};
use crate::error::{Context, Result, fail};
use crate::lua::json::{self, Data};
use crate::{files, text};

pub fn run(app: &App, command: &ScheduleCommand, common: &Common) -> Outcome {
    let vm = &app.selkie.host.vm;
    match command {
        ScheduleCommand::List { json: true } => {
            let jobs: mlua::Value = app.block_on(vm.call_module("selkie.schedule", "list", ()))?;
            done(json::from_lua(app.selkie.lua(), &jobs)?.to_string())
        }
        ScheduleCommand::List { json: false } => {
            let lines: Vec<String> = app.block_on(vm.call_module("selkie.schedule", "describe", ()))?;
            done(if lines.is_empty() {
                "There are no jobs.".into()
            } else {
                text::printable(&lines.join("\n")).into_owned()
            })
        }
        ScheduleCommand::Remove { name } => {
            if !app.block_on(vm.call_module::<bool>("selkie.schedule", "remove", name.as_str()))? {
                fail!("there is no job {name:?}");
            }
            done(format!("removed {name}"))
        }
        ScheduleCommand::Run { name } => {
            let arguments = (name.as_str(), Data(own_command(common)?), common.model.as_deref());
            let (success, output): (bool, String) =
                app.block_on(vm.call_module("selkie.schedule", "run_now", arguments))?;
            done(output).map(|_| u8::from(!success))
        }
    }
}

pub fn daemon(app: &App, webhook: Option<u16>, common: &Common) -> Outcome {
    let host = &app.selkie.host;
    let lock = files::open_private(&host.system.folders.data.join("daemon.lock"))?;
    if lock.try_lock().is_err() {
        fail!("a daemon is already running for {}", host.system.folders.data.display());
    }
    let options = json::record(app.selkie.lua(), &json!({ "webhook": webhook, "model": common.model }))?;
    app.block_on(host.vm.call_module("selkie.daemon", "run", (Data(own_command(common)?), options)))
        .map(|()| 0)
}

/// How to start a Selkie with the flags that this one has.
fn own_command(common: &Common) -> Result<Vec<String>> {
    let program = std::env::current_exe().context("cannot find the selkie program")?;
    Ok([vec![program.display().to_string()], common.inherited()].concat())
}
