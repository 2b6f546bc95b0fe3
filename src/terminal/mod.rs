//! What the command line and the REPL share: showing events, asking the user, and signals.

mod highlight;
mod lines;
pub mod live;
mod markdown;
mod output;
pub mod questions;
pub mod rows;
mod screen;
mod signals;
mod table;
pub mod theme;

pub use lines::{coloured_diff, gist};
pub use markdown::Markdown;
use output::width;
pub use output::{print, print_line, report, say, style};
pub use screen::{Screen, Takeover, View};
pub use signals::{Signals, Stopper};
