//! Takes known credentials out of a text or a stream.

use memchr::memmem;

use super::git::credentials_in;

/// What stands in a tool's output for a credential.
pub const MASK: &str = "CREDENTIAL-HIDDEN-BY-SELKIE";
/// A shorter value, such as a port or `true`, would match all over the output.
const MIN_VALUE: usize = 8;
/// The same for a value whose name says that it is a credential.
const MIN_CREDENTIAL: usize = 4;
/// The same for a word on a line that names nothing, as in a key file.
const MIN_WORD: usize = 16;

/// Each credential as it is written, with what replaces it. The longest come first.
#[derive(Debug, Clone, Default)]
pub struct Mask(Vec<(String, String)>);

impl Mask {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn apply(&self, text: &mut String) {
        for (written, masked) in &self.0 {
            if text.contains(written) {
                *text = text.replace(written, masked);
            }
        }
    }

    /// Takes from `pending` all that is safe to pass on. Until the `end`, what may begin a credential stays.
    pub fn drain(&self, pending: &mut Vec<u8>, end: bool) -> Vec<u8> {
        for (written, masked) in &self.0 {
            let places: Vec<_> = memmem::find_iter(pending, written).collect();
            for at in places.into_iter().rev() {
                pending.splice(at..at + written.len(), masked.bytes());
            }
        }
        let begun = |(written, _): &(String, String)| {
            (1..written.len()).rev().find(|length| pending.ends_with(&written.as_bytes()[..*length]))
        };
        let held = if end { 0 } else { self.0.iter().filter_map(begun).max().unwrap_or(0) };
        pending.drain(..pending.len() - held).collect()
    }
}

impl FromIterator<(String, String)> for Mask {
    fn from_iter<T: IntoIterator<Item = (String, String)>>(pairs: T) -> Self {
        let mut pairs: Vec<_> = pairs.into_iter().filter(|(written, _)| !MASK.contains(written)).collect();
        pairs.sort_by(|(a, _), (b, _)| b.len().cmp(&a.len()).then(a.cmp(b)));
        pairs.dedup();
        Self(pairs)
    }
}

/// The values in a secret file, each with what replaces it.
pub fn values_in(secret: &[u8]) -> Vec<(String, String)> {
    let text = crate::text::decode(secret);
    let mut values = Vec::new();
    for line in text.lines().map(str::trim).filter(|line| !line.starts_with("-----")) {
        if let Some((name, value)) = line.split_once(['=', ':']).filter(|_| !line.starts_with('#')) {
            let least = if super::secret::names_credential(name) { MIN_CREDENTIAL } else { MIN_VALUE };
            values.extend(Some(bare_value(value)).filter(|value| value.len() >= least));
        }
        let words = line.split(|c: char| c.is_whitespace() || "=:\"',\\".contains(c));
        let is_name = |word: &str| line.trim_start_matches("export ").starts_with(&format!("{word}="));
        values.extend(words.filter(|word| word.len() >= MIN_WORD && (!is_name(word) || line.ends_with('='))));
    }
    values.into_iter().map(|value| (value.into(), MASK.into())).chain(credentials_in(&text)).collect()
}

/// A value without its quotes, or the comment or comma after it.
fn bare_value(value: &str) -> &str {
    let value = value.trim();
    match value.chars().next() {
        Some(quote @ ('"' | '\'')) => value[1..].split(quote).next().unwrap_or_default(),
        _ => value.split(" #").next().unwrap_or_default().trim_end(),
    }
}
