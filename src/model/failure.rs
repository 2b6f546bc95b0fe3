//! What went wrong with a request, and what the user can do about it.

use std::time::Duration;

use super::Model;
use super::server_error::ServerError;
use crate::error::Error;
use crate::text;

const MAX_MESSAGE: usize = 1000;
/// A shorter key is a placeholder, and could be any word of a message.
const MIN_SECRET_BYTES: usize = 8;

#[derive(Debug, Clone)]
pub struct Failure {
    pub cause: Cause,
    pub message: String,
    /// What the server said, if it was the server that said no.
    server: Option<Box<ServerError>>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cause {
    Unreachable,
    /// A fault that is likely to pass at once.
    Passing,
    /// A rate limit, or a server that is overloaded or still loading. It may last a minute or more.
    Busy,
    /// The request does not fit the window, whose size the server may have told.
    Overflow(Option<u64>),
    Key,
    /// The account has no credit or quota left.
    Credit,
    UnknownModel,
    /// The server checks the model's tool calls itself, and found a wrong one.
    BadCall,
    /// The server did not accept the images, the stored reasoning, or the effort.
    Images,
    Reasoning,
    Effort,
    /// The server did not accept something else in the request.
    Rejected,
    /// The reply ended for a reason that is not known.
    Ending,
    Other,
}

impl Failure {
    pub(super) fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self { cause, message: message.into(), server: None }
    }

    pub(super) fn passing(message: impl Into<String>) -> Self {
        Self::new(Cause::Passing, message)
    }

    /// Reads an error that came inside a 200.
    pub(super) fn from_event(event: &[u8]) -> Self {
        ServerError::from_event(event).into()
    }

    /// Whether the server's words name this field of the request.
    pub fn names(&self, field: &str) -> bool {
        self.server.as_ref().is_some_and(|server| server.words.contains(field))
    }

    pub(super) fn is_rate_limit(&self) -> bool {
        self.cause == Cause::Busy && self.server.as_ref().is_some_and(|server| server.status == Some(429))
    }

    /// How long the server asked to wait.
    pub(super) fn wait(&self) -> Option<Duration> {
        self.server.as_ref()?.wait
    }

    /// Finds the cause by this model's wordings, and names the model. Some servers repeat the key: it is taken out.
    pub(super) fn interpreted(mut self, model: &Model, key: Option<&str>) -> Self {
        if let Some(server) = &self.server {
            self.cause = server.cause(model);
        }
        let headers = model.provider.headers.values().filter_map(|value| value.split(' ').next_back());
        let query =
            model.url.query().unwrap_or_default().split('&').filter_map(|pair| pair.split('=').nth(1));
        for secret in
            headers.chain(query).chain(key).map(str::trim).filter(|secret| secret.len() >= MIN_SECRET_BYTES)
        {
            self.message = self.message.replace(secret, "[hidden]");
        }
        let message = text::one_line(&text::clip(&self.message, MAX_MESSAGE));
        Self { message: format!("{}: {message}", model.id), ..self }
    }

    /// Adds the next step, once trying again is over.
    pub(super) fn with_advice(self, model: &Model) -> Self {
        let (provider, own) = (&model.provider, &model.quirks.advice);
        let either = |own: &Option<String>, usual: String| own.clone().unwrap_or(usual);
        let advice = match self.cause {
            Cause::Unreachable => {
                either(&own.unreachable, "check that the server runs, and its address".into())
            }
            Cause::Key => match provider.api_key_env.as_ref().filter(|_| provider.api_key.is_none()) {
                Some(variable) => either(&own.key, format!("check the API key in {variable}")),
                None => either(&own.key, "check the API key".into()),
            },
            Cause::UnknownModel => either(
                &own.model,
                format!(
                    "check the model's name and the base URL; `selkie models {}` lists models",
                    provider.name
                ),
            ),
            Cause::Credit => "add credit or raise the quota with the provider, or use another model".into(),
            Cause::Ending => {
                "if the reply is whole, add this reason to the provider's `quirks.finish_reasons`".into()
            }
            Cause::Busy => match self.wait().filter(|wait| !wait.is_zero()) {
                Some(wait) => format!("it asks to wait {} s", wait.as_secs()),
                None => "try again later, or use another model".into(),
            },
            _ => return self,
        };
        Self { message: format!("{} ({advice})", self.message), ..self }
    }
}

impl From<ServerError> for Failure {
    fn from(error: ServerError) -> Self {
        Self { cause: error.usual_cause, message: error.message.clone(), server: Some(error.into()) }
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Self::passing(format!("the server sent an event that cannot be read: {error}"))
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure.message)
    }
}
