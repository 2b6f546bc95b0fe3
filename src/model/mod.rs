//! Talking to models: one neutral message type, converted to a wire format only at the request.

mod attempts;
mod client;
mod effort;
mod embeddings;
mod failure;
mod image;
mod key;
mod limiter;
mod message;
mod pace;
mod prefix;
mod prices;
mod provider;
mod quirks;
mod quota;
mod request;
mod retry;
mod server_error;
mod sse;
mod wire;

pub use attempts::{Progress, Route};
pub use effort::Effort;
pub use failure::{Cause, Failure};
pub use image::Image;
pub use key::FetchKey;
pub use limiter::Limiters;
pub use message::{Assistant, Block, Content, Message, ToolCall, ToolSpec, Usage, fresh_call_id};
pub use prefix::Prefix;
pub use prices::Prices;
pub use provider::{Api, Model, Provider, Reveal};
pub use quirks::Quirks;
pub use request::Request;
pub use wire::{CALL_TOOL, Delta, Stream};
