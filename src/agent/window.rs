//! How a session's context window is shared out.

use crate::session::Session;

/// The share of the window, in hundredths, at which a history is compacted unasked.
const FULL: u64 = 80;
/// Code and data take more tokens than prose does.
const BYTES_A_TOKEN: u64 = 3;
/// A result gets this many bytes however full the window is.
pub const MIN_RESULT_BYTES: usize = 1000;

/// The tokens that may be in use before the history is compacted.
pub fn usable(window: u64) -> u64 {
    window / 100 * FULL
}

/// The bytes that the results of one reply may take together, if the window is known. They must fit beside all that
/// compaction keeps, since the model has to see them before they can be summarised.
pub fn room_for_results(session: &Session) -> Option<usize> {
    let state = session.state();
    let skills: usize = state.active.values().map(|(text, _)| text.len()).sum();
    let request = session.current_request().map_or(0, |request| request.tokens());
    let free =
        usable(session.context_window()?).saturating_sub(state.prefix_tokens + skills as u64 / 4 + request);
    // A quarter stays for the summary and the reply itself.
    usize::try_from((free - free / 4).saturating_mul(BYTES_A_TOKEN)).ok()
}
