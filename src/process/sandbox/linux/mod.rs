//! The Linux sandbox. With namespaces, a session has its own files, processes and network. Without them, Landlock and
//! seccomp make a weaker one.

mod caches;
mod calls;
mod enclosure;
mod held;
mod landlock;
mod mounts;
mod namespaces;
mod notifications;
mod ports;
pub mod seccomp;
mod setup;

pub use enclosure::{Enclosure, Platform, Walls};
pub use setup::add_to_launch;

/// Whether commands can reach each other's ports without the proxy.
pub const HAS_LOOPBACK: bool = true;

fn check(result: impl Into<libc::c_long>) -> std::io::Result<libc::c_long> {
    match result.into() {
        ..0 => Err(std::io::Error::last_os_error()),
        result => Ok(result),
    }
}
