//! Answers that need no model: those that a checkpoint has kept, and those of a recording.

mod kept;
mod outline;
mod recording;

pub use kept::{KeptAnswers, Worker};
pub use outline::Request;
pub use recording::{Recorder, Replay};
