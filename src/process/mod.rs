//! Child processes. Each leads a session of its own, and none outlives Selkie.

mod child;
pub mod confined;
mod group;
pub mod output;
mod program;
mod run;
pub mod sandbox;
mod watchdog;

pub use group::{Group, Processes};
pub use program::{Launch, Options, Program, which};
pub use run::{Process, incoming, outgoing, pump};
