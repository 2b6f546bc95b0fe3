//! Skills: SKILL.md files, and the library of all that were found.

mod discover;
mod file;
pub mod frontmatter;
pub mod install;
mod library;
pub mod lint;
mod scan;
pub mod trust;

pub use discover::skill_file;
use file::OPENING;
pub use file::{MAX_SKILL_BYTES, Origin, PLUGIN, SERVERS, Skill};
pub use library::{Library, SkillFolders};
pub use scan::{DISABLED, Scan};
