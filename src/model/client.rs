//! Sends a request, streams its reply, and tries again when that can help.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, Response};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::sse::MAX_EVENT;
use super::{Api, Assistant, Cause, Delta, Failure, Model, Stream};
use crate::error::Error;
use crate::executor::OnDrop;

const MAX_RETRIES: u32 = 4;
const MAX_RETRIES_UNREACHABLE: u32 = 2;
const FIRST_DELAY: Duration = Duration::from_millis(400);
const MAX_DELAY: Duration = Duration::from_secs(120);
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);
/// How long a finished reply waits for the end of its response, which frees the connection for reuse.
const CLOSING_TIME: Duration = Duration::from_millis(250);
/// Deltas that arrive within this time are delivered as one.
const PACE: Duration = Duration::from_millis(2);

pub enum Progress {
    Delta(Delta),
    Retry { attempt: u32, delay: Duration, reason: String },
}

pub async fn complete(
    client: &Client,
    model: &Model,
    body: Bytes,
    mut report: impl AsyncFnMut(Progress),
) -> Result<Assistant, Failure> {
    let mut attempt = 0;
    loop {
        let Failure { cause, message } = match attempt_once(client, model, body.clone(), &mut report).await {
            Ok(mut reply) => {
                reply.model.clone_from(&model.id);
                reply.usage.cost = reply.usage.cost.or(model.cost(&reply.usage));
                return Ok(reply);
            }
            Err(failure) => failure,
        };
        let reason = format!("{}: {message}", model.id);
        let backoff = (FIRST_DELAY * 2u32.pow(attempt)).mul_f64(1.0 - fastrand::f64() / 4.0);
        let delay = match cause {
            Cause::Unreachable if attempt < MAX_RETRIES_UNREACHABLE => backoff,
            Cause::Passing(Some(asked)) if asked > MAX_DELAY => {
                return Err(Failure::new(cause, format!("{reason} (it asks to wait {} s)", asked.as_secs())));
            }
            Cause::Passing(asked) if attempt < MAX_RETRIES => asked.unwrap_or(backoff),
            _ => return Err(Failure::new(cause, reason)),
        };
        attempt += 1;
        report(Progress::Retry { attempt, delay, reason }).await;
        sleep(delay).await;
    }
}

/// The exchange is a task of its own, so that a burst of deltas is reported as one.
async fn attempt_once(
    client: &Client,
    model: &Model,
    body: Bytes,
    report: &mut impl AsyncFnMut(Progress),
) -> Result<Assistant, Failure> {
    let request = client.post(model.url.clone()).headers(model.headers.clone()).body(body);
    let idle = model.provider.idle_timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let deltas = Arc::<Deltas>::default();
    let mut task =
        tokio::spawn(exchange(request, model.provider.api, idle.unwrap_or(IDLE_TIMEOUT), deltas.clone()));
    let abort = task.abort_handle();
    let _abort = OnDrop(move || abort.abort());
    let mut streaming = false;
    loop {
        let arrival = async {
            if std::mem::replace(&mut streaming, true) {
                sleep(PACE).await;
            }
            deltas.arrived.notified().await;
            None
        };
        let outcome = futures_lite::future::or(async { Some((&mut task).await) }, arrival).await;
        for delta in deltas.take() {
            report(Progress::Delta(delta)).await;
        }
        if let Some(outcome) = outcome {
            return outcome.unwrap_or_else(|error| Err(Failure::new(Cause::Other, error.to_string())));
        }
    }
}

/// The deltas that have not been reported yet, with neighbours of one kind joined.
#[derive(Default)]
struct Deltas {
    waiting: Mutex<Vec<Delta>>,
    arrived: Notify,
}

impl Deltas {
    fn push(&self, delta: Delta) {
        let mut waiting = self.waiting.lock().expect("nothing panics under the lock");
        let apart = match waiting.last_mut() {
            Some(last) => last.absorb(delta),
            None => {
                self.arrived.notify_one();
                Some(delta)
            }
        };
        waiting.extend(apart);
    }

    fn take(&self) -> Vec<Delta> {
        std::mem::take(&mut self.waiting.lock().expect("nothing panics under the lock"))
    }
}

async fn exchange(
    request: reqwest::RequestBuilder,
    api: Api,
    idle: Duration,
    deltas: Arc<Deltas>,
) -> Result<Assistant, Failure> {
    let stalled = || Failure::passing(format!("the server sent nothing for {} s", idle.as_secs_f64()));
    let mut response = timeout(idle, request.send()).await.map_err(|_| stalled())?.map_err(transport)?;
    let mut emit = |delta| deltas.push(delta);
    let mut stream = Stream::new(api);
    let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
    let (status, is_page) = (response.status(), kind.starts_with("text/html"));
    if !status.is_success() || is_page || kind.starts_with("application/json") {
        let body = timeout(idle, read_whole(&mut response)).await.map_err(|_| stalled())??;
        return match (status.is_success(), is_page) {
            (true, false) => stream.whole(&body, &mut emit),
            (true, true) => {
                Err(Failure::new(Cause::Other, "the server sent a web page (check the base URL)"))
            }
            (false, _) => Err(Failure::from_response(status.as_u16(), response.headers(), &body)),
        };
    }
    // One timer serves the whole stream. When it rings early, it is set again.
    let (mut timer, mut heard) = (std::pin::pin!(sleep(idle)), Instant::now());
    while !stream.ended() {
        tokio::select! {
            biased;
            chunk = response.chunk() => match chunk.map_err(transport)? {
                Some(bytes) => stream.feed(&bytes, &mut emit).map(|()| heard = Instant::now())?,
                None => break,
            },
            () = &mut timer => match heard.elapsed() < idle {
                true => timer.as_mut().reset(heard + idle),
                false => return Err(stalled()),
            },
        }
    }
    let _ = timeout(CLOSING_TIME, async { while let Ok(Some(_)) = response.chunk().await {} }).await;
    stream.finish(&mut emit)
}

async fn read_whole(response: &mut Response) -> Result<Vec<u8>, Failure> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(transport)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_EVENT {
            return Err(Failure::new(Cause::Other, "the response is larger than the limit of 16 MiB"));
        }
    }
    Ok(body)
}

fn transport(error: reqwest::Error) -> Failure {
    let reason = Error::root_cause(&error);
    let origin = error.url().map(|url| url.origin().ascii_serialization()).unwrap_or_default();
    match error.is_connect() {
        true if reason.contains("certificate") => Failure::new(Cause::Other, format!("{origin}: {reason}")),
        true => Failure::new(Cause::Unreachable, format!("cannot connect to {origin}: {reason}")),
        false => Failure::passing(format!("the connection broke: {reason}")),
    }
}
