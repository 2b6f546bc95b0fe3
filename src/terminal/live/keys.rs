//! From the bytes that a terminal sends to keys, and to their names.

use terminput::{Encoding, Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};

const PASTE_START: &[u8] = b"\x1b[200~";
const PASTE_END: &[u8] = b"\x1b[201~";
/// No key is sent as more bytes than this.
const MAX_KEY: usize = 32;

pub enum Pressed {
    /// `bytes` are what the line editor understands it as.
    Key {
        name: String,
        bytes: Vec<u8>,
    },
    Paste(String),
}

#[derive(Default)]
pub struct Parser {
    unread: Vec<u8>,
    /// How much of an unfinished paste has been searched for its end.
    searched: usize,
}

impl Parser {
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<Pressed> {
        self.unread.extend(bytes);
        let (mut pressed, mut start) = (Vec::new(), 0);
        while let Some((length, next)) = self.next(start) {
            pressed.extend(next);
            start += length;
        }
        self.unread.drain(..start);
        pressed
    }

    /// Whether the last byte may be Escape or the start of a sequence. Only a pause tells which.
    pub fn is_undecided(&self) -> bool {
        self.unread == b"\x1b"
    }

    pub fn take_escape(&mut self) -> Pressed {
        Pressed::Key { name: "escape".into(), bytes: std::mem::take(&mut self.unread) }
    }

    /// How many bytes the next input has, if it is complete. What is not a key is passed over.
    fn next(&mut self, start: usize) -> Option<(usize, Option<Pressed>)> {
        let rest = &self.unread[start..];
        if let Some(pasted) = rest.strip_prefix(PASTE_START) {
            let from = std::mem::replace(&mut self.searched, pasted.len().saturating_sub(PASTE_END.len()));
            let end = from + memchr::memmem::find(&pasted[from..], PASTE_END)?;
            self.searched = 0;
            return Some((
                PASTE_START.len() + end + PASTE_END.len(),
                Some(Pressed::Paste(crate::text::decode(&pasted[..end]))),
            ));
        } else if rest.starts_with(b"\x1b\x1b") {
            return Some((1, Some(Pressed::Key { name: "escape".into(), bytes: b"\x1b".into() })));
        }
        let shortest = if rest.starts_with(b"\x1b") { 2 } else { 1 };
        for length in shortest..=rest.len() {
            match Event::parse_from(&rest[..length]) {
                Ok(None) if length < MAX_KEY => {}
                Ok(Some(Event::Key(key))) if key.kind != KeyEventKind::Release => {
                    return Some((length, Some(pressed(key, &rest[..length]))));
                }
                _ => return Some((length, None)),
            }
        }
        None
    }
}

fn pressed(key: KeyEvent, sent: &[u8]) -> Pressed {
    let mut bytes = sent.to_vec();
    // The line editor does not know the kitty protocol.
    if sent.starts_with(b"\x1b[") && sent.ends_with(b"u") {
        bytes.resize(MAX_KEY, 0);
        let length = Event::Key(key).encode(&mut bytes, Encoding::Xterm).unwrap_or(0);
        bytes.truncate(length);
    }
    Pressed::Key { name: name(key), bytes }
}

/// As `selkie.ui.key` takes it.
fn name(key: KeyEvent) -> String {
    let base = match key.code {
        // What is typed before the terminal is in raw mode has a line feed for Enter.
        KeyCode::Char('j') if key.modifiers == KeyModifiers::CTRL => return "enter".into(),
        KeyCode::Char(' ') => "space".into(),
        KeyCode::Char(character) => character.to_lowercase().collect(),
        KeyCode::F(number) => format!("f{number}"),
        KeyCode::Esc => "escape".into(),
        other => format!("{other:?}").to_lowercase(),
    };
    let modifiers =
        [(KeyModifiers::CTRL, "ctrl-"), (KeyModifiers::ALT, "alt-"), (KeyModifiers::SHIFT, "shift-")];
    let held = modifiers.into_iter().filter(|(modifier, _)| key.modifiers.contains(*modifier));
    held.map(|(_, name)| name).collect::<String>() + &base
}
