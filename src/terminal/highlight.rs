//! Colours code line by line, in the terminal's own palette so that it suits any theme.

use std::sync::LazyLock;

use syntect::easy::ScopeRegionIterator;
use syntect::parsing::{ParseState, ScopeStack, SyntaxSet};

use super::theme;

/// Highlighting is slow next to printing, so it stops in a block that nobody would read through.
const MAX_LINES: usize = 400;
const MAX_LINE: usize = 1000;
/// How a scope's name starts, the theme's name for it, and its style without a theme.
const PALETTE: [(&str, &str, &str); 8] = [
    ("comment", "comment", "dim"),
    ("string", "string", "green"),
    ("markup.inserted", "added", "green"),
    ("markup.deleted", "removed", "red"),
    ("constant", "constant", "cyan"),
    ("keyword", "keyword", "magenta"),
    ("storage", "keyword", "magenta"),
    ("entity", "name", "blue"),
];

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(SyntaxSet::load_defaults_nonewlines);

pub struct Highlighter {
    parser: Option<ParseState>,
    scopes: ScopeStack,
    lines: usize,
}

impl Highlighter {
    pub fn new(language: &str) -> Self {
        let language = match language {
            "ts" | "typescript" | "tsx" | "jsx" => "js",
            "shell" | "console" | "zsh" => "sh",
            other => other,
        };
        let wanted = console::colors_enabled() && !language.is_empty();
        let syntax = wanted.then(|| SYNTAXES.find_syntax_by_token(language)).flatten();
        Self { parser: syntax.map(ParseState::new), scopes: ScopeStack::new(), lines: 0 }
    }

    pub fn line(&mut self, line: &str) -> String {
        self.lines += 1;
        let parser = self.parser.as_mut().filter(|_| self.lines <= MAX_LINES && line.len() <= MAX_LINE);
        let Some(steps) = parser.and_then(|parser| parser.parse_line(line, &SYNTAXES).ok()) else {
            return line.into();
        };
        let mut coloured = String::new();
        for (text, step) in ScopeRegionIterator::new(&steps, line) {
            let _ = self.scopes.apply(step);
            let mut names = self.scopes.as_slice().iter().rev().map(|scope| scope.build_string());
            match names.find_map(|name| PALETTE.into_iter().find(|(start, ..)| name.starts_with(start))) {
                Some((_, name, usual)) if !text.is_empty() => {
                    coloured += &theme::named(name, usual).apply_to(text).to_string()
                }
                _ => coloured += text,
            }
        }
        coloured
    }
}
