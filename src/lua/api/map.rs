//! What src/lua/map.lua needs from Selkie to be `selkie.map`: tasks, checkpoints and a progress bar.

use std::rc::Rc;

use futures_util::TryStreamExt;
use futures_util::stream::FuturesUnordered;
use mlua::{AnyUserData, Function, Table, Value};

use crate::agent::reuse::Worker;
use crate::error::{Context, Error, Result};
use crate::lua::args::Args;
use crate::lua::bind::Module;
use crate::lua::checkpoint::{Checkpoint, Code, Finished};
use crate::lua::host::Host;
use crate::lua::json::{self, Data};
use crate::lua::loading::load_builtin;
use crate::lua::vm;
use crate::session::Budget;

pub fn define(selkie: &Module) -> Result<()> {
    let (lua, parts) = (selkie.lua, Module::root(selkie.host, selkie.lua)?);
    parts.waiting("together", together)?.waiting("open", open)?.waiting("keep", keep)?;
    parts.waiting("complete", async |host, mut args| {
        host.checkpoints.complete(&*checkpoint(&mut args)?).await
    })?;
    parts.function("release", |_, mut args| Ok(args.take::<AnyUserData>("checkpoint")?.destroy()?))?;
    parts.function("begin", |host, mut args| {
        let (checkpoint, index) = (checkpoint(&mut args)?, args.take("index")?);
        worker(host).map(|worker| worker.begin(checkpoint.item(index).into()))
    })?;
    parts.waiting("forget_if_repeated", async |host, _| worker(&host)?.forget_if_repeated().await)?;
    parts.function("budget_error", |host, _| {
        let budgets = Budget::all(&host.system.executor.scope(), [host.agent.models.budget.get().cloned()]);
        Ok(budgets.iter().find_map(|budget| budget.refusal()).map(|error| error.to_string()))
    })?;
    parts.function("is_outermost", |host, _| Ok(host.vm.depth() <= 1))?;
    let public = |module: &str, name: &str| selkie.table.raw_get::<Table>(module)?.raw_get::<Function>(name);
    parts.table.raw_set("array", public("json", "array")?)?;
    parts.table.raw_set("progress", public("log", "progress")?)?;
    parts.table.raw_set("message", lua.create_function(vm::without_traceback)?)?;
    parts.table.raw_set("traced", lua.create_function(vm::with_traceback)?)?;
    let map = load_builtin(lua, "src/lua/map.lua", None)?.expect("it is compiled in");
    Ok(selkie.table.raw_set("map", map.call::<Function>(parts.table)?)?)
}

/// Each call is a task of its own, so that one which blocks does not hold up the others.
async fn together(host: Rc<Host>, mut args: Args) -> Result<()> {
    let (count, function): (usize, Function) = (args.take("count")?, args.take("fn")?);
    let checkpoint = args.take::<Option<AnyUserData>>("checkpoint")?;
    let answers =
        checkpoint.map(|data| data.borrow::<Rc<Checkpoint>>().map(|open| open.answers())).transpose()?;
    let budget =
        args.take::<Option<f64>>("max_cost")?.map(|dollars| Budget::new("the map's max_cost", dollars));
    let (executor, budget) = (&host.system.executor, budget.transpose()?);
    let scope = Budget::within(executor.scope(), [budget]);
    let failed = host.maps.borrow().child_token();
    let start = |_| {
        let (vm, function, failed) = (host.vm.clone(), function.clone(), failed.clone());
        let scope = answers
            .iter()
            .fold(scope.clone(), |scope, answers| scope.with::<Worker>(Worker::new(answers.clone())));
        let work = async move {
            // After Ctrl-C has stopped one in a loop, the next must not go on into a loop of its own.
            let stopped = async {
                failed.cancelled().await;
                Err::<(), _>(Error::Interrupted)
            };
            futures_lite::future::or(stopped, vm.call_traced(&function, ()))
                .await
                .inspect_err(|_| failed.cancel())
        };
        executor.start_as(false, executor.in_scope(scope, work))
    };
    (0..count).map(start).collect::<FuturesUnordered<_>>().try_collect().await
}

async fn open(host: Rc<Host>, mut args: Args) -> Result<(AnyUserData, Table)> {
    let (name, function, items): (String, Function, Vec<Value>) =
        (args.take("name")?, args.take("fn")?, args.take("items")?);
    let lua = &args.lua;
    let as_json = |(index, item)| json::from_lua(lua, item).context(format_args!("item {index}"));
    let items = (1..).zip(&items).map(as_json).collect::<Result<Vec<_>>>()?;
    let sources = host.vm.call_module("selkie.sources", "digests", ()).await?;
    let code = Code { function: function.dump(true), sources };
    let (checkpoint, kept) =
        host.checkpoints.open(name, &code, host.providers.default_model(), &items).await?;
    let finished = lua.create_table()?;
    for Finished { index, result, changed } in kept {
        let entry = lua.create_table()?;
        entry.raw_set("result", (!result.is_null()).then_some(Data(result)))?;
        entry.raw_set("changed", changed.map(Data))?;
        finished.raw_set(index, entry)?;
    }
    Ok((lua.create_any_userdata(Rc::new(checkpoint))?, finished))
}

async fn keep(_: Rc<Host>, mut args: Args) -> Result<()> {
    let (checkpoint, index, result) = (checkpoint(&mut args)?, args.take("index")?, args.take("result")?);
    let item = args.take("item")?;
    let result = json::from_lua(&args.lua, &result).context("the result cannot be kept")?;
    // An item that has come to hold more than data, such as a session, is not restored.
    let item = json::from_lua(&args.lua, &item).ok();
    checkpoint.keep(index, &result, item.as_ref()).await
}

fn worker(host: &Host) -> Result<Rc<Worker>> {
    host.system.executor.scope().get().ok_or(Error::Interrupted)
}

fn checkpoint(args: &mut Args) -> Result<Rc<Checkpoint>> {
    Ok(args.take::<AnyUserData>("checkpoint")?.borrow::<Rc<Checkpoint>>()?.clone())
}
