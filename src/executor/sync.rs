//! Small helpers for state that tasks and threads share.

use std::sync::{Mutex, MutexGuard};

use tokio::sync::Notify;

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics under the lock")
}

/// Checks `holds` now, and again each time that `changed` notifies its waiters.
pub async fn wait_until(changed: &Notify, holds: impl Fn() -> bool) {
    loop {
        // Made before the check, so that a change on another thread in between is not missed.
        let notified = changed.notified();
        if holds() {
            return;
        }
        notified.await;
    }
}
