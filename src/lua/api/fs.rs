//! `selkie.fs`. Paths start in the workspace, and `~` is the home folder.

use std::fs::{File, TryLockError};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, UNIX_EPOCH};

use mlua::{BString, Table};
use serde::Serialize;

use crate::capability::Call;
use crate::error::{Context, Result};
use crate::executor::unblock;
use crate::files::{self, Change, Edit, MAX_READ, Replacement, page};
use crate::lua::args::{Args, Fields};
use crate::lua::bind::Module;
use crate::lua::host::Host;
use crate::lua::json::Data;
use crate::model::Image;
use crate::snapshot::Undoable;

/// A link can make a folder as large as the disk.
const MAX_WALKED: usize = 50_000;

pub fn define(selkie: &Module) -> Result<()> {
    let fs = selkie.module("fs")?;
    fs.offloading("read", read)?
        .offloading("head", head)?
        .offloading("text", text)?
        .offloading("page", page)?
        .offloading("image", image)?;
    fs.offloading("write", write)?.offloading("edit", edit)?.offloading("remove", remove)?;
    fs.offloading("stat", stat)?
        .offloading("list", list)?
        .offloading("append", append)?
        .offloading("edit_many", edit_many)?;
    super::search::define(&fs)?;
    fs.function("resolve", |host, mut args| path(host, &mut args))?.waiting("lock", lock)?;
    fs.function("unguarded", |host, mut args| {
        let named: PathBuf = args.take("path")?;
        Ok(host.agent.gate.is_free_to_read(&named, &real_path(host, &named)))
    })?;
    fs.function("guarded", |host, mut args| {
        let named: PathBuf = args.take("path")?;
        Ok(host.agent.gate.is_guarded(&named, &real_path(host, &named)))
    })?;
    fs.function("matches", |host, mut args| {
        let (path, glob): (PathBuf, String) = (args.take("path")?, args.take("glob")?);
        let (glob, folders) =
            (files::Glob::new(&glob).map_err(|error| args.bad("glob", error))?, &host.system.folders);
        Ok(glob.covers(&folders.absolute(path), folders))
    })?;
    fs.offloading("walk", async |host, mut args| {
        let (paths, folders) = (args.take::<Vec<PathBuf>>("paths")?, host.system.folders.clone());
        let below =
            move |path| files::files_below(&folders.absolute(path)).take(MAX_WALKED).collect::<Vec<_>>();
        unblock(move || Ok(paths.into_iter().map(below).collect::<Vec<_>>())).await
    })?;
    fs.offloading("trusted", async |host, mut args| {
        let (path, folders) = (args.take::<PathBuf>("path")?, host.system.folders.clone());
        unblock(move || Ok(folders.are_files_trusted(&folders.absolute(path)))).await
    })?;
    let class = selkie.class("lock")?;
    class.function("release", |_, mut args| {
        args.this::<Rc<File>>()?.unlock().context("cannot release the lock")
    })?;
    class.closes_with("release")
}

fn path(host: &Host, args: &mut Args) -> Result<PathBuf> {
    Ok(real_path(host, &args.take::<PathBuf>("path")?))
}

/// In a tool, a path that the gate has judged leads where it led then.
pub(super) fn real_path(host: &Host, given: &Path) -> PathBuf {
    let (call, folders) = (Call::current(&host.system.executor), &host.system.folders);
    let judged = call.and_then(|call| call.cleared.judged(&folders.absolute(given)).map(Path::to_owned));
    judged.unwrap_or_else(|| folders.resolve(given))
}

async fn read(host: Rc<Host>, mut args: Args) -> Result<BString> {
    host.system
        .files
        .read(path(&host, &mut args)?, |path| files::read_real(path, MAX_READ))
        .await
        .map(BString::from)
}

async fn head(host: Rc<Host>, mut args: Args) -> Result<BString> {
    let (path, length): (_, u64) = (path(&host, &mut args)?, args.take("bytes")?);
    let read = move |path: &Path| {
        let (file, mut bytes) = (files::open_real(path).at(path)?.0, Vec::new());
        file.take(length.min(MAX_READ)).read_to_end(&mut bytes).at(path)?;
        Ok(bytes)
    };
    host.system.files.read(path, read).await.map(BString::from)
}

async fn text(host: Rc<Host>, mut args: Args) -> Result<String> {
    let given: PathBuf = args.take("path")?;
    let fields = args.options("options")?;
    let is_projects = fields.take("project")?;
    fields.done()?;
    let folders = host.system.folders.clone();
    let real = real_path(&host, &given);
    let read = move |real: &Path| {
        if is_projects {
            folders.read_project_file(&given)
        } else {
            Ok(crate::text::decode(&files::read_real(real, MAX_READ)?))
        }
    };
    host.system.files.read(real, read).await
}

