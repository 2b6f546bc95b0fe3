//! `selkie.process`: programs by argument list, never through a shell, and the model's Lua in a child.

use std::rc::Rc;
use std::time::{Duration, Instant};

use mlua::{BString, Function, Table, Value};
use serde::Deserialize;

use crate::capability::Call;
use crate::command::{Command, Started, Under};
use crate::error::{Context, Result};
use crate::lua::args::{Args, Fields};
use crate::lua::bind::Module;
use crate::lua::confined;
use crate::lua::host::Host;
use crate::lua::json::Data;
use crate::process::sandbox::{Access, GitUse, Request};
use crate::process::{Options, which};

/// How often a waiting call reports output and looks at the clock.
const TICK: Duration = Duration::from_millis(50);

pub fn define(selkie: &Module) -> Result<()> {
    let module = selkie.module("process")?;
    module.waiting("run", async |host, mut args| {
        let (argv, fields) = (args.take("argv")?, args.options("options")?);
        let watch = Watch::take(&fields)?;
        watch.finish(&host, &command(&host, argv, fields).await?.start(&host.system).await?).await
    })?;
    module.offloading("start", async |host, mut args| {
        let command = command(&host, args.take("argv")?, args.options("options")?).await?;
        keep(&host, Command { is_job: true, ..command }.start(&host.system).await?)
    })?;
    module.offloading("lua", async |host, mut args| {
        let (code, fields): (BString, _) = (args.take("code")?, args.options("options")?);
        let (name, arguments): (Option<String>, Value) = (fields.take("name")?, fields.take("args")?);
        let script = confined::Script {
            code: code.into(),
            name: name.unwrap_or_else(|| "script".into()),
            args: crate::lua::json::from_lua(&host.vm.lua()?, &arguments)?,
        };
        let limit = fields.take::<Option<usize>>("limit")?.unwrap_or(Options::default().limit);
        fields.done()?;
        keep(&host, confined::start_script(&host, script, limit, true).await?)
    })?;
    module.function("which", |host, mut args| {
        let name: String = args.take("name")?;
        Ok(which(&name, std::env::var_os("PATH").as_deref(), &host.system.folders.workspace))
    })?;

    let class = selkie.class("process")?;
    class.waiting("wait", async |host, mut args| {
        let (process, fields) = (this(&mut args)?, args.options("options")?);
        let watch = Watch::take(&fields)?;
        fields.done()?;
        watch.finish(&host, &process).await
    })?;
    class.function("read", |_, mut args| {
        let (started, cursor) = (this(&mut args)?, args.take::<Option<u64>>("cursor")?);
        let progress = started.process.progress.borrow();
        let (bytes, cursor) = progress.stdout.since(cursor.unwrap_or_default(), progress.status.is_some());
        Ok((BString::from(bytes), cursor))
    })?;
    class.function("status", |_, mut args| Ok(this(&mut args)?.process.progress.borrow().status))?;
    class.function("stopped", |_, mut args| Ok(Data(this(&mut args)?.stops())))?;
    class.function("stop", |_, mut args| this(&mut args).map(|started| started.process.group.stop()))?;
    class.closes_with("stop")
}

fn this(args: &mut Args) -> Result<Rc<Started>> {
    args.this()
}

async fn command(host: &Host, argv: Vec<String>, fields: Fields<'_>) -> Result<Command> {
    let (system, stdin) = (&host.system, fields.take::<Option<BString>>("stdin")?);
    let access =
        fields.take::<Option<String>>("sandbox")?.map(|word| Access::deserialize(serde_json::json!(word)));
    let options = Options { stdin: stdin.map(Into::into), ..fields.rest()? };
    let from_gate = |access| {
        Call::current(&system.executor)
            .filter(|call| call.cleared.terms().is_some_and(|terms| terms.confinement.access == access))
    };
    let under = match access.transpose().context("sandbox")?.map(|access| (access, from_gate(access))) {
        None => Under::Nothing,
        Some((_, Some(call))) => Under::Gate(call, host.agent.gate.clone()),
        Some((access, None)) => {
            let request = Request { access, git: GitUse::Changes, ..Request::default() };
            Under::Sandbox(
                system
                    .sandbox
                    .confine(request, host.agent.registry.library().folders())
                    .await
                    .context("sandbox")?,
            )
        }
    };
    Call::note_change(&system.executor);
    Ok(Command { argv, options, under, is_job: false })
}

/// The process runs on even if Lua drops its object.
fn keep(host: &Host, started: Started) -> Result<Table> {
    let started = Rc::new(started);
    let object = host.vm.objects.make("process", started.clone())?;
    object.raw_set("pid", started.process.group.pid.as_raw_pid())?;
    host.system.executor.spawn(async move {
        started.process.wait().await;
    });
    Ok(object)
}

struct Watch {
    timeout: Option<Duration>,
    on_output: Option<Function>,
}

impl Watch {
    fn take(fields: &Fields) -> Result<Self> {
        Ok(Self { timeout: fields.seconds("timeout")?, on_output: fields.take("on_output")? })
    }

    async fn finish(self, host: &Host, command: &Started) -> Result<Table> {
        let Started { process, questions, .. } = command;
        let (mut spent, mut cursor, mut timed_out) = (Duration::ZERO, 0, false);
        let status = loop {
            let started = Instant::now();
            let status = tokio::time::timeout(TICK, command.wait()).await.ok();
            if let Some(on_output) = &self.on_output {
                let (bytes, next) = process.progress.borrow().stdout.since(cursor, status.is_some());
                if std::mem::replace(&mut cursor, next) != next {
                    host.vm.call::<()>(on_output, BString::from(bytes)).await?;
                }
            }
            if let Some(status) = status {
                break status;
            }
            // The time that the user takes over the process's own question is not the process's.
            if !questions.any() {
                spent += started.elapsed();
            }
            if self.timeout.is_some_and(|timeout| spent >= timeout)
                && process.progress.borrow().status.is_none()
            {
                timed_out = true;
                process.group.stop();
            }
        };
        let (progress, result) = (process.progress.borrow(), host.vm.lua()?.create_table()?);
        result.raw_set("status", status)?;
        result.raw_set("success", status == 0 && !timed_out)?;
        result.raw_set("timed_out", timed_out)?;
        result.raw_set("stopped", Data(command.stops()))?;
        result.raw_set("cut", progress.stdout.is_cut() || progress.stderr.is_cut())?;
        result.raw_set("stdout", BString::from(progress.stdout.since(0, true).0))?;
        result.raw_set("stderr", BString::from(progress.stderr.since(0, true).0))?;
        Ok(result)
    }
}
