//! Talking to models: one neutral message type, converted to a wire format only at the request.

mod client;
mod failure;
mod message;
mod prefix;
mod provider;
mod request;
mod sse;
mod wire;

pub use client::{Progress, complete};
pub use failure::{Cause, Failure};
pub use message::{Assistant, Block, Content, Image, Message, ToolCall, ToolSpec, Usage, fresh_call_id};
pub use prefix::Prefix;
pub use provider::{Api, Model, Prices, Provider, Reveal};
pub use request::Request;
pub use wire::{CALL_TOOL, Delta, Stream};
