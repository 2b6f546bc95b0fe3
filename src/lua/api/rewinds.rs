//! The methods with which a session looks back at its turns, and takes them back.

use mlua::Value;

use super::session::this;
use crate::agent::Parts;
use crate::error::Result;
use crate::lua::args::Args;
use crate::lua::bind::Module;
use crate::lua::json::Data;

pub fn define(class: &Module) -> Result<()> {
    class.offloading("turns", async |host, mut args| {
        host.agent.rewinds.turns(&*this(&mut args)?).await.map(Data)
    })?;
    class.offloading("undo", async |host, mut args| {
        host.agent.rewinds.undo(&*this(&mut args)?).await.map(Data)
    })?;
    class.offloading("redo", async |host, mut args| {
        host.agent.rewinds.redo(&*this(&mut args)?).await.map(Data)
    })?;
    class.offloading("diff", async |host, mut args| {
        let (session, turn) = (this(&mut args)?, turn(&mut args)?);
        host.agent.rewinds.diff(&session, turn).await
    })?;
    class.offloading("rewind", async |host, mut args| {
        let (session, turn) = (this(&mut args)?, turn(&mut args)?);
        let turn = turn.ok_or_else(|| args.bad("turn", "expected a turn's number"))?;
        let fields = args.options("options")?;
        let is_wanted = |name| fields.take::<Option<bool>>(name).map(|wanted| wanted.unwrap_or(true));
        let parts = Parts { files: is_wanted("files")?, history: is_wanted("history")? };
        fields.done()?;
        host.agent.rewinds.rewind(&session, turn, parts).await.map(Data)
    })?;
    Ok(())
}

/// A turn's number, or one of the tables that `turns` gives.
fn turn(args: &mut Args) -> Result<Option<usize>> {
    let number = match args.take("turn")? {
        Value::Table(turn) => turn.get("number"),
        other => args.lua.unpack(other),
    };
    number.map_err(|_| args.bad("turn", "expected a turn's number"))
}
