//! The content store: each version of a file once, compressed, in the form of git's loose objects.

use std::ffi::OsString;
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use gix_hash::Kind::Sha1;
use gix_object::Kind::Blob;
use gix_object::Write;
use rustix::fs::FileType;

use super::state::{Id, State};
use crate::error::{Context, Error, Result, fail};
use crate::files::{self, MAX_READ, Stamp};

/// For more new files than this, syncing the whole file system is quicker than syncing each.
const MAX_SINGLE_SYNCS: usize = 16;

/// Call [`sync`](Self::sync) before anything on disk refers to what was added.
pub struct Content {
    store: gix_odb::loose::Store,
    unsynced: Vec<PathBuf>,
    /// Bytes added since it was opened, before compression.
    pub added: u64,
}

impl Content {
    pub fn at(data: &Path) -> Self {
        let store = gix_odb::loose::Store::at(data.join("snapshots/content"), Sha1);
        Self { store, unsynced: Vec::new(), added: 0 }
    }

    pub fn folder(&self) -> &Path {
        self.store.path()
    }

    pub fn path_of(&self, id: Id) -> PathBuf {
        self.store.object_path(&id.0)
    }

    pub fn add(&mut self, bytes: &[u8]) -> Result<Id> {
        let id = name_of(bytes)?;
        let path = self.path_of(id);
        // Pruning spares what is recent. A power cut can leave an empty file.
        if let Ok((known, metadata)) = files::open(&path)
            && metadata.len() > 0
            && known.set_modified(SystemTime::now()).is_ok()
        {
            return Ok(id);
        }
        files::create_private_folder(self.folder())?;
        let _ = std::fs::remove_file(&path);
        self.store
            .write_buf_with_known_id(Blob, bytes, id.0)
            .map_err(|error| Error::root_cause(&error))
            .at(self.folder())?;
        self.unsynced.push(path);
        self.added += bytes.len() as u64;
        Ok(id)
    }

    pub fn read(&self, id: Id) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        match self.store.try_find(&id.0, &mut bytes).at(&self.path_of(id))? {
            Some(found) if name_of(found.data)? == id => Ok(found.data.to_vec()),
            Some(_) => fail!("{} is damaged", self.path_of(id).display()),
            None => fail!("that version is too old to be kept"),
        }
    }

    /// Makes a folder, or replaces a file or a link in one step.
    pub fn write_out(&self, path: &Path, state: State) -> Result<()> {
        let (folder, mut drafts) = (path.parent().unwrap_or(path), tempfile::Builder::new());
        drafts.prefix(files::DRAFT_PREFIX);
        match state {
            State::File(id, permissions) => {
                let mut draft = drafts.tempfile_in(folder).at(folder)?;
                std::io::Write::write_all(draft.as_file_mut(), &self.read(id)?).at(path)?;
                draft.as_file().set_permissions(PermissionsExt::from_mode(permissions)).at(path)?;
                draft.persist(path).map(drop).at(path)
            }
            State::Link(id) => {
                let target = OsString::from_vec(self.read(id)?);
                drafts.make_in(folder, |draft| symlink(&target, draft)).at(folder)?.persist(path).at(path)
            }
            _ => std::fs::create_dir_all(path).at(path),
        }
    }

    /// What is at `path` now, with its content added.
    pub fn capture(&mut self, path: &Path) -> Result<State> {
        examine(path, |bytes| self.add(bytes).context(format_args!("cannot keep {}", path.display())))
    }

    pub fn sync(&mut self) -> Result<()> {
        #[cfg(target_os = "linux")]
        if self.unsynced.len() > MAX_SINGLE_SYNCS {
            rustix::fs::syncfs(File::open(self.folder()).at(self.folder())?).at(self.folder())?;
            self.unsynced.clear();
        }
        while let Some(path) = self.unsynced.pop() {
            File::open(&path).and_then(|file| file.sync_data()).at(&path)?;
        }
        Ok(())
    }
}

/// What is at `path` now. Nothing is stored.
pub fn state_at(path: &Path) -> Result<State> {
    examine(path, name_of)
}

fn examine(path: &Path, name: impl FnOnce(&[u8]) -> Result<Id>) -> Result<State> {
    let Some(stamp) = Stamp::at(path) else { return Ok(State::Absent) };
    let bytes = match stamp.kind() {
        FileType::Directory => return Ok(State::Folder(stamp.permissions())),
        FileType::RegularFile if stamp.size > MAX_READ => return Ok(State::large(&stamp)),
        FileType::RegularFile => files::open(path).and_then(|(file, _)| files::read_all(file, MAX_READ)),
        FileType::Symlink => path.read_link().map(|target| target.into_os_string().into_vec()),
        _ => return Ok(State::Absent),
    };
    match bytes {
        Ok(bytes) => Ok(state_of(&stamp, name(&bytes)?)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(State::Absent),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(State::Unreadable),
        Err(error) => Err(error).at(path),
    }
}

/// The state of a file or a link with this content.
pub fn state_of(stamp: &Stamp, id: Id) -> State {
    if stamp.kind() == FileType::Symlink { State::Link(id) } else { State::File(id, stamp.permissions()) }
}

fn name_of(bytes: &[u8]) -> Result<Id> {
    gix_object::compute_hash(Sha1, Blob, bytes).map(Id).context("cannot keep a file")
}
