//! `selkie.map`, `selkie.spawn` and `selkie.sleep`.

use std::rc::Rc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use mlua::{Function, IntoLuaMulti, MultiValue, Table, Value};
use serde::Deserialize;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::error::{Error, Result};
use crate::event::{EventKind, Level};
use crate::lua::bind::{Args, Module};
use crate::lua::checkpoint::Checkpoint;
use crate::lua::vm::without_traceback;
use crate::lua::{Host, json};

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Options {
    limit: std::num::NonZeroUsize,
    checkpoint: Option<String>,
    on_error: OnError,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum OnError {
    Raise,
    Collect,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            limit: std::num::NonZeroUsize::new(16).expect("not zero"),
            checkpoint: None,
            on_error: OnError::Raise,
        }
    }
}

#[derive(Clone)]
struct Task {
    outcome: watch::Receiver<Option<Result<MultiValue>>>,
    cancel: CancellationToken,
}

pub fn define(selkie: &Module) -> Result<()> {
    selkie.waiting("map", map)?.function("spawn", spawn)?;
    selkie.waiting("sleep", async |_, mut args| {
        let seconds = args.take("seconds")?;
        tokio::time::sleep(args.seconds("seconds", seconds)?).await;
        Ok(())
    })?;
    let class = selkie.class("task")?;
    class.waiting("await", async |_, mut args| {
        let Task { mut outcome, .. } = args.this()?;
        let ended = outcome.wait_for(Option::is_some).await.ok().and_then(|ended| ended.clone());
        ended.unwrap_or(Err(Error::Interrupted))
    })?;
    class.function("done", |_, mut args| Ok(args.this::<Task>()?.outcome.borrow().is_some()))?;
    class.function("cancel", |_, mut args| args.this().map(|task: Task| task.cancel.cancel()))?;
    class.closes_with("cancel")
}

fn spawn(host: &Rc<Host>, mut args: Args) -> Result<Table> {
    let (function, rest): (Function, _) = (args.take("fn")?, args.rest());
    let ((report, outcome), cancel) = (watch::channel(None), CancellationToken::new());
    let (owner, cancelled) = (host.clone(), cancel.clone());
    host.spawn(async move {
        let ended = cancelled.run_until_cancelled(owner.call(&function, rest)).await;
        // The task's object holds one receiver, and whoever awaits it holds more.
        if let (Some(Err(error)), ..=1) = (&ended, report.receiver_count()) {
            owner.agent.events.warn(format!("a task failed: {error}"));
        }
        report.send_replace(Some(ended.unwrap_or(Err(Error::Interrupted))));
    });
    host.object("task", Task { outcome, cancel })
}

async fn map(host: Rc<Host>, mut args: Args) -> Result<MultiValue> {
    let (list, function): (Table, Function) = (args.take("items")?, args.take("fn")?);
    let Options { limit, checkpoint, on_error } = args.options("options")?.rest()?;
    let items: Vec<Value> = list.sequence_values().collect::<mlua::Result<_>>()?;
    if items.is_empty() && !list.is_empty() {
        return Err(args.bad("items", "expected a list"));
    }
    if list
        .pairs::<Value, Value>()
        .flatten()
        .any(|(key, _)| key.as_usize().is_some_and(|at| at > items.len()))
    {
        return Err(
            args.bad("items", format!("item {} is nil, and there are more after it", items.len() + 1))
        );
    }
    let (lua, total) = (&args.lua, items.len() as u64);
    let (results, errors) = (lua.create_table_with_capacity(items.len(), 0)?, lua.create_table()?);
    results.set_metatable(Some(json::array_mark(lua)?))?;
    let label = checkpoint.clone().unwrap_or_default();
    let kept = match checkpoint {
        Some(name) => Some(
            Checkpoint::open(&host, name, &function, &items).await.map_err(|e| args.bad("checkpoint", e))?,
        ),
        None => None,
    };
    let mut waiting = Vec::new();
    for (index, item) in (1..).zip(items) {
        match kept.as_ref().and_then(|kept| kept.result(index)) {
            Some(result) => results
                .raw_set(index, if result.is_null() { Value::Nil } else { json::to_lua(lua, result)? })?,
            None => waiting.push((index, item)),
        }
    }
    let mut done = total - waiting.len() as u64;
    if done > 0 {
        host.agent.events.log(Level::Info, format!("checkpoint {label:?}: reused {done} of {total} items"));
    }

    // Only a script's outermost map has a progress bar.
    let outermost = host.agent.scope.borrow().depth <= 1;
    let report = |done| {
        outermost.then(|| host.agent.emit(None, EventKind::Progress { label: label.clone(), done, total }))
    };
    let run = async |(index, item): (usize, Value)| {
        let result: Result<Value> = host.call_traced(&function, (item, index)).await;
        match (&result, &kept) {
            (Ok(value), Some(kept)) => (index, kept.keep(index, value).await.and(result)),
            _ => (index, result),
        }
    };
    let (mut waiting, mut failure) = (waiting.into_iter(), None);
    let mut running: FuturesUnordered<_> = waiting.by_ref().take(limit.get()).map(run).collect();
    report(done);
    while let Some((index, result)) = running.next().await {
        match result {
            Ok(value) => results.raw_set(index, value)?,
            Err(error) if on_error == OnError::Collect => {
                results.raw_set(index, false)?;
                errors.raw_set(index, without_traceback(error).to_string())?;
            }
            Err(error) => drop(failure.get_or_insert(Error::new(format!("item {index}: {error}")))),
        }
        done += 1;
        report(done);
        match (&failure, &kept) {
            (None, _) => running.extend(waiting.next().map(run)),
            // What is under way has been paid for, so it is finished and kept.
            (Some(_), Some(_)) => {}
            (Some(_), None) => break,
        }
    }
    if let Some(failure) = failure {
        report(total);
        return Err(failure);
    }
    if let Some(kept) = kept.as_ref().filter(|_| errors.is_empty()) {
        kept.clear().await?;
    }
    Ok(if on_error == OnError::Collect {
        (results, errors).into_lua_multi(lua)?
    } else {
        results.into_lua_multi(lua)?
    })
}
