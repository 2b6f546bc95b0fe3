//! Selkie's end of a connection: what a server sends unasked, and how long an answer is waited for.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rmcp::model::{self, ElicitRequestParams, ElicitResult, ElicitationAction};
use rmcp::service::{ClientInitializeError, NotificationContext, RequestContext};
use rmcp::transport::streamable_http_client::StreamableHttpError;
use rmcp::{ClientHandler, ErrorData, RoleClient, ServiceError};
use tokio::sync::{Notify, mpsc, oneshot};

use crate::error::{Error, Result};
use crate::process::output::Output;

/// What is kept of a server's standard error, to explain its death.
const LAST_WORDS: usize = 1000;

/// What a server wants seen to on Lua's thread.
pub enum Notice {
    Changed,
    Question(Box<ElicitRequestParams>, oneshot::Sender<ElicitResult>),
}

#[derive(Clone)]
pub struct Client {
    notices: mpsc::UnboundedSender<Notice>,
    is_stale: Arc<AtomicBool>,
    progressed: Arc<Notify>,
    open_questions: Arc<AtomicUsize>,
    pub(super) stderr: Arc<Mutex<Output>>,
    timeout: Duration,
}

impl Client {
    pub fn new(timeout: Duration) -> (Self, mpsc::UnboundedReceiver<Notice>) {
        let (notices, receiver) = mpsc::unbounded_channel();
        let client = Self {
            notices,
            is_stale: Arc::default(),
            progressed: Arc::default(),
            open_questions: Arc::default(),
            stderr: Arc::new(Output::new(LAST_WORDS).into()),
            timeout,
        };
        (client, receiver)
    }

    /// Whether a list has changed since this was last asked.
    pub fn take_change(&self) -> bool {
        self.is_stale.swap(false, Ordering::Relaxed)
    }

    /// Waits for as long as the server reports progress, or the user is being asked something.
    pub(super) async fn patiently<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let silence = async {
            while tokio::time::timeout(self.timeout, self.progressed.notified()).await.is_ok()
                || self.open_questions.load(Ordering::Relaxed) > 0
            {}
            Err(Error::new(format!("timed out after {} s", self.timeout.as_secs_f64())))
        };
        futures_lite::future::or(async { Ok(work.await) }, silence).await
    }

    pub(super) async fn explain(&self, error: &(dyn std::error::Error + 'static)) -> Error {
        let reason = cause_of(error);
        // A dying server's last words may be a moment behind its closed pipe.
        tokio::time::sleep(Duration::from_millis(20)).await;
        let said = self.stderr.lock().map(|kept| kept.since(0, true).0).unwrap_or_default();
        Error::new(match String::from_utf8_lossy(&said).trim() {
            "" => reason,
            said => format!("{reason}; the server's last words: {said}"),
        })
    }

    fn note_change(&self) {
        if !self.is_stale.swap(true, Ordering::Relaxed) {
            let _ = self.notices.send(Notice::Changed);
        }
    }
}

impl ClientHandler for Client {
    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.note_change();
    }

    async fn on_prompt_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.note_change();
    }

    async fn on_progress(&self, _: model::ProgressNotificationParam, _: NotificationContext<RoleClient>) {
        self.progressed.notify_waiters();
    }

    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let (sender, answer) = oneshot::channel();
        self.open_questions.fetch_add(1, Ordering::Relaxed);
        let _ = self.notices.send(Notice::Question(request.into(), sender));
        let answer = context.ct.run_until_cancelled(answer).await;
        self.open_questions.fetch_sub(1, Ordering::Relaxed);
        self.progressed.notify_waiters();
        Ok(answer.and_then(Result::ok).unwrap_or_else(|| ElicitResult::new(ElicitationAction::Cancel)))
    }

    fn get_info(&self) -> model::ClientConfig {
        let mut info = model::ClientConfig::default();
        info.client_info = model::Implementation::new("selkie", env!("CARGO_PKG_VERSION"));
        info.capabilities.elicitation =
            serde_json::from_value(serde_json::json!({ "form": {}, "url": {} })).ok();
        info
    }
}

/// rmcp's own wording of a transport's failure is full of Rust's type names, and leaves the cause out.
fn cause_of(error: &(dyn std::error::Error + 'static)) -> String {
    let failure = match (error.downcast_ref(), error.downcast_ref()) {
        (Some(ClientInitializeError::TransportError { error, .. }), _)
        | (_, Some(ServiceError::TransportSend(error))) => &*error.error,
        _ => return Error::root_cause(error),
    };
    match failure.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
        Some(StreamableHttpError::Client(error)) => Error::root_cause(error),
        _ => Error::root_cause(failure),
    }
}