async fn page(host: Rc<Host>, mut args: Args) -> Result<Data<page::Page>> {
    let (path, range): (_, page::Range) = (path(&host, &mut args)?, args.options("range")?.rest()?);
    host.system.files.read(path, move |path| page::read(path, &range)).await.map(Data)
}

async fn image(host: Rc<Host>, mut args: Args) -> Result<Data<Image>> {
    host.system
        .files
        .read(path(&host, &mut args)?, |path| {
            Image::from_bytes(&files::read_real(path, Image::MAX_BYTES)?).at(path)
        })
        .await
        .map(Data)
}

async fn write(host: Rc<Host>, mut args: Args) -> Result<()> {
    let (path, bytes): (_, BString) = (path(&host, &mut args)?, args.take("text")?);
    host.system.files.write(path, bytes.into(), begin_change(&host)).await
}

async fn edit(host: Rc<Host>, mut args: Args) -> Result<Data<impl Serialize>> {
    let (name, old, new) = (args.take("path")?, args.take("old")?, args.take("new")?);
    let fields = args.options("options")?;
    let replacement = Replacement { old, new, all: fields.take("all")? };
    change(&host, name, Change::Replace(vec![replacement]), fields).await
}

async fn edit_many(host: Rc<Host>, mut args: Args) -> Result<Data<impl Serialize>> {
    let name = args.take("path")?;
    let replacements =
        serde_json::from_value(args.json("edits")?).map_err(|error| args.bad("edits", error))?;
    change(&host, name, Change::Replace(replacements), args.options("options")?).await
}

async fn append(host: Rc<Host>, mut args: Args) -> Result<Data<impl Serialize>> {
    let (name, text) = (args.take("path")?, args.take("text")?);
    change(&host, name, Change::Append(text), args.options("options")?).await
}

async fn change(
    host: &Host,
    name: String,
    change: Change,
    fields: Fields<'_>,
) -> Result<Data<impl Serialize + use<>>> {
    let is_dry_run = fields.take("dry_run")?;
    fields.done()?;
    let path = real_path(host, name.as_ref());
    let may_quote = host.agent.gate.is_free_to_read(name.as_ref(), &path);
    let edit = Edit { name, change, may_quote };
    if is_dry_run {
        return unblock(move || Ok(Data(edit.apply(&files::read_real(&path, MAX_READ)?)?.1))).await;
    }
    host.system.files.edit(path, edit, begin_change(host)).await.map(Data)
}

/// Tells the retry rule, and says where the change is noted for undo: only in a tool that declares `writes`.
pub(super) fn begin_change(host: &Host) -> Option<Undoable> {
    Call::note_change(&host.system.executor);
    let call = Call::current(&host.system.executor)
        .filter(|call| !call.tool().declared.effects.writes.0.is_empty())?;
    // A sub-agent's changes are undone with the turn that started it.
    Some(host.system.snapshots.undoable(call.outermost_session()?.journal.clone()))
}

async fn remove(host: Rc<Host>, mut args: Args) -> Result<()> {
    let path = host.system.folders.absolute(args.take::<PathBuf>("path")?);
    // The journal knows files by their real folders.
    let path = match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => host.system.folders.resolve(folder).join(name),
        _ => path,
    };
    host.system.files.remove(path, begin_change(&host)).await
}

#[derive(Serialize)]
struct Stat {
    kind: &'static str,
    size: u64,
    modified: f64,
}

async fn stat(host: Rc<Host>, mut args: Args) -> Result<Option<Data<Stat>>> {
    let path = path(&host, &mut args)?;
    host.system.files.settled(&path).await;
    let Ok(metadata) = path.metadata() else { return Ok(None) };
    let kind = if metadata.is_file() {
        "file"
    } else if metadata.is_dir() {
        "folder"
    } else {
        "other"
    };
    let modified = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    Ok(Some(Data(Stat { kind, size: metadata.len(), modified: modified.unwrap_or_default().as_secs_f64() })))
}

async fn list(host: Rc<Host>, mut args: Args) -> Result<Data<Vec<String>>> {
    let path = path(&host, &mut args)?;
    unblock(move || {
        let mut names = Vec::new();
        for entry in path.read_dir().at(&path)? {
            names.push(entry.at(&path)?.file_name().to_string_lossy().into());
        }
        names.sort();
        Ok(Data(names))
    })
    .await
}

/// It polls, so that a wait that is cancelled leaves nothing behind that would take the lock later.
async fn lock(host: Rc<Host>, mut args: Args) -> Result<Table> {
    let path = path(&host, &mut args)?;
    let (file, path) = unblock(move || Ok((files::open_private(&path)?, path))).await?;
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(2)).await,
            locked => return locked.at(&path).and_then(|()| host.vm.objects.make("lock", Rc::new(file))),
        }
    }
}
