//! A descriptor that is readable while tasks are ready, for a host that has a loop of its own.

use std::io::{Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;

use crate::error::{Context, Result};

pub struct Doorbell {
    button: UnixStream,
    bell: UnixStream,
    /// There is one byte in the socket while this is set, and none otherwise.
    is_ringing: bool,
}

impl Doorbell {
    pub fn new() -> Result<Self> {
        let (button, bell) = UnixStream::pair().context("cannot make a descriptor")?;
        // A host may read the descriptor itself, and a poll must not then wait for the byte.
        bell.set_nonblocking(true).context("cannot make a descriptor")?;
        Ok(Self { button, bell, is_ringing: false })
    }

    pub fn descriptor(&self) -> RawFd {
        self.bell.as_raw_fd()
    }

    pub fn ring(&mut self) {
        if !std::mem::replace(&mut self.is_ringing, true) {
            let _ = (&self.button).write(&[0]);
        }
    }

    pub fn silence(&mut self) {
        if std::mem::take(&mut self.is_ringing) {
            let _ = (&self.bell).read(&mut [0]);
        }
    }
}
