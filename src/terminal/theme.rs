//! Styles by name. The REPL's theme comes from Lua; without one, each use has a style of its own to fall back on.

use std::cell::RefCell;
use std::collections::HashMap;

use console::Style;

thread_local! {
    static THEME: RefCell<HashMap<String, Style>> = RefCell::default();
}

pub fn set(styles: HashMap<String, String>) {
    THEME.set(styles.into_iter().map(|(name, words)| (name, parse(&words))).collect());
}

/// The theme's style of that name, or else the one that `otherwise` describes.
pub fn named(name: &str, otherwise: &str) -> Style {
    THEME.with_borrow(|theme| theme.get(name).cloned()).unwrap_or_else(|| parse(otherwise))
}

/// Words such as `bold red on #202020`.
fn parse(words: &str) -> Style {
    let words = format!(" {words}").replace(" on ", " on_").replace("underline", "underlined");
    Style::from_dotted_str(&words.split_whitespace().collect::<Vec<_>>().join("."))
}
