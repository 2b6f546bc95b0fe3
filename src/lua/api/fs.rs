//! `selkie.fs`. Paths start in the workspace, and `~` is the home folder.

use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::rc::Rc;

use mlua::{LuaString, Table};
use serde_json::json;

use crate::error::{Context, Result};
use crate::executor::unblock;
use crate::files::{self, page, search};
use crate::lua::Host;
use crate::lua::bind::{Args, Module};
use crate::lua::json::Data;
use crate::model::Image;

const MAX_READ: u64 = 1 << 30;
/// A page of a larger file is found off the Lua thread.
const SMALL_FILE: u64 = 1 << 20;

pub fn define(selkie: &Module) -> Result<()> {
    let fs = selkie.module("fs")?;
    fs.function("read", |host, mut args| {
        let bytes = files::read(&path(host, &mut args)?, MAX_READ)?;
        Ok(args.lua.create_string(bytes)?)
    })?;
    fs.function("text", text)?.function("write", write)?.function("stat", stat)?.function("list", list)?;
    fs.function("remove", remove)?.waiting("page", page)?;
    fs.function("resolve", |host, mut args| path(host, &mut args))?;
    fs.function("image", |host, mut args| Image::read(path(host, &mut args)?).map(Data))?;
    fs.waiting("lock", lock)?;
    let class = selkie.class("lock")?;
    class.function("release", |_, mut args| {
        args.this::<Rc<File>>()?.unlock().context("cannot release the lock")
    })?;
    class.closes_with("release")?;
    fs.waiting("find", async |host, mut args| {
        let (pattern, options, folders) =
            (args.take("glob")?, search_options(&host, &mut args)?, host.agent.folders.clone());
        unblock(move || search::find(&folders, pattern, options)).await.map(Data)
    })?;
    fs.waiting("grep", async |host, mut args| {
        let (pattern, options): (String, _) = (args.take("pattern")?, search_options(&host, &mut args)?);
        let folders = host.agent.folders.clone();
        unblock(move || search::grep(&folders, &pattern, &options)).await.map(Data)
    })?;
    Ok(())
}

fn path(host: &Rc<Host>, args: &mut Args) -> Result<PathBuf> {
    Ok(host.agent.folders.resolve(args.take::<PathBuf>("path")?))
}

/// Inside a tool, a search passes by the files that the user's rules guard from that tool.
fn search_options(host: &Host, args: &mut Args) -> Result<search::Options> {
    let mut options: search::Options = args.options("options")?.rest()?;
    if let Some(call) = host.agent.current_call() {
        options.guarded = host.agent.gate.guarded_paths(call.tool.name());
    }
    Ok(options)
}

fn text(host: &Rc<Host>, mut args: Args) -> Result<String> {
    let given: PathBuf = args.take("path")?;
    let fields = args.options("options")?;
    let project = fields.take("project")?;
    fields.done()?;
    match project {
        true => host.agent.folders.read_project_file(&given),
        false => Ok(crate::text::decode(&files::read(&host.agent.folders.resolve(given), MAX_READ)?)),
    }
}

/// It does not yield, so a tool that reads, changes and writes a file cannot lose another's change.
fn write(host: &Rc<Host>, mut args: Args) -> Result<()> {
    let (path, bytes) = (path(host, &mut args)?, args.take::<LuaString>("text")?.as_bytes());
    host.agent.note_change();
    let call = host.agent.current_call().filter(|call| !call.tool.declared.effects.writes.0.is_empty());
    // A sub-agent's changes are undone with the turn that started it.
    let calls = std::iter::successors(call.as_deref(), |call| call.parent.as_deref());
    match calls.filter_map(|call| call.session.as_ref()).last() {
        Some(session) => session.journal.write(
            session.turn().map_or_else(|| fastrand::u64(..), |turn| turn.id),
            &path,
            &bytes,
        ),
        None => files::write(&path, &bytes),
    }
}

fn stat(host: &Rc<Host>, mut args: Args) -> Result<Option<Data<serde_json::Value>>> {
    let describe = |metadata: std::fs::Metadata| {
        let kind = if metadata.is_file() {
            "file"
        } else if metadata.is_dir() {
            "folder"
        } else {
            "other"
        };
        let modified =
            metadata.modified().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
        Data(
            json!({ "kind": kind, "size": metadata.len(), "modified": modified.unwrap_or_default().as_secs_f64() }),
        )
    };
    Ok(host.agent.folders.absolute(args.take::<PathBuf>("path")?).metadata().ok().map(describe))
}

fn list(host: &Rc<Host>, mut args: Args) -> Result<Data<Vec<String>>> {
    let path = path(host, &mut args)?;
    let names =
        path.read_dir().at(&path)?.map(|entry| Ok(entry.at(&path)?.file_name().to_string_lossy().into()));
    let mut names = names.collect::<Result<Vec<_>>>()?;
    names.sort();
    Ok(Data(names))
}

/// A link is removed itself, and a folder only if it is empty.
fn remove(host: &Rc<Host>, mut args: Args) -> Result<()> {
    let path = host.agent.folders.absolute(args.take::<PathBuf>("path")?);
    host.agent.note_change();
    let is_folder = path.symlink_metadata().at(&path)?.is_dir();
    if is_folder { std::fs::remove_dir(&path) } else { std::fs::remove_file(&path) }.at(&path)
}

/// It polls, so that a wait that is cancelled leaves nothing behind that would take the lock later.
async fn lock(host: Rc<Host>, mut args: Args) -> Result<Table> {
    let path = path(&host, &mut args)?;
    let file = files::open_private(&path)?;
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => tokio::time::sleep(std::time::Duration::from_millis(2)).await,
            locked => return locked.at(&path).and_then(|()| host.object("lock", Rc::new(file))),
        }
    }
}

async fn page(host: Rc<Host>, mut args: Args) -> Result<Data<page::Page>> {
    let (path, range): (_, page::Range) = (path(&host, &mut args)?, args.options("range")?.rest()?);
    match path.metadata().is_ok_and(|metadata| metadata.len() > SMALL_FILE) {
        true => unblock(move || page::read(&path, &range)).await.map(Data),
        false => page::read(&path, &range).map(Data),
    }
}
