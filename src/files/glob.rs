//! Globs for searches and rules.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use crate::error::{Context, Result};

/// A glob as in .gitignore: without a slash it matches a name at any depth.
#[derive(Clone)]
pub struct Glob {
    matcher: GlobMatcher,
    anchored: bool,
    negated: bool,
}

impl Glob {
    pub fn new(pattern: &str) -> Result<Self> {
        let (negated, pattern) = pattern.strip_prefix('!').map_or((false, pattern), |rest| (true, rest));
        let pattern = Some(pattern.trim_end_matches('/')).filter(|rest| !rest.is_empty()).unwrap_or(pattern);
        let glob = GlobBuilder::new(pattern.trim_start_matches("./")).literal_separator(true).build();
        Ok(Self {
            matcher: glob.context("not a valid glob")?.compile_matcher(),
            anchored: pattern.contains('/'),
            negated,
        })
    }

    /// Whether a search takes `path`, with the glob read from any of `roots`. A leading `!` turns that round.
    pub fn selects(&self, path: &Path, roots: &[&PathBuf]) -> bool {
        roots.iter().any(|root| self.matches(path, root)) != self.negated
    }

    pub fn matches(&self, path: &Path, root: &Path) -> bool {
        match self.anchored {
            true => {
                path.strip_prefix(root).is_ok_and(|rest| self.matcher.is_match(rest))
                    || self.matcher.is_match(path)
            }
            false => path.file_name().is_some_and(|name| self.matcher.is_match(name)),
        }
    }

    /// Whether it matches `path` or a folder above it.
    pub fn covers(&self, path: &Path, root: &Path) -> bool {
        path.ancestors().any(|path| self.matches(path, root))
    }
}
