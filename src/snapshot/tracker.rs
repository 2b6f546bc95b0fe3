//! Keeps a repository's snapshot up to date, and gives each change to the session whose command made it.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::attribution::give_out;
use super::content::Content;
use super::journal::Journal;
use super::keep::{self, Lender, MAX_LEFT_OUT};
use super::listing::{self, Listing};
use super::reach;
use super::state::{Change, State, identity};
use super::tree::{Entry, Key, Tree, add_sorted};
use super::writer::Writer;
use crate::error::{Result, fail};
use crate::files::git::{GitFolders, Index};
use crate::files::{Claim, Glob, Stamp};
use crate::folders::Folders;

/// New stamps alone are stored only in numbers that make the next start quicker.
const MIN_RESTAMPED: usize = 200;

/// All of its methods block.
pub struct Tracker {
    tree: Tree,
    pub content: Content,
    folders: Arc<Folders>,
    listing: Option<Listing>,
    running: Vec<Arc<Writer>>,
    /// Those that have ended, and whose last changes are not in their journals yet.
    ended: Vec<Arc<Writer>>,
    /// What Selkie itself has put at a path while commands ran. That is in a journal already.
    accounted: HashMap<PathBuf, State>,
    /// The files that are too large or cannot be read.
    left_out: BTreeSet<Key>,
    lender: Option<(u64, Option<Stamp>)>,
    /// Git's index as it was. When that changes, git may track what is in a folder that was left out.
    index: Option<Stamp>,
    /// Read beside the first walk, and kept until that has been taken into the snapshot.
    exact_index: Option<Index>,
}

impl Tracker {
    pub fn new(root: PathBuf, folders: Arc<Folders>) -> Self {
        Self {
            lender: lender_of(&root),
            index: None,
            tree: Tree::new(root, folders.clone()),
            content: Content::at(&folders.data),
            folders,
            listing: None,
            exact_index: None,
            running: Vec::new(),
            ended: Vec::new(),
            accounted: HashMap::new(),
            left_out: BTreeSet::new(),
        }
    }

    /// Finds the changes of the commands that were running when a process was killed, in any repository.
    pub fn recover_all(folders: &Arc<Folders>) -> Result<()> {
        for entry in listing::all_in(&folders.data).read_dir().into_iter().flatten().flatten() {
            if let Some(writer) = Writer::left_in(&entry.path()).first()
                && let Some(claim) = Claim::if_free(entry.path())?
            {
                let mut tracker = Self::new(writer.root.clone(), folders.clone());
                tracker.take_over(claim)?;
                tracker.settle()?;
            }
        }
        Ok(())
    }

    pub fn has_writers(&self) -> bool {
        !self.running.is_empty() || !self.ended.is_empty()
    }

    pub fn leave_out(&mut self, blocked: Arc<Vec<Glob>>) {
        self.tree.leave_out(blocked);
    }

    /// Does the part of a snapshot that stores nothing.
    pub fn look(&mut self) -> Result<()> {
        self.claim(false)?;
        if self.has_writers() { self.catch_up() } else { self.survey() }
    }

    /// Takes a snapshot, and returns the files that it cannot hold. It fails unless all else can be taken back.
    pub fn snapshot(&mut self) -> Result<Vec<PathBuf>> {
        self.claim(true)?;
        self.catch_up()?;
        let is_unreadable = |key: &&Key| self.tree.known[*key].state == State::Unreadable;
        if let Some(key) = self.left_out.iter().find(is_unreadable) {
            let path = self.tree.root.join(key);
            fail!(
                "{} cannot be read; a block rule for its path leaves it out",
                self.folders.short(&path).display()
            );
        } else if self.left_out.len() > MAX_LEFT_OUT {
            fail!("{}", keep::too_large());
        }
        Ok(self.left_out.iter().map(|key| self.tree.root.join(key)).collect())
    }

    /// Takes a snapshot for a command that is about to start.
    pub fn begin(&mut self, journal: Arc<Journal>) -> Result<Arc<Writer>> {
        self.snapshot()?;
        let folder = self.listing.as_ref().expect("a snapshot has claimed one").folder();
        let writer = Arc::new(Writer::begin(folder, &self.tree.root, journal)?);
        self.running.push(writer.clone());
        Ok(writer)
    }

    pub fn end(&mut self, writer: &Arc<Writer>) -> Result<()> {
        self.ended.extend(self.running.extract_if(.., |other| Arc::ptr_eq(other, writer)));
        self.settle()
    }

    pub fn end_all(&mut self) -> Result<()> {
        self.ended.append(&mut self.running);
        self.settle()
    }

    /// Puts in the journals all that commands have changed so far.
    pub fn settle(&mut self) -> Result<()> {
        if self.has_writers() { self.catch_up() } else { Ok(()) }
    }

    /// Says that Selkie itself makes a change, which is then no command's.
    pub fn account_for(&mut self, change: &Change) {
        if self.has_writers() {
            self.accounted.insert(change.path.clone(), change.after);
        }
    }

    fn claim(&mut self, may_create: bool) -> Result<()> {
        if self.folders.home.starts_with(&self.tree.root) {
            fail!("the workspace holds the home folder");
        }
        if self.listing.is_none()
            && let Some(claim) =
                Claim::first_free(&listing::all_in(&self.folders.data), &self.tree.root, may_create)?
        {
            self.take_over(claim)?;
        }
        Ok(())
    }

