//! Finding files by name and lines by content. Both skip what git ignores, secrets, and what rules guard.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use grep_regex::RegexMatcherBuilder;
use grep_searcher::{BinaryDetection, SearcherBuilder, sinks};
use ignore::{WalkBuilder, WalkState};
use serde::{Deserialize, Serialize};

use super::Glob;
use super::secret::{holds_private_key, is_secret_by_name};
use crate::error::{Context, Result};
use crate::folders::Folders;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    pub path: PathBuf,
    glob: Option<String>,
    ignore_case: bool,
    limit: usize,
    /// Bytes kept of a matching line.
    width: usize,
    /// What the user's rules guard.
    #[serde(skip)]
    pub guarded: Vec<Glob>,
    /// Where `path` leads.
    #[serde(skip)]
    pub root: PathBuf,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            path: ".".into(),
            glob: None,
            ignore_case: false,
            limit: 1000,
            width: 400,
            guarded: Vec::new(),
            root: PathBuf::new(),
        }
    }
}

#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Match {
    path: String,
    line: u64,
    text: String,
}

/// The first results in order of path, and how many there are in all.
#[derive(Serialize)]
pub struct Found<T> {
    items: Vec<T>,
    total: usize,
}

pub fn find(folders: &Folders, pattern: String, options: Options) -> Result<Found<String>> {
    let options = Options { glob: Some(pattern), ..options };
    walk(folders, &options, true, || |_: &Path, name: String| Found { items: vec![name], total: 1 })
}

pub fn grep(folders: &Folders, pattern: &str, options: &Options) -> Result<Found<Match>> {
    let mut builder = RegexMatcherBuilder::new();
    builder.case_insensitive(options.ignore_case).multi_line(true).crlf(true).line_terminator(Some(b'\n'));
    let matcher = builder.build(pattern).context("the pattern is not a valid regular expression")?;
    walk(folders, options, false, || {
        let mut searcher = SearcherBuilder::new().binary_detection(BinaryDetection::quit(0)).build();
        let matcher = matcher.clone();
        move |path: &Path, name: String| {
            let mut found = Found { items: Vec::new(), total: 0 };
            let keep = sinks::Bytes(|line, bytes| {
                found.total += 1;
                if found.total <= options.limit {
                    let text = crate::text::clip(String::from_utf8_lossy(bytes).trim_end(), options.width)
                        .replace('\n', " ");
                    found.items.push(Match { path: name.clone(), line, text });
                }
                Ok(true)
            });
            // A file that cannot be read has no matches, as one that has just been deleted has none.
            let _ = super::open_real(path).map(|(file, _)| searcher.search_file(&matcher, &file, keep));
            // A key that is searched by name has passed the gate.
            if found.total > 0 && holds_private_key(path) && path != options.root {
                found = Found { items: Vec::new(), total: 0 };
            }
            found
        }
    })
}

/// Visits files on all cores. Each thread gets a visitor of its own.
fn walk<T: Ord + Send, V: FnMut(&Path, String) -> Found<T> + Send>(
    folders: &Folders,
    options: &Options,
    with_links: bool,
    visitor: impl Fn() -> V,
) -> Result<Found<T>> {
    let root = options.root.clone();
    root.metadata().at(&options.path)?;
    let glob = options.glob.as_deref().map(Glob::new).transpose()?;
    let all = Mutex::new(Found { items: Vec::new(), total: 0 });
    let has_private =
        folders.data.starts_with(&root) || folders.home.starts_with(&root) || root.starts_with(&folders.data);
    // The gate has seen a search that names a guarded place.
    let (mut guarded, places) = (options.guarded.clone(), folders.clone());
    guarded.retain(|glob| options.path == Path::new(".") || !glob.covers(&root, folders));
    let mut linked = folders.linked_secrets(&root);
    linked.retain(|secret| *secret != root);
    let mut builder = WalkBuilder::new(&root);
    builder.hidden(false).require_git(false).filter_entry(move |entry| {
        let is_guarded = || guarded.iter().any(|glob| glob.covers(entry.path(), &places));
        let is_private = || has_private && places.is_private(entry.path());
        let is_secret =
            || is_secret_by_name(entry.path()) || linked.iter().any(|secret| secret == entry.path());
        !(entry.file_name() == ".git" || is_secret() || is_private() || is_guarded())
    });
    builder.build_parallel().run(|| {
        let (mut visit, all, glob, root) = (visitor(), &all, &glob, &root);
        Box::new(move |entry| {
            // A link is listed but not searched, since it could lead anywhere.
            let is_wanted = |kind: std::fs::FileType| kind.is_file() || with_links && kind.is_symlink();
            let Some(entry) = entry.ok().filter(|entry| entry.file_type().is_some_and(is_wanted)) else {
                return WalkState::Continue;
            };
            let path = entry.path();
            if glob.as_ref().is_none_or(|glob| glob.selects(path, &[root, &folders.workspace])) {
                let found = visit(path, folders.short(path).to_string_lossy().into_owned());
                if found.total > 0 {
                    all.lock().expect("no visitor panics under the lock").add(found, options.limit);
                }
            }
            WalkState::Continue
        })
    });
    let mut all = all.into_inner().expect("no visitor panics under the lock");
    all.trim(options.limit);
    Ok(all)
}

impl<T: Ord> Found<T> {
    fn add(&mut self, more: Self, limit: usize) {
        self.total += more.total;
        self.items.extend(more.items);
        if self.items.len() > limit.saturating_mul(4) {
            self.trim(limit);
        }
    }

    fn trim(&mut self, limit: usize) {
        self.items.sort();
        self.items.truncate(limit);
    }
}
