//! The part of `selkie.fs` that looks over many files.

use std::path::PathBuf;
use std::rc::Rc;

use super::fs::real_path;
use crate::capability::Call;
use crate::error::Result;
use crate::executor::unblock;
use crate::files::{Guards, Walk, git, search, tree};
use crate::lua::args::{Args, Fields};
use crate::lua::bind::Module;
use crate::lua::host::Host;
use crate::lua::json::Data;

const TREE_ENTRIES: usize = 200;

pub fn define(fs: &Module) -> Result<()> {
    fs.waiting("find", find)?.waiting("grep", grep)?.waiting("tree", outline)?.waiting("git", git_state)?;
    Ok(())
}

async fn find(host: Rc<Host>, mut args: Args) -> Result<Data<search::Found<String>>> {
    let (pattern, fields) = (args.take("glob")?, args.options("options")?);
    let (walk, options) = (walk(&host, &fields)?, fields.rest()?);
    unblock(move || search::find(&walk()?, pattern, options)).await.map(Data)
}

async fn grep(host: Rc<Host>, mut args: Args) -> Result<Data<search::Found<search::Line>>> {
    let (pattern, fields): (String, _) = (args.take("pattern")?, args.options("options")?);
    let (walk, options) = (walk(&host, &fields)?, fields.rest()?);
    unblock(move || search::grep(&walk()?, &pattern, &options)).await.map(Data)
}

async fn outline(host: Rc<Host>, mut args: Args) -> Result<Data<tree::Tree>> {
    let fields = args.options("options")?;
    let (walk, limit) = (walk(&host, &fields)?, fields.take::<Option<usize>>("limit")?);
    fields.done()?;
    unblock(move || Ok(tree::tree(&walk()?, limit.unwrap_or(TREE_ENTRIES)))).await.map(Data)
}

async fn git_state(host: Rc<Host>, mut args: Args) -> Result<Option<Data<git::State>>> {
    let fields = args.options("options")?;
    let walk = walk(&host, &fields)?;
    let lists_unstaged = fields.take::<Option<bool>>("unstaged")?.unwrap_or(true);
    fields.done()?;
    unblock(move || Ok(git::state(&walk()?, lists_unstaged).map(Data))).await
}

/// Takes the options `path` and `tool`. The result touches the disk, so it is called on another thread.
fn walk(host: &Host, fields: &Fields) -> Result<impl FnOnce() -> Result<Walk> + Send + use<>> {
    let named = fields.take::<Option<PathBuf>>("path")?.unwrap_or_else(|| ".".into());
    let running = Call::current(&host.system.executor).map(|call| call.tool().name().to_owned());
    let (gate, mut guards) = (&host.agent.gate, Guards::default());
    if let Some(tool) = &running {
        guards.judged = gate.guarded_paths(tool, None);
    }
    if let Some(tool) = fields.take::<Option<String>>("tool")? {
        guards.unjudged = gate.guarded_paths(&tool, running.as_deref());
    }
    let (folders, root) = (host.system.folders.clone(), real_path(host, &named));
    Ok(move || Walk::new(folders, &named, root, guards))
}
