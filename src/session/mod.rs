//! A conversation: its log on disk, and the state that the log replays into.

mod claims;
mod folder;
mod inbox;
mod limits;
mod live;
pub mod log;
mod mode;
mod names;
mod record;
mod rewinds;
mod state;
mod untold;
mod writer;

pub use folder::{Listing, SessionFolder};
pub use inbox::{Delivery, Waiting};
pub use limits::{Budget, Limits};
pub use live::{Session, Turn, TurnToken, Varies};
pub use mode::{Mode, ModeChoice};
pub use record::{Activation, Header, Record, Scope};
pub use state::State;
