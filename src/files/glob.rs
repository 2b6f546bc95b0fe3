//! Globs for searches and rules.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use globset::{GlobBuilder, GlobMatcher};

use crate::error::{Context, Result};
use crate::folders::Folders;

/// A glob as in .gitignore.
#[derive(Clone)]
pub struct Glob {
    compiled: Arc<Compiled>,
    form: Form,
    negated: bool,
}

/// Compiling takes far longer than parsing, and most rules are never needed.
struct Compiled {
    glob: globset::Glob,
    matcher: OnceLock<GlobMatcher>,
}

#[derive(Clone, Copy)]
enum Form {
    /// Without a slash: a name anywhere.
    Name,
    /// With a slash only at its end: a name below the root.
    Folder,
    /// A path from the root, or an absolute one.
    Path,
}

impl Glob {
    pub fn new(pattern: &str) -> Result<Self> {
        let (negated, pattern) = pattern.strip_prefix('!').map_or((false, pattern), |rest| (true, rest));
        let (form, pattern) = match pattern.trim_end_matches('/') {
            "" => (Form::Path, pattern),
            path if path.contains('/') => (Form::Path, path.trim_start_matches("./")),
            name => (if name == pattern { Form::Name } else { Form::Folder }, name),
        };
        let glob = GlobBuilder::new(pattern).literal_separator(true).build();
        let compiled = Compiled { glob: glob.context("not a valid glob")?, matcher: OnceLock::new() };
        Ok(Self { compiled: compiled.into(), form, negated })
    }

    /// Whether a search takes `path`, with the glob read from any of `roots`. A leading `!` turns that round.
    pub fn selects(&self, path: &Path, roots: &[&Path]) -> bool {
        roots.iter().any(|root| self.matches(path, root)) != self.negated
    }

    /// Whether it matches `path` or a folder above it, read from the project's root or any folder from there down
    /// to the workspace. So a rule holds wherever in a project Selkie starts.
    pub fn covers(&self, path: &Path, folders: &Folders) -> bool {
        folders.project().iter().any(|root| path.ancestors().any(|path| self.matches(path, root)))
    }

    fn matches(&self, path: &Path, root: &Path) -> bool {
        let matcher = self.compiled.matcher.get_or_init(|| self.compiled.glob.compile_matcher());
        let is_named = |path: &Path| path.file_name().is_some_and(|name| matcher.is_match(name));
        match self.form {
            Form::Name => is_named(path),
            Form::Folder => path.strip_prefix(root).is_ok_and(is_named),
            Form::Path => {
                path.strip_prefix(root).is_ok_and(|rest| matcher.is_match(rest)) || matcher.is_match(path)
            }
        }
    }
}
