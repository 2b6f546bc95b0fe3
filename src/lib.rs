//! Selkie is an agent shell that you script in Lua. This crate is its core: the same one that the
//! `selkie` command runs on.
//!
//! ```no_run
//! # async fn example() -> selkie::Result<()> {
//! let selkie = selkie::Selkie::builder().model("ollama/qwen3").build()?;
//! let session = selkie.session(Default::default()).await?;
//! println!("{}", session.ask("What is in this folder?").await?.text);
//! # Ok(()) }
//! ```
//!
//! A [`Selkie`] stays on the thread that made it, as its Lua state does. Its futures can be awaited from any
//! executor. It has no global state, never prints and installs no signal handler.

// Without the command line, what only that uses is left over.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod agent;
mod builtin;
mod capability;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod command;
mod csv;
mod declaration;
mod error;
mod event;
mod executor;
mod files;
mod folders;
mod gate;
mod html;
mod http;
mod lua;
mod mcp;
mod model;
#[cfg(feature = "module")]
mod module;
mod package;
#[doc(hidden)]
pub mod parsers;
mod process;
mod rank;
#[cfg(feature = "cli")]
mod repl;
mod runtime;
mod schema;
mod session;
mod skill;
mod snapshot;
mod store;
mod system;
#[cfg(feature = "cli")]
mod terminal;
mod text;

pub use agent::{Ask, Reply, SessionOptions};
pub use capability::ToolResult;
pub use error::{Error, Refusal, Result};
pub use event::{Event, EventKind, Level};
pub use gate::{Answer, Approval, Question};
pub use mlua;
pub use model::{Api, Effort, Image, Prices, Provider, Reveal, Usage};
pub use runtime::{Builder, Selkie, Session};
pub use session::{Limits, Mode};
