//! Reading, writing and searching files.

mod access;
mod draft;
mod edit;
pub mod git;
mod glob;
pub mod page;
mod plain;
mod queue;
pub mod search;
pub mod secret;
pub mod undo;

pub use access::Files;
pub use draft::Draft;
pub use edit::Edit;
pub use glob::Glob;
pub use plain::{
    MAX_READ, create_private_folder, diff, open, open_in, open_private, read, read_all, read_if_present,
    too_large, write,
};
