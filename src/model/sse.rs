//! Splits a stream of server-sent events, however its bytes are cut into reads.

use super::{Cause, Failure};

pub const MAX_EVENT: usize = 16 << 20;

#[derive(Default)]
pub struct Sse {
    /// The start of a line whose end has not arrived.
    line: Vec<u8>,
    data: Vec<u8>,
    after_return: bool,
}

type Handler<'a> = &'a mut dyn FnMut(&[u8]) -> Result<(), Failure>;

impl Sse {
    /// Calls `handle` with the data of each event that `bytes` completes.
    pub fn feed(&mut self, mut bytes: &[u8], handle: Handler) -> Result<(), Failure> {
        while let Some(&first) = bytes.first() {
            if std::mem::take(&mut self.after_return) && first == b'\n' {
                bytes = &bytes[1..];
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', bytes);
            self.line.extend_from_slice(&bytes[..end.unwrap_or(bytes.len())]);
            if self.line.len() + self.data.len() > MAX_EVENT {
                return Err(Failure::new(Cause::Other, "an event is larger than the limit of 16 MiB"));
            }
            let Some(end) = end else { break };
            self.after_return = bytes[end] == b'\r';
            bytes = &bytes[end + 1..];
            self.end_line(handle)?;
        }
        Ok(())
    }

    fn end_line(&mut self, handle: Handler) -> Result<(), Failure> {
        let line = self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line);
        if let Some(data) = line.strip_prefix(b"data:") {
            self.data.extend_from_slice(data);
            self.data.push(b'\n');
        } else if line.is_empty() {
            if !self.data.trim_ascii().is_empty() {
                handle(self.data.trim_ascii())?;
            }
            self.data.clear();
        }
        self.line.clear();
        Ok(())
    }
}
