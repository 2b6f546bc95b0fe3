//! Work that cannot be trusted to end or to leave Selkie whole: the model's Lua, and converting a stranger's HTML or
//! PDF. Each runs in a confined child.
//!
//! The child reads its job from a socket. The calls of the model's Lua and their results then travel over that
//! socket as JSON lines.

mod child;
mod job;
mod parent;

pub use child::main as child_main;
pub use job::Script;
pub use parent::{markdown, pdf_pages, start_script};
