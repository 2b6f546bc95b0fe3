//! Runs a program on the gate's terms: in its sandbox, with a snapshot behind it and the network through the gate.

mod dial;
mod ports;
mod proxy;

use std::rc::Rc;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::capability::Call;
use crate::error::{Context, Result};
use crate::executor::unblock;
use crate::gate::{Gate, Hosts, OpenQuestions, Terms};
use crate::process::sandbox::{Access, Confinement, Purpose, Running, Stop, StopKind};
use crate::process::{Launch, Options, Process, Program};
use crate::snapshot::Writer;
use crate::system::System;

/// A process that has been started.
pub struct Started {
    pub process: Process,
    /// The questions that it has led to. The time that they take is not its own.
    pub questions: Rc<OpenQuestions>,
    running: Option<Arc<Running>>,
    /// Cancelled when it has ended and its changes have been noted.
    settled: CancellationToken,
}

/// What a program runs under.
pub enum Under {
    /// Nothing, as the user's own Lua may.
    Nothing,
    /// A sandbox that the user's own Lua chose. It has no network and no snapshot.
    Sandbox(Confinement),
    /// The terms that the gate gave this call.
    Gate(Rc<Call>, Rc<Gate>),
}

pub struct Command {
    pub argv: Vec<String>,
    pub options: Options,
    pub under: Under,
    /// Whether it goes on in the background. Its ports then open on the user's loopback.
    pub is_job: bool,
}

/// What a command needs to reach the network.
struct Network {
    call: Rc<Call>,
    gate: Rc<Gate>,
    hosts: Hosts,
    http: Rc<crate::http::Http>,
    running: Arc<Running>,
}

impl Command {
    pub async fn start(self, system: &System) -> Result<Started> {
        let Self { argv, options, under, is_job } = self;
        let (confinement, gated) = match under {
            Under::Nothing => {
                let program = Program::new(argv, &options, &system.folders, Launch::inherited())?;
                return Ok(Started::plain(Process::start(&system.processes, program, options).await?));
            }
            Under::Sandbox(confinement) => (confinement, None),
            Under::Gate(call, gate) => (terms(&call).confinement.clone(), Some((call, gate))),
        };
        let writer = match &gated {
            Some((call, _)) => begin_snapshot(call, system).await?,
            None => None,
        };
        let has_network = gated.is_some() && confinement.access > Access::Read;
        let purpose = Purpose {
            guarded: gated.iter().flat_map(|(call, _)| terms(call).guarded.clone()).collect(),
            writer: writer.clone(),
            is_job,
            has_network,
        };
        let (launch, inside) = unblock(move || confinement.prepare(purpose)).await?;
        let (running, events) = inside.map(|(running, events)| (Arc::new(running), events)).unzip();
        let program = Program::new(argv, &options, &system.folders, launch)?;
        let process = Process::start(&system.processes, program, options).await?;

        let started = Started {
            running: running.clone(),
            settled: CancellationToken::new(),
            ..Started::plain(process)
        };
        let mut network = None;
        if let Some(((call, gate), running)) = gated.zip(running.clone()) {
            terms(&call).concealed.iter().for_each(|path| running.observer.note_path(StopKind::Hidden, path));
            if has_network {
                network =
                    Some(Network { call, gate, hosts: Hosts::default(), http: system.http.clone(), running });
            }
        }
        let (ended, settled) = (started.process.group.ended(), started.settled.clone().drop_guard());
        let (snapshots, log) = (system.snapshots.clone(), system.events.clone());
        let supervise = async move {
            let serving = async {
                if let Some((running, events)) = running.as_ref().zip(events) {
                    let ports = ports::serve(running, network.as_ref(), events, &log);
                    tokio::join!(ports, proxy::serve(network.as_ref()));
                }
                std::future::pending().await
            };
            futures_lite::future::or(ended, serving).await;
            if let Some(running) = running {
                let _ = tokio::task::spawn_blocking(move || running.finish()).await;
            }
            if let Some(writer) = writer
                && let Err(error) = snapshots.end(writer).await
            {
                log.warn_once(format!("what a command changed is not noted for undo yet: {error}"));
            }
            drop(settled);
        };
        let executor = &system.executor;
        executor.spawn(
            executor.in_scope(executor.scope().with::<OpenQuestions>(started.questions.clone()), supervise),
        );
        Ok(started)
    }
}

impl Started {
    pub fn plain(process: Process) -> Self {
        let settled = CancellationToken::new();
        settled.cancel();
        Self { process, questions: Rc::default(), running: None, settled }
    }

    /// Gives its exit status.
    pub async fn wait(&self) -> i32 {
        let status = self.process.wait().await;
        self.settled.cancelled().await;
        status
    }

    /// What the sandbox has kept it from.
    pub fn stops(&self) -> Vec<Stop> {
        self.running.as_ref().map(|running| running.stops()).unwrap_or_default()
    }
}

impl Network {
    /// The addresses that the command may use for the URL's host. A refusal is noted for the model.
    async fn approve(&self, url: &reqwest::Url) -> Result<Vec<std::net::SocketAddr>> {
        let (call, observer) = (&self.call, &self.running.observer);
        let verdict = self
            .hosts
            .approve(&self.gate, url, &call.cleared, call.origin.asker(), observer.has_one_client())
            .await;
        verdict.inspect_err(|error| observer.note(StopKind::Refused, format!("{}: {error}", url.authority())))
    }
}

fn terms(call: &Call) -> &Terms {
    call.cleared.terms().expect("only a call with commands runs under the gate")
}

/// A command that the user has agreed to runs even if there can be no snapshot.
async fn begin_snapshot(call: &Call, system: &System) -> Result<Option<Arc<Writer>>> {
    let terms = terms(call);
    let Some(session) = call.outermost_session().filter(|_| terms.confinement.access > Access::Read) else {
        return Ok(None);
    };
    let begun = system
        .snapshots
        .begin(session.journal.clone(), system.sandbox.settings().blocked.clone(), terms.changes_git)
        .await;
    if terms.is_free {
        begun.map(Some).context("it did not run, because its changes could not be taken back")
    } else {
        Ok(begun.ok())
    }
}
