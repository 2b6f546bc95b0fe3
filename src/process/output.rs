//! What a process printed: its head and its tail, in bounded memory.

use std::collections::VecDeque;

use crate::text;

pub struct Output {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    half: usize,
    total: u64,
}

impl Output {
    pub fn new(limit: usize) -> Self {
        Self { head: Vec::new(), tail: VecDeque::new(), half: limit.div_ceil(2), total: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        let (head, rest) = bytes.split_at(bytes.len().min(self.half - self.head.len()));
        self.head.extend(head);
        let rest = &rest[rest.len().saturating_sub(self.half)..];
        self.tail.drain(..(self.tail.len() + rest.len()).saturating_sub(self.half));
        self.tail.extend(rest);
    }

    /// What came after `cursor` bytes, and the next cursor. Until the `end`, half a character waits for its rest.
    pub fn since(&self, cursor: u64, end: bool) -> (Vec<u8>, u64) {
        let cursor = cursor.min(self.total);
        let tail_start = self.total - self.tail.len() as u64;
        let mut bytes = self.head.get(cursor as usize..).unwrap_or_default().to_vec();
        let lost = tail_start.saturating_sub(cursor.max(self.head.len() as u64));
        if lost > 0 {
            bytes.extend(text::cut_note(lost).bytes());
        }
        bytes.extend(self.tail.range(cursor.saturating_sub(tail_start) as usize..));
        let unfinished =
            |invalid: &&[u8]| !end && str::from_utf8(invalid).is_err_and(|e| e.error_len().is_none());
        let last = bytes[bytes.len().saturating_sub(4)..].utf8_chunks().last();
        let held = last.map(|chunk| chunk.invalid()).filter(unfinished).map_or(0, <[u8]>::len);
        bytes.truncate(bytes.len() - held);
        (bytes, self.total - held as u64)
    }

    pub fn is_cut(&self) -> bool {
        self.total > (self.head.len() + self.tail.len()) as u64
    }
}
