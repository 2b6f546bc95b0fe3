//! Sends a request once, and streams its reply.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use reqwest::header::CONTENT_TYPE;
use reqwest::{RequestBuilder, Response};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until, timeout};

use super::quota::Quota;
use super::server_error::ServerError;
use super::sse::MAX_EVENT;
use super::{Assistant, Cause, Delta, Failure, Model, Progress, Stream};
use crate::error::Error;
use crate::executor::OnDrop;

pub(super) const IDLE_TIMEOUT: Duration = Duration::from_secs(300);
/// How long a finished reply waits for the end of its response, which frees the connection for reuse.
const CLOSING_TIME: Duration = Duration::from_millis(250);
/// Deltas that arrive within this time are delivered as one.
const PACE: Duration = Duration::from_millis(2);
/// Bytes on the wire for one reply. A server that streams for ever is stopped here.
const MAX_STREAM: usize = 256 << 20;

/// A task of its own takes the bytes in, so that they are decoded and reported in batches.
pub(super) async fn stream_reply(
    request: RequestBuilder,
    model: &Model,
    quota: &mut Option<Quota>,
    report: &impl AsyncFn(Progress),
) -> Result<Assistant, Failure> {
    let idle = model.provider.idle_timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let (idle, inbox) = (idle.unwrap_or(IDLE_TIMEOUT), Arc::<Inbox>::default());
    let mut task = tokio::spawn(exchange(request, inbox.clone()));
    let abort = task.abort_handle();
    let _abort = OnDrop(move || abort.abort());
    let (mut stream, mut deltas, mut batch) =
        (Stream::new(model.provider.api, &model.quirks), Vec::new(), Vec::new());
    let mut next = None;
    let reply = loop {
        let arrival = async {
            if let Some(next) = next {
                sleep_until(next).await;
            }
            inbox.arrived.notified().await;
            None
        };
        let ending = async { Some((&mut task).await) };
        let Ok(end) = timeout(idle, futures_lite::future::or(ending, arrival)).await else {
            return Err(Failure::passing(format!("the server sent nothing for {} s", idle.as_secs_f64())));
        };
        inbox.take(&mut batch);
        *quota = inbox.quota.get().copied().flatten();
        next = (!batch.is_empty()).then(|| Instant::now() + PACE);
        let mut emit = |delta| Delta::append(&mut deltas, delta);
        stream.feed(&batch, &mut emit)?;
        match end.map(|end| end.unwrap_or_else(|error| Err(Failure::new(Cause::Other, error.to_string())))) {
            Some(Ok(Some(whole))) => break stream.whole(&whole, &mut emit),
            Some(Err(failure)) if !stream.ended() => break Err(failure),
            Some(_) => break stream.finish(&mut emit),
            None if stream.ended() => {
                let _ = timeout(CLOSING_TIME, &mut task).await;
                break stream.finish(&mut emit);
            }
            None => {}
        }
        for delta in deltas.drain(..) {
            report(Progress::Delta(delta)).await;
        }
    };
    for delta in deltas {
        report(Progress::Delta(delta)).await;
    }
    reply
}

/// The bytes of a stream that have not been decoded yet.
#[derive(Default)]
struct Inbox {
    bytes: Mutex<Vec<u8>>,
    arrived: Notify,
    quota: OnceLock<Option<Quota>>,
}

impl Inbox {
    fn push(&self, more: &[u8]) {
        let mut bytes = self.bytes.lock().expect("nothing panics under the lock");
        if bytes.is_empty() {
            self.arrived.notify_one();
        }
        bytes.extend_from_slice(more);
    }

    fn take(&self, batch: &mut Vec<u8>) {
        batch.clear();
        std::mem::swap(batch, &mut self.bytes.lock().expect("nothing panics under the lock"));
    }
}

/// Gives the body of a server that answered without streaming.
async fn exchange(request: RequestBuilder, inbox: Arc<Inbox>) -> Result<Option<Vec<u8>>, Failure> {
    let mut response = request.send().await.map_err(transport)?;
    inbox.quota.get_or_init(|| Quota::read(response.headers()));
    inbox.arrived.notify_one();
    let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
    if !response.status().is_success() {
        let body = read_whole(&mut response).await?;
        return Err(ServerError::from_response(response.status().as_u16(), response.headers(), &body).into());
    } else if kind.starts_with("text/html") {
        return Err(Failure::new(Cause::Other, "the server sent a web page (check the base URL)"));
    } else if kind.starts_with("application/json") {
        return read_whole(&mut response).await.map(Some);
    }
    let mut size = 0;
    while let Some(bytes) = response.chunk().await.map_err(transport)? {
        size += bytes.len();
        if size > MAX_STREAM {
            return Err(Failure::new(Cause::Other, "the reply is larger than the limit of 256 MiB"));
        }
        inbox.push(&bytes);
    }
    Ok(None)
}

pub(super) async fn read_whole(response: &mut Response) -> Result<Vec<u8>, Failure> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(transport)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_EVENT {
            return Err(Failure::new(Cause::Other, "the response is larger than the limit of 16 MiB"));
        }
    }
    Ok(body)
}

pub(super) fn transport(error: reqwest::Error) -> Failure {
    let reason = Error::root_cause(&error);
    let origin = error.url().map(|url| url.origin().ascii_serialization()).unwrap_or_default();
    if is_bad_certificate(&error) {
        Failure::new(Cause::Other, format!("{origin}: {reason}"))
    } else if error.is_connect() {
        Failure::new(Cause::Unreachable, format!("cannot connect to {origin}: {reason}"))
    } else {
        Failure::passing(format!("the connection broke: {reason}"))
    }
}

fn is_bad_certificate(error: &(dyn std::error::Error + 'static)) -> bool {
    if let Some(tls) = error.downcast_ref::<rustls::Error>() {
        return matches!(tls, rustls::Error::InvalidCertificate(_) | rustls::Error::NoCertificatesPresented);
    }
    // An I/O error does not count the error that it wraps as its source.
    match error.downcast_ref::<std::io::Error>() {
        Some(io) => io.get_ref().is_some_and(|wrapped| is_bad_certificate(wrapped)),
        None => error.source().is_some_and(is_bad_certificate),
    }
}
