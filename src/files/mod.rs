//! Reading, writing and searching files.

mod access;
mod claim;
mod draft;
mod edit;
mod endings;
pub mod git;
mod glob;
pub mod mask;
mod near;
mod output;
pub mod page;
mod plain;
mod queue;
pub mod search;
pub mod secret;
mod stamp;
pub mod tree;
mod walk;
mod watch;

pub use access::Files;
pub use claim::Claim;
pub use draft::{DRAFT_PREFIX, Draft, remove_stale_drafts};
pub use edit::{Change, Edit, Replacement};
pub use glob::Glob;
pub use output::is_output;
pub use plain::{
    MAX_READ, create_private_folder, diff, is_open_for_writing, open, open_in, open_private, open_real, read,
    read_all, read_if_present, read_real, remove_tree, too_large, write,
};
pub use stamp::Stamp;
pub use walk::{Guards, Walk, files_below};
pub use watch::Watch;
