//! A program whose output is collected while it runs.

use std::fs::File;
use std::os::fd::OwnedFd;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::sync::watch;

use super::child::{Child, Streams};
use super::group::{Group, Processes, Supervisor};
use super::output::Output;
use super::program::{Options, Program};
use crate::error::{Context, Result};
use crate::files::mask::Mask;

/// What is still read after a process has ended. A pipe holds no more, unless someone goes on writing.
const MAX_LEFT_IN_PIPE: usize = 1 << 20;

pub struct Process {
    pub group: Group,
    pub progress: watch::Receiver<Progress>,
}

pub struct Progress {
    pub stdout: Output,
    pub stderr: Output,
    /// Set when the process has ended and all its output is here.
    pub status: Option<i32>,
}

impl Process {
    pub async fn start(processes: &Processes, program: Program, options: Options) -> Result<Self> {
        let is_sandboxed = program.is_sandboxed();
        let start = move |supervisor: Supervisor| {
            let (stdout, writer) = incoming()?;
            let (stderr, error_writer) = if options.merge {
                (None, writer.try_clone().context("cannot make a pipe")?)
            } else {
                incoming().map(|(reader, writer)| (Some(reader), writer))?
            };
            let mask = program.mask.clone();
            let child = program.start([input(options.stdin)?, writer, error_writer])?;
            Ok(Self::collect(supervisor.adopt(child), stdout, stderr, options.limit, mask))
        };
        processes.spawn(is_sandboxed, start).await
    }

    /// One that `start` makes, with standard error going into standard output.
    pub(super) async fn merged(
        processes: &Processes,
        stdin: OwnedFd,
        limit: usize,
        start: impl FnOnce(Streams) -> Result<Child> + Send + 'static,
    ) -> Result<Self> {
        let start = move |supervisor: Supervisor| {
            let (stdout, writer) = incoming()?;
            let error_writer = writer.try_clone().context("cannot make a pipe")?;
            let child = start([stdin, writer, error_writer])?;
            Ok(Self::collect(supervisor.adopt(child), stdout, None, limit, Mask::default()))
        };
        processes.spawn(false, start).await
    }

    fn collect(
        group: Group,
        stdout: pipe::Receiver,
        stderr: Option<pipe::Receiver>,
        limit: usize,
        mask: Mask,
    ) -> Self {
        let (report, progress) =
            watch::channel(Progress { stdout: Output::new(limit), stderr: Output::new(limit), status: None });
        let (first, second) = (group.ended(), group.ended());
        tokio::spawn(async move {
            let (status, _) = tokio::join!(
                pump_masked(Some(stdout), first, &mask, |bytes| report
                    .send_modify(|progress| progress.stdout.push(bytes))),
                pump_masked(stderr, second, &mask, |bytes| report
                    .send_modify(|progress| progress.stderr.push(bytes))),
            );
            report.send_modify(|progress| progress.status = Some(status));
        });
        Self { group, progress }
    }

    pub async fn wait(&self) -> i32 {
        let mut progress = self.progress.clone();
        progress
            .wait_for(|progress| progress.status.is_some())
            .await
            .ok()
            .and_then(|p| p.status)
            .unwrap_or(-1)
    }
}

/// What a child reads `bytes` from.
fn input(bytes: Option<Vec<u8>>) -> Result<OwnedFd> {
    let Some(bytes) = bytes else { return Ok(File::open("/dev/null").context("/dev/null")?.into()) };
    let (reader, mut writer) = outgoing()?;
    tokio::spawn(async move { writer.write_all(&bytes).await });
    Ok(reader)
}

/// A pipe from a child.
pub fn incoming() -> Result<(pipe::Receiver, OwnedFd)> {
    let (reader, writer) = std::io::pipe().context("cannot make a pipe")?;
    Ok((pipe::Receiver::from_owned_fd(reader.into()).context("cannot make a pipe")?, writer.into()))
}

/// A pipe to a child.
pub fn outgoing() -> Result<(OwnedFd, pipe::Sender)> {
    let (reader, writer) = std::io::pipe().context("cannot make a pipe")?;
    Ok((reader.into(), pipe::Sender::from_owned_fd(writer.into()).context("cannot make a pipe")?))
}

async fn pump_masked(
    pipe: Option<pipe::Receiver>,
    ended: impl Future<Output = i32>,
    mask: &Mask,
    take: impl Fn(&[u8]),
) -> i32 {
    if mask.is_empty() {
        return pump(pipe, ended, take).await;
    }
    let mut pending = Vec::new();
    let status = pump(pipe, ended, |bytes| {
        pending.extend(bytes);
        take(&mask.drain(&mut pending, false));
    })
    .await;
    take(&mask.drain(&mut pending, true));
    status
}

/// Reads until the process has ended, and does not wait for a child of it that keeps the pipe open.
pub async fn pump(
    pipe: Option<pipe::Receiver>,
    ended: impl Future<Output = i32>,
    mut take: impl FnMut(&[u8]),
) -> i32 {
    let Some(mut pipe) = pipe else { return ended.await };
    let mut buffer = Vec::with_capacity(1 << 16);
    let reading = async {
        while pipe.read_buf(&mut buffer).await.is_ok_and(|count| count > 0) {
            take(&buffer);
            buffer.clear();
        }
        std::future::pending().await
    };
    let status = futures_lite::future::or(ended, reading).await;
    let (mut block, mut left) = ([0; 4096], MAX_LEFT_IN_PIPE);
    while let (Ok(count @ 1..), 1..) = (rustix::io::read(&pipe, &mut block), left) {
        take(&block[..count]);
        left = left.saturating_sub(count);
    }
    status
}
