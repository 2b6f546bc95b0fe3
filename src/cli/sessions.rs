//! `selkie session`.

use std::collections::HashMap;

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::arguments::SessionCommand;
use super::{App, Outcome, done};
use crate::error::{Error, Result};
use crate::event::Level;
use crate::session::Record;

pub fn run(app: &App, command: &SessionCommand) -> Outcome {
    let agent = &app.selkie.host.agent;
    match command {
        SessionCommand::List { json: false, all } => {
            let line = |found: crate::session::Listing| {
                format!("{:<12}  {}  {}\n", found.name, found.updated, found.title)
            };
            let (shown, others): (Vec<_>, Vec<_>) =
                agent.sessions.list().partition(|found| *all || !found.scripted);
            if !others.is_empty() {
                agent
                    .events
                    .log(Level::Info, format!("--all also lists {} sessions of scripts", others.len()));
            }
            done(shown.into_iter().map(line).collect::<String>())
        }
        SessionCommand::List { json: true, .. } => {
            let active = app.block_on(agent.activations()).inspect_err(|error| agent.events.warn(error));
            let active: HashMap<_, _> = active.into_iter().flatten().collect();
            let entry = |found: crate::session::Listing| {
                let mut entry = json!(found);
                entry["skills"] = active.get(&found.name).cloned().unwrap_or_default().into();
                entry
            };
            done(agent.sessions.list().map(entry).collect::<Value>().to_string())
        }
        SessionCommand::Show { name, json } => {
            let (_, records) = agent.sessions.read(name)?;
            let messages = records.iter().filter_map(Record::as_message).map(|message| message.outline());
            done(if *json {
                messages.collect::<Value>().to_string()
            } else {
                messages.map(show).collect::<Vec<_>>().join("\n")
            })
        }
        SessionCommand::Fork { name, new_name } => {
            let fork = agent.sessions.fork(name, new_name.clone())?;
            app.block_on(fork.sync())?;
            done(&fork.name)
        }
        SessionCommand::Delete { names, scripted } => {
            let listed = scripted.then(|| agent.sessions.list()).into_iter().flatten();
            let names =
                names.iter().cloned().chain(listed.filter(|found| found.scripted).map(|found| found.name));
            let deletions = names.map(|name| async move { agent.delete(&name).await });
            app.block_on(async { join_all(deletions).await.into_iter().collect::<Result<()>>() }).map(|()| 0)
        }
        SessionCommand::Undo { name } => {
            let name = name
                .clone()
                .or_else(|| agent.latest())
                .ok_or_else(|| Error::new("there is no session in this folder"))?;
            agent.sessions.existing(&name)?;
            let (session, _) = agent.sessions.open(Some(name), Default::default())?;
            done(agent.undo(&session)?.summary)
        }
    }
}

fn show(message: Value) -> String {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let calls = message["calls"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|call| format!("→ {} {}\n", text(&call["name"]), call["args"]));
    let said = Some(text(&message["text"]))
        .filter(|said| !said.is_empty())
        .map(|said| said.trim_end().to_owned() + "\n");
    format!("[{}]\n{}", text(&message["role"]), said.into_iter().chain(calls).collect::<String>())
}
