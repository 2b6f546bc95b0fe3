//! `selkie.process`: programs by argument list, never through a shell, and the model's Lua in a child.

use std::rc::Rc;
use std::time::{Duration, Instant};

use mlua::{BString, Function, Table, Value};
use serde::Deserialize;

use crate::error::{Context, Result};
use crate::lua::bind::{Args, Fields, Module};
use crate::lua::{Host, confined};
use crate::process::sandbox::{Access, Confinement};
use crate::process::{Options, Process, Program, which};

/// How often a waiting call reports output and looks at the clock.
const TICK: Duration = Duration::from_millis(50);

pub fn define(selkie: &Module) -> Result<()> {
    let module = selkie.module("process")?;
    module.waiting("run", async |host, mut args| {
        let (argv, fields) = (args.take("argv")?, args.options("options")?);
        let watch = Watch::take(&fields)?;
        watch.finish(&host, &start(&host, argv, fields)?).await
    })?;
    module.waiting("start", async |host, mut args| {
        keep(&host, start(&host, args.take("argv")?, args.options("options")?)?)
    })?;
    module.waiting("lua", async |host, mut args| {
        let (code, fields): (BString, _) = (args.take("code")?, args.options("options")?);
        let (name, arguments): (Option<String>, Value) = (fields.take("name")?, fields.take("args")?);
        let script = confined::Script {
            code: code.into(),
            name: name.unwrap_or_else(|| "script".into()),
            args: crate::lua::json::from_lua(&host.lua()?, &arguments)?,
        };
        let limit = fields.take::<Option<usize>>("limit")?.unwrap_or(Options::default().limit);
        fields.done()?;
        keep(&host, host.start_confined(script, limit, true)?)
    })?;
    module.function("which", |host, mut args| {
        let name: String = args.take("name")?;
        Ok(which(&name, std::env::var_os("PATH").as_deref(), &host.agent.folders.workspace))
    })?;

    let class = selkie.class("process")?;
    class.waiting("wait", async |host, mut args| {
        let (process, fields) = (this(&mut args)?, args.options("options")?);
        let watch = Watch::take(&fields)?;
        fields.done()?;
        watch.finish(&host, &process).await
    })?;
    class.function("read", |_, mut args| {
        let (process, cursor) = (this(&mut args)?, args.take::<Option<u64>>("cursor")?);
        let progress = process.progress.borrow();
        let (bytes, cursor) = progress.stdout.since(cursor.unwrap_or_default(), progress.status.is_some());
        Ok((BString::from(bytes), cursor))
    })?;
    class.function("status", |_, mut args| Ok(this(&mut args)?.progress.borrow().status))?;
    class.function("stop", |_, mut args| this(&mut args).map(|process| process.group.stop()))?;
    class.closes_with("stop")
}

fn this(args: &mut Args) -> Result<Rc<Process>> {
    args.this()
}

fn start(host: &Host, argv: Vec<String>, fields: Fields) -> Result<Process> {
    let (agent, stdin) = (&host.agent, fields.take::<Option<BString>>("stdin")?);
    let access =
        fields.take::<Option<String>>("sandbox")?.map(|word| Access::deserialize(serde_json::json!(word)));
    let options = Options { stdin: stdin.map(Into::into), ..fields.rest()? };
    let (call, own): (_, Confinement);
    let confinement = match access.transpose().context("sandbox")? {
        None => None,
        Some(access) => {
            call = agent.current_call();
            match call
                .as_ref()
                .and_then(|call| call.confinement.as_ref())
                .filter(|given| given.access == access)
            {
                None => {
                    own = agent
                        .sandbox
                        .confine(access, &agent.folders, &agent.library(), &[])
                        .context("sandbox")?;
                    Some(&own)
                }
                given => given,
            }
        }
    };
    let program = Program::new(argv, &options, &agent.folders, confinement)?;
    agent.note_change();
    agent.processes.start(options, |streams| program.start(streams))
}

/// The process runs on even if Lua drops its object.
fn keep(host: &Host, process: Process) -> Result<Table> {
    let process = Rc::new(process);
    let object = host.object("process", process.clone())?;
    object.raw_set("pid", process.group.pid.as_raw_pid())?;
    host.spawn(async move {
        process.wait().await;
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

    async fn finish(self, host: &Host, process: &Process) -> Result<Table> {
        let (mut spent, mut cursor, mut timed_out) = (Duration::ZERO, 0, false);
        let status = loop {
            let started = Instant::now();
            let status = tokio::time::timeout(TICK, process.wait()).await.ok();
            if let Some(on_output) = &self.on_output {
                let (bytes, next) = process.progress.borrow().stdout.since(cursor, status.is_some());
                if std::mem::replace(&mut cursor, next) != next {
                    host.call::<()>(on_output, BString::from(bytes)).await?;
                }
            }
            if let Some(status) = status {
                break status;
            }
            // The time that the user takes over a question is not the process's.
            spent += if host.agent.gate.is_asking() { Duration::ZERO } else { started.elapsed() };
            if self.timeout.is_some_and(|timeout| spent >= timeout) {
                timed_out = true;
                process.group.stop();
            }
        };
        let (progress, result) = (process.progress.borrow(), host.lua()?.create_table()?);
        result.raw_set("status", status)?;
        result.raw_set("success", status == 0 && !timed_out)?;
        result.raw_set("timed_out", timed_out)?;
        result.raw_set("cut", progress.stdout.is_cut() || progress.stderr.is_cut())?;
        result.raw_set("stdout", BString::from(progress.stdout.since(0, true).0))?;
        result.raw_set("stderr", BString::from(progress.stderr.since(0, true).0))?;
        Ok(result)
    }
}
