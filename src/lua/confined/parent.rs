//! Starts a confined child, and answers the calls of the model's Lua.

use std::rc::Rc;
use std::time::Duration;

use futures_util::StreamExt;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use super::child;
use super::job::{Job, MAX_CONCURRENT_CALLS, Script};
use crate::agent::Dispatch;
use crate::capability::{Call, Caller, ToolResult};
use crate::command::Started;
use crate::error::{Context, Result, fail};
use crate::gate::OpenQuestions;
use crate::lua::host::Host;
use crate::process::{Process, confined};
use crate::session::Session;

const MAX_CONVERTED: usize = 64 << 20;
const MARKDOWN_TIMEOUT: Duration = Duration::from_secs(10);
const PDF_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
struct Request {
    id: u64,
    name: String,
    args: Value,
}

/// A page can be nested so that the parser overflows its stack or takes hours.
pub async fn markdown(host: &Host, html: &[u8]) -> Result<Vec<u8>> {
    let (child, _) = start(host, Job::Markdown, html, MAX_CONVERTED).await?;
    if tokio::time::timeout(MARKDOWN_TIMEOUT, child.wait()).await != Ok(0) {
        fail!("the HTML is too deeply nested or too large to convert");
    }
    Ok(child.progress.borrow().stdout.since(0, true).0)
}

/// The text of each page.
pub async fn pdf_pages(host: &Host, pdf: &[u8]) -> Result<Vec<String>> {
    let (_child, socket) = start(host, Job::Pdf, pdf, 0).await?;
    let (mut socket, mut pages) = (socket.take(MAX_CONVERTED as u64), Vec::new());
    if tokio::time::timeout(PDF_TIMEOUT, socket.read_to_end(&mut pages)).await.is_err() {
        fail!("the PDF takes more than {} s to read", PDF_TIMEOUT.as_secs());
    }
    match serde_json::from_slice::<Vec<String>>(&pages) {
        Ok(pages) if !pages.is_empty() => Ok(pages),
        _ => fail!("the PDF is damaged, encrypted or of a kind that Selkie cannot read"),
    }
}

/// If it `may_call`, the script may call what the model could in the current call's session.
pub async fn start_script(host: &Rc<Host>, script: Script, limit: usize, may_call: bool) -> Result<Started> {
    let executor = &host.system.executor;
    let call = Call::current(executor);
    if let Some(call) = &call {
        // Each script could start many more.
        if call.parent.as_ref().is_some_and(|outer| outer.runs_script.get()) {
            fail!("a script cannot run another script");
        }
        call.runs_script.set(true);
    }
    let job = Job::Lua { name: script.name, args: script.args };
    let (process, socket) = start(host, job, &script.code, limit).await?;

    let (owner, ended) = (host.clone(), process.group.ended());
    let session = call.and_then(|call| call.origin.session.clone());
    let serving = async move {
        let answer =
            |line| owner.system.executor.start(answer(owner.clone(), session.clone(), may_call, line));
        tokio::select! {
            _ = ended => {}
            () = serve(socket, answer) => {}
        }
    };
    let started = Started::plain(process);
    executor
        .spawn(executor.in_scope(executor.scope().with::<OpenQuestions>(started.questions.clone()), serving));
    Ok(started)
}

async fn start(host: &Host, job: Job, input: &[u8], limit: usize) -> Result<(Process, UnixStream)> {
    let (process, mut socket) =
        confined::start(&host.system.processes, host.confined_start, child::main, limit).await?;
    socket.write_all(&job.encode(input)).await.context("the confined child did not start")?;
    Ok((process, socket))
}

/// Gives the line that answers a line of the child's.
async fn answer(
    host: Rc<Host>,
    session: Option<Rc<Session>>,
    may_call: bool,
    line: String,
) -> Result<String> {
    let Request { id, name, args } = serde_json::from_str(&line).context("the script's call")?;
    let result = if may_call {
        host.agent.dispatcher.dispatch(Dispatch::new(name, args, session, Caller::Model)).await.result
    } else {
        ToolResult::failed("no tools can be called here")
    };
    Ok(format!(
        "{}\n",
        json!({ "id": id, "result": ToolResult { images: Vec::new(), diff: None, ..result } })
    ))
}

/// Reading goes on while a result is being written, or child and parent could each wait for the other.
async fn serve<F: Future<Output = Result<String>>>(socket: UnixStream, answer: impl Fn(String) -> F) {
    let (reader, mut writer) = socket.into_split();
    let (sender, mut queue) = tokio::sync::mpsc::channel(MAX_CONCURRENT_CALLS);
    let reading = async move {
        let mut lines = BufReader::new(reader).lines();
        while let Ok(Some(line)) = lines.next_line().await {
            let _ = sender.send(line).await;
        }
    };
    let answering = async {
        let requests = futures_util::stream::poll_fn(|context| queue.poll_recv(context));
        let mut answers = requests.map(answer).buffer_unordered(MAX_CONCURRENT_CALLS);
        while let Some(Ok(line)) = answers.next().await {
            let _ = writer.write_all(line.as_bytes()).await;
        }
        let _ = writer.shutdown().await;
    };
    tokio::join!(reading, answering);
}
