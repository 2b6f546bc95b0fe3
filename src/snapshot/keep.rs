//! Gets the content of changed files into the snapshot. What git has unchanged is borrowed from it, not copied.

use std::cell::OnceCell;
use std::path::Path;

use super::content::{Content, state_of};
use super::state::{Id, State};
use super::tree::{Entry, Found, Key, Tree};
use crate::error::{Result, fail};
use crate::files::Stamp;
use crate::files::git::{GitFolders, Index, Objects};

/// The largest file that is copied.
const MAX_FILE: u64 = 256 << 20;
/// The most that one snapshot copies. The smallest files go first.
const MAX_COPIED: u64 = 1 << 30;
/// Each file that is left out has to be made read-only, for every command.
pub const MAX_LEFT_OUT: usize = 500;
/// Copying this many files is quicker than reading a large index.
const FEW_FILES: usize = 16;

/// The repository's own objects, opened when they are first needed.
pub struct Lender {
    git: Option<GitFolders>,
    objects: OnceCell<Option<Objects>>,
}

impl Lender {
    pub fn of(root: &Path) -> Self {
        Self { git: GitFolders::of(root), objects: OnceCell::new() }
    }

    /// An entry's state, with its content in the content store. Git may drop it once the file has changed.
    pub fn own(&self, entry: &Entry, content: &mut Content) -> Result<State> {
        let Some(id) = entry.state.content().filter(|_| entry.is_borrowed) else { return Ok(entry.state) };
        match self.objects().map(|objects| objects.read(id.0)) {
            Some(Ok(bytes)) => Ok(entry.state.with_content(content.add(&bytes)?)),
            _ => Ok(State::Unreadable),
        }
    }

    fn objects(&self) -> Option<&Objects> {
        self.objects.get_or_init(|| Objects::open(self.git.as_ref()?).ok()).as_ref()
    }

    /// Checks all of the index, which takes about as long as walking the tree does.
    pub fn exact_index(&self) -> Option<Index> {
        let mut index = Index::read(self.git.as_ref()?).ok()?;
        index.keep_exact(self.objects()?);
        Some(index)
    }

    /// Unless the index `is_exact`, this checks that git has stored the file under its own size.
    fn lend(&self, index: &Index, is_exact: bool, key: &Key, stamp: &Stamp) -> Option<Entry> {
        let id = index.unchanged(key.as_ref(), stamp)?;
        let entry = Entry { state: state_of(stamp, Id(id)), stamp: Some(*stamp), is_borrowed: true };
        if is_exact || self.objects()?.size(id)? == stamp.size { Some(entry) } else { None }
    }
}

/// The entries for all that is pending, in order. If `may_refuse`, a workspace that is too large is an error before
/// anything is copied.
pub fn read_pending(
    tree: &Tree,
    lender: &Lender,
    exact_index: Option<Index>,
    content: &mut Content,
    may_refuse: bool,
) -> Result<Vec<(Key, Entry)>> {
    let is_large = |found: &Found| matches!(found, Found::Content(stamp) if stamp.size > 1 << 20);
    let wants_index =
        tree.doubts_borrowed || tree.pending.len() > FEW_FILES || tree.pending.values().any(is_large);
    let is_exact = exact_index.is_some();
    let index = exact_index.or_else(|| Index::read(lender.git.as_ref().filter(|_| wants_index)?).ok());

    let (mut entries, mut to_copy) = (Vec::with_capacity(tree.pending.len()), Vec::new());
    for (key, found) in &tree.pending {
        let entry = match found {
            Found::State(state) => Entry { state: *state, stamp: None, is_borrowed: false },
            Found::Content(stamp) => {
                let lent = index.as_ref().and_then(|index| lender.lend(index, is_exact, key, stamp));
                lent.unwrap_or_else(|| {
                    to_copy.push((stamp.size, entries.len()));
                    // No file has this stamp, so one that may still change unseen is read again next time.
                    let settled = stamp.if_settled().unwrap_or(Stamp { changed: 0, ..*stamp });
                    Entry { state: State::large(stamp), stamp: Some(settled), is_borrowed: false }
                })
            }
        };
        entries.push((key.clone(), entry));
    }

    let fitting = within_limits(&mut to_copy);
    if may_refuse && to_copy.len() - fitting > MAX_LEFT_OUT {
        fail!("{}", too_large());
    }
    for (_, at) in &to_copy[..fitting] {
        let (key, entry) = &mut entries[*at];
        entry.state = content.capture(&tree.root.join(key))?;
    }
    Ok(entries)
}

pub fn too_large() -> String {
    format!("the workspace holds more than {} GiB that git does not have", MAX_COPIED >> 30)
}

/// Sorts sizes with their places, and says how many of the first are to be copied.
fn within_limits(files: &mut [(u64, usize)]) -> usize {
    files.sort_unstable();
    let mut total = 0;
    let fits = |(size, _): &&(u64, usize)| {
        total += size;
        *size <= MAX_FILE && total <= MAX_COPIED
    };
    files.iter().take_while(fits).count()
}
