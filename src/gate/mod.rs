//! The gate: the one place where a tool call is allowed, asked about or refused.

mod command;
mod concern;
mod consent;
mod git;
mod grant;
mod harmless;
mod hosts;
mod judge;
mod line;
mod network;
mod question;
mod rule;
pub mod shell;
mod unlock;

pub use command::Terms;
pub use concern::Guarded;
pub use consent::{Asker, kept_key};
pub use grant::Grant;
pub use hosts::Hosts;
pub use judge::{Cleared, Gate};
pub use line::OpenQuestions;
pub use network::approved_client;
pub use question::{Answer, Approval, Question};
pub use rule::{Action, Rule};
