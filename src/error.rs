//! The one error type. Its message says what failed, where, and what to do.

use std::fmt::{self, Display};
use std::path::Path;

use serde::Serialize;

/// A result with Selkie's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why something did not finish.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// It was cancelled, or the user pressed Ctrl-C.
    Interrupted,
    /// It failed, for the reason given.
    Failed(String),
    /// Selkie would not do it. The text says why.
    Refused(Refusal, String),
    /// It reached a limit on steps, tokens or cost. The text says which.
    Limit(String),
}

/// Why Selkie itself did not run a call, or did not hand its output over.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Refusal {
    /// There is no such tool, or the caller cannot see it.
    UnknownTool,
    /// The arguments do not match the tool's schema.
    WrongArguments,
    /// A rule, a pattern or a hook forbids it.
    Blocked,
    /// The user was asked, and said no.
    Denied,
    /// It needs the user's approval, and nobody is there to ask.
    Unattended,
    /// The tool ran, but its output is over the limit.
    TooLong,
}

impl Refusal {
    pub(crate) fn because(self, message: impl Display) -> Error {
        Error::Refused(self, message.to_string())
    }
}

impl Error {
    /// A failure with this message.
    pub fn new(message: impl Display) -> Self {
        Self::Failed(message.to_string())
    }

    /// The innermost cause of an error, which is the one that people can act on.
    pub(crate) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
        std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Interrupted => "interrupted",
            Self::Failed(message) | Self::Refused(_, message) | Self::Limit(message) => message,
        })
    }
}

impl std::error::Error for Error {}

/// Puts what was being done in front of an error.
pub(crate) trait Context<T>: Sized {
    fn context(self, what: impl Display) -> Result<T>;

    fn at(self, path: &Path) -> Result<T> {
        self.context(path.display())
    }
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn context(self, what: impl Display) -> Result<T> {
        self.map_err(|error| Error::Failed(format!("{what}: {error}")))
    }
}

/// Returns a failure with a formatted message.
macro_rules! fail {
    ($($message:tt)*) => { return Err($crate::error::Error::Failed(format!($($message)*)).into()) };
}
pub(crate) use fail;
