//! Where a rewind puts the versions that stay out of the workspace, and what it moves out because no snapshot holds it.

use std::fs;
use std::path::{Path, PathBuf};

use super::content::Content;
use super::state::State;
use crate::error::{Context, Result};
use crate::files;

pub struct Asides(pub PathBuf);

impl Asides {
    /// Writes out a version of `path`. Failing at that does not stop a rewind.
    pub fn copy(&self, path: &Path, state: State, content: &Content) -> Option<PathBuf> {
        let folder = self.0.join(state.content()?.0.to_hex_with_len(12).to_string());
        let aside = folder.join(path.file_name()?);
        files::create_private_folder(&folder)
            .and_then(|()| content.write_out(&aside, state))
            .ok()
            .map(|()| aside)
    }

    /// Moves away what is at `path`, and says where to.
    pub fn park(&self, path: &Path, state: State) -> Result<PathBuf> {
        let folder = self.folder_for(state);
        let _ = files::remove_tree(&folder);
        files::create_private_folder(&folder)?;
        let aside = folder.join(path.file_name().unwrap_or_default());
        move_to(path, &aside).map(|()| aside)
    }

    pub fn parked(&self, state: State) -> Option<PathBuf> {
        Some(self.folder_for(state).read_dir().ok()?.next()?.ok()?.path())
    }

    fn folder_for(&self, state: State) -> PathBuf {
        self.0.join(match state {
            State::Output(identity) => format!("output-{identity:x}"),
            State::Large(size, modified) => format!("large-{size:x}-{modified:x}"),
            _ => format!("closed-{:x}", fastrand::u64(..)),
        })
    }
}

/// To another disk only a file can be moved.
pub fn move_to(from: &Path, to: &Path) -> Result<()> {
    match fs::rename(from, to) {
        Err(error) if error.kind() == std::io::ErrorKind::CrossesDevices && from.is_file() => {
            let modified = from.metadata().and_then(|file| file.modified()).at(from)?;
            fs::copy(from, to).and_then(|_| fs::File::open(to)?.set_modified(modified)).at(to)?;
            fs::remove_file(from).at(from)
        }
        moved => moved.at(from),
    }
}
