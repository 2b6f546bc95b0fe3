//! Connections to MCP servers, on rmcp.

mod client;
mod connection;
pub mod oauth;
mod sse;

pub use client::{Client, Notice};
pub use connection::{Connection, Server};
