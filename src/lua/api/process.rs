//! `selkie.process`: programs by argument list, never through a shell, and the model's Lua in a child.

use std::rc::Rc;
use std::time::{Duration, Instant};

use mlua::{BString, Function, Table, Value};
use serde::Deserialize;

use crate::capability::Call;
use crate::error::{Context, Result};
use crate::lua::args::{Args, Fields};
use crate::lua::bind::Module;
use crate::lua::confined::{self, Started};
use crate::lua::host::Host;
use crate::process::sandbox::Access;
use crate::process::{Options, Process, Program, which};

/// How often a waiting call reports output and looks at the clock.
const TICK: Duration = Duration::from_millis(50);

pub fn define(selkie: &Module) -> Result<()> {
    let module = selkie.module("process")?;
    module.waiting("run", async |host, mut args| {
        let (argv, fields) = (args.take("argv")?, args.options("options")?);
        let watch = Watch::take(&fields)?;
        watch.finish(&host, &start(&host, argv, fields).await?).await
    })?;
    module.offloading("start", async |host, mut args| {
        keep(&host, start(&host, args.take("argv")?, args.options("options")?).await?)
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
    class.function("stop", |_, mut args| this(&mut args).map(|started| started.process.group.stop()))?;
    class.closes_with("stop")
}

fn this(args: &mut Args) -> Result<Rc<Started>> {
    args.this()
}

async fn start(host: &Host, argv: Vec<String>, fields: Fields<'_>) -> Result<Started> {
    let (system, stdin) = (&host.system, fields.take::<Option<BString>>("stdin")?);
    let access =
        fields.take::<Option<String>>("sandbox")?.map(|word| Access::deserialize(serde_json::json!(word)));
    let options = Options { stdin: stdin.map(Into::into), ..fields.rest()? };
    let call = Call::current(&system.executor);
    let from_gate = call.as_ref().and_then(|call| call.cleared.confinement());
    let own;
    let confinement = match access.transpose().context("sandbox")? {
        None => None,
        Some(access) if from_gate.is_some_and(|terms| terms.access == access) => from_gate,
        Some(access) => {
            let skills = host.agent.registry.library().folders();
            own = system.sandbox.confine(access, skills, Vec::new()).await.context("sandbox")?;
            Some(&own)
        }
    };
    let program = Program::new(argv, &options, &system.folders, confinement)?;
    Call::note_change(&system.executor);
    Ok(Started {
        process: Process::start(&system.processes, program, options).await?,
        questions: Rc::default(),
    })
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

    async fn finish(self, host: &Host, Started { process, questions }: &Started) -> Result<Table> {
        let (mut spent, mut cursor, mut timed_out) = (Duration::ZERO, 0, false);
        let status = loop {
            let started = Instant::now();
            let status = tokio::time::timeout(TICK, process.wait()).await.ok();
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
            if self.timeout.is_some_and(|timeout| spent >= timeout) {
                timed_out = true;
                process.group.stop();
            }
        };
        let (progress, result) = (process.progress.borrow(), host.vm.lua()?.create_table()?);
        result.raw_set("status", status)?;
        result.raw_set("success", status == 0 && !timed_out)?;
        result.raw_set("timed_out", timed_out)?;
        result.raw_set("cut", progress.stdout.is_cut() || progress.stderr.is_cut())?;
        result.raw_set("stdout", BString::from(progress.stdout.since(0, true).0))?;
        result.raw_set("stderr", BString::from(progress.stderr.since(0, true).0))?;
        Ok(result)
    }
}