    fn take_over(&mut self, claim: Claim) -> Result<()> {
        let (listing, known) = Listing::load(claim)?;
        if !known.is_empty() {
            self.left_out =
                known.iter().filter(|(_, entry)| is_left_out(entry)).map(|(key, _)| key.clone()).collect();
            self.tree.known = known;
            self.tree.distrust_borrowed();
        }
        self.ended.extend(Writer::left_in(listing.folder()).into_iter().map(Arc::new));
        self.listing = Some(listing);
        Ok(())
    }

    fn survey(&mut self) -> Result<()> {
        if self.tree.is_too_large && !self.has_writers() {
            fail!("the workspace has too many files");
        }
        let lender = lender_of(&self.tree.root);
        if std::mem::replace(&mut self.lender, lender) != lender {
            self.tree.distrust_borrowed();
            self.exact_index = None;
        }
        let mut unreported = Vec::new();
        let index = GitFolders::of(&self.tree.root).and_then(|git| Stamp::at(&git.own.join("index")));
        if std::mem::replace(&mut self.index, index) != index {
            let outputs = self.tree.known.iter().filter(|(_, entry)| matches!(entry.state, State::Output(_)));
            unreported.extend(outputs.map(|(key, _)| self.tree.root.join(key)));
        }
        // A write to a file changes it under all its names.
        for writer in self.running.iter().chain(&self.ended) {
            let names = self.tree.names_of(&writer.inodes());
            names.iter().for_each(|name| writer.writes(name));
            unreported.extend(names);
        }
        if self.tree.has_surveyed || lender.is_none() {
            return self.tree.survey(unreported);
        }
        let root = self.tree.root.clone();
        let index = std::thread::spawn(move || Lender::of(&root).exact_index());
        let surveyed = self.tree.survey(unreported);
        self.exact_index = index.join().ok().flatten();
        surveyed
    }

    /// If it fails, the snapshot stays as it was, and the next try finds the same changes.
    fn catch_up(&mut self) -> Result<()> {
        // Nothing refers to the writer of a command that was cancelled before it started.
        self.ended.extend(self.running.extract_if(.., |writer| Arc::strong_count(writer) == 1));
        self.running.iter().for_each(|writer| writer.seal());
        let began = reach::now();
        self.survey()?;
        if !self.tree.pending.is_empty() {
            let (lender, may_refuse) = (Lender::of(&self.tree.root), !self.has_writers());
            let mut entries = keep::read_pending(
                &self.tree,
                &lender,
                self.exact_index.take(),
                &mut self.content,
                may_refuse,
            )?;
            entries.retain(|(key, entry)| self.tree.known.get(key) != Some(entry));
            let changes = if self.has_writers() { self.changes(&entries, &lender)? } else { Vec::new() };
            self.content.sync()?;
            give_out(changes, &self.running.iter().chain(&self.ended).map(Arc::as_ref).collect::<Vec<_>>())?;
            self.commit(entries)?;
        }
        self.tree.doubts_borrowed = false;
        self.accounted.clear();
        self.running.iter().for_each(|writer| writer.forget_sealed(began));
        self.ended.drain(..).for_each(|writer| writer.forget());
        Ok(())
    }

    fn changes(&mut self, entries: &[(Key, Entry)], lender: &Lender) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        for (key, entry) in entries {
            let (path, known) = (self.tree.root.join(key), self.tree.known.get(key));
            if known.map_or(State::Absent, |known| known.state) == entry.state || self.tree.is_blocked(&path)
            {
                continue;
            }
            let before = known.map_or(Ok(State::Absent), |known| lender.own(known, &mut self.content))?;
            let after = lender.own(entry, &mut self.content)?;
            if before != after && self.accounted.get(&path) != Some(&after) {
                changes.push(Change { path, before, after });
            }
        }
        Ok(changes)
    }

    fn commit(&mut self, mut entries: Vec<(Key, Entry)>) -> Result<()> {
        let (known, listing) =
            (&mut self.tree.known, self.listing.as_mut().expect("writers have claimed one"));
        let is_new = |(key, entry): &(Key, Entry)| {
            known.get(key).is_none_or(|old| (old.state, old.is_borrowed) != (entry.state, entry.is_borrowed))
        };
        if entries.len() >= MIN_RESTAMPED || entries.iter().any(is_new) {
            listing.append(entries.iter().map(|(key, entry)| (key, entry)))?;
        }
        for (key, entry) in &entries {
            if is_left_out(entry) {
                self.left_out.insert(key.clone());
            } else {
                self.left_out.remove(key);
            }
        }
        for (key, _) in entries.extract_if(.., |(_, entry)| entry.state == State::Absent) {
            known.remove(&key);
        }
        add_sorted(known, entries);
        self.tree.pending.clear();
        // A listing that stays long is only slower to read.
        let _ = listing.compact(known);
        Ok(())
    }
}

fn is_left_out(entry: &Entry) -> bool {
    matches!(entry.state, State::Large(..) | State::Unreadable)
}

/// Which `.git` the snapshot borrows from, and when git last packed or dropped objects there.
fn lender_of(root: &Path) -> Option<(u64, Option<Stamp>)> {
    let git = GitFolders::of(root)?;
    Some((identity(&git.common), Stamp::at(&git.common.join("objects/pack"))))
}
