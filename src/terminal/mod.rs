//! What the command line and the REPL share: showing events, asking the user, and signals.

mod highlight;
mod lines;
mod markdown;
mod output;
pub mod questions;
mod screen;
mod signals;

pub use lines::coloured_diff;
use output::width;
pub use output::{print, print_line, report, say, style};
pub use screen::{Screen, View};
pub use signals::Signals;
