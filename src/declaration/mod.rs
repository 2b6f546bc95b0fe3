//! What a tool says of itself: its name and parameters, its effects, and the patterns that guard it.

mod effects;
mod parse;
mod pattern;

pub use effects::Effects;
pub use parse::{Declaration, declared_by};
pub use pattern::{Regex, Severity};
