//! `selkie session`.

use std::collections::HashMap;
use std::rc::Rc;

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::arguments::SessionCommand;
use super::{App, Outcome, done};
use crate::agent::{ListedTurn, Parts};
use crate::error::{Result, fail};
use crate::event::Level;
use crate::model::Message;
use crate::session::{Header, Listing, Session};
use crate::text::one_line;

pub fn run(app: &App, command: &SessionCommand) -> Outcome {
    let (agent, events) = (&app.selkie.host.agent, &app.selkie.host.system.events);
    let (sessions, folder) = (&agent.sessions, &agent.sessions.folder);
    let all = || app.block_on(folder.list(usize::MAX, |_| true));
    let view = |name: Option<&String>| app.block_on(folder.view(&name_or_latest(app, name)?));
    match command {
        SessionCommand::List { json: false, all: with_scripts } => {
            let line = |found: Listing| format!("{:<12}  {}  {}\n", found.name, found.updated, found.title);
            let (shown, others): (Vec<_>, Vec<_>) =
                all()?.into_iter().partition(|found| *with_scripts || !found.scripted);
            if !others.is_empty() {
                events.log(Level::Info, format!("--all also lists {} sessions of scripts", others.len()));
            }
            done(shown.into_iter().map(line).collect::<String>())
        }
        SessionCommand::List { json: true, .. } => {
            let active = app.block_on(agent.activations.stored()).inspect_err(|error| events.warn(error));
            let active: HashMap<_, _> = active.into_iter().flatten().collect();
            let entry = |found: Listing| {
                let mut entry = json!(found);
                entry["skills"] = active.get(&found.name).cloned().unwrap_or_default().into();
                entry
            };
            done(all()?.into_iter().map(entry).collect::<Value>().to_string())
        }
        SessionCommand::Show { name, json } => {
            let messages = app.block_on(folder.read(name))?.into_messages();
            let messages = messages.iter();
            if *json {
                return done(messages.map(|message| message.outline()).collect::<Value>().to_string());
            }
            done(messages.map(|message| show(message)).collect::<Vec<_>>().join("\n"))
        }
        SessionCommand::Fork { name, new_name } => {
            let fork = app.block_on(folder.fork(name, new_name.clone()))?;
            app.block_on(fork.sync())?;
            done(&fork.name)
        }
        SessionCommand::Delete { names, scripted } => {
            let mut names = names.clone();
            if *scripted {
                names.extend(all()?.into_iter().filter(|found| found.scripted).map(|found| found.name));
            }
            let deletions = join_all(names.iter().map(|name| sessions.delete(name)));
            app.block_on(async { deletions.await.into_iter().collect::<Result<()>>() })?;
            Ok(0)
        }
        SessionCommand::Turns { name, json } => {
            let turns = app.block_on(agent.rewinds.turns(&view(name.as_ref())?))?;
            if *json {
                return done(json!(turns).to_string());
            }
            let line = |turn: &ListedTurn| {
                let files = if turn.files.is_empty() {
                    String::new()
                } else {
                    format!("[{}]", turn.files.join(", "))
                };
                let [words, files] = [beginning(&turn.words, 80), beginning(&files, 200)];
                format!("{:>3}  {words}  {files}", turn.number).trim_end().to_owned() + "\n"
            };
            done(turns.iter().map(line).collect::<String>())
        }
        SessionCommand::Diff { name, turn } => {
            // A number alone is a turn of the latest session, unless a session has that name.
            let number = name
                .as_ref()
                .filter(|name| turn.is_none() && folder.existing(name).is_err())
                .and_then(|name| name.parse().ok());
            let session = view(name.as_ref().filter(|_| number.is_none()))?;
            done(app.block_on(agent.rewinds.diff(&session, turn.or(number)))?)
        }
        SessionCommand::Undo { name } => {
            done(app.block_on(agent.rewinds.undo(&*open(app, name.as_ref())?))?.summary)
        }
        SessionCommand::Redo { name } => {
            done(app.block_on(agent.rewinds.redo(&*open(app, name.as_ref())?))?.summary)
        }
        SessionCommand::Rewind { name, turn, files_only, history_only } => {
            let parts = Parts { files: !history_only, history: !files_only };
            done(app.block_on(agent.rewinds.rewind(&*open(app, Some(name))?, *turn, parts))?.summary)
        }
    }
}

fn name_or_latest(app: &App, name: Option<&String>) -> Result<String> {
    let name =
        if name.is_some() { name.cloned() } else { app.block_on(app.selkie.host.agent.sessions.latest())? };
    let Some(name) = name else { fail!("there is no session in this folder") };
    Ok(name)
}

fn open(app: &App, name: Option<&String>) -> Result<Rc<Session>> {
    let (folder, name) = (&app.selkie.host.agent.sessions.folder, name_or_latest(app, name)?);
    folder.existing(&name)?;
    Ok(app.block_on(folder.open(Some(name), Header::default()))?.0)
}

/// The first bytes of `text`, on one line.
fn beginning(text: &str, bytes: usize) -> String {
    let kept = one_line(&text[..text.floor_char_boundary(bytes)]);
    if text.len() > bytes { kept + "…" } else { kept }
}

fn show(message: &Message) -> String {
    let section = |role: &str, text: &str| match text.trim_end() {
        "" => format!("[{role}]\n"),
        text => format!("[{role}]\n{text}\n"),
    };
    match message {
        Message::User(content) => {
            let mut sections: Vec<_> = content.notes.iter().map(|note| section("note", note)).collect();
            if !content.text.is_empty() {
                sections.push(section("user", &content.text));
            }
            sections.extend(content.closing_note.iter().map(|note| section("note", note)));
            sections.join("\n")
        }
        Message::Tool { content, .. } => section("tool", &content.text),
        Message::Assistant(reply) => {
            let calls = reply.calls().map(|call| format!("→ {} {}\n", call.name, json!(call.args)));
            section("assistant", &reply.text()) + &calls.collect::<String>()
        }
    }
}
