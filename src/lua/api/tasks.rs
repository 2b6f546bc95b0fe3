//! `selkie.spawn` and `selkie.sleep`, and `selkie.poll` for a host that has a loop of its own.

use std::rc::Rc;

use mlua::{Function, MultiValue, Table};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::error::{Error, Result};
use crate::lua::args::Args;
use crate::lua::bind::Module;
use crate::lua::host::Host;

#[derive(Clone)]
struct Task {
    outcome: watch::Receiver<Option<Result<MultiValue>>>,
    cancel: CancellationToken,
}

pub fn define(selkie: &Module) -> Result<()> {
    selkie.function("spawn", spawn)?;
    selkie.function("poll", |host, _| Ok(host.system.executor.poll()))?;
    selkie.function("descriptor", |host, _| host.system.executor.descriptor())?;
    selkie.waiting("sleep", async |host, mut args| {
        let seconds = args.take("seconds")?;
        host.system.executor.sleep(args.seconds("seconds", seconds)?).await;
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
    let (report, outcome) = watch::channel(None);
    let cancel =
        host.if_configuring(&args.lua, |configuration| configuration.tasks.child_token()).unwrap_or_default();
    let (owner, cancelled) = (host.clone(), cancel.clone());
    host.system.executor.spawn(async move {
        let ended = cancelled.run_until_cancelled(owner.vm.call(&function, rest)).await;
        // The task's object holds one receiver, and whoever awaits it holds more.
        if let (Some(Err(error)), ..=1) = (&ended, report.receiver_count()) {
            owner.system.events.warn(format!("a task failed: {error}"));
        }
        report.send_replace(Some(ended.unwrap_or(Err(Error::Interrupted))));
    });
    host.vm.objects.make("task", Task { outcome, cancel })
}
