//! What the file system says of a file. While that stays the same, so does the file.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

const SECOND: i64 = 1_000_000_000;
/// A tick of the clock that file systems use. Those that keep only whole seconds may count them in twos.
const TICK: i64 = 20_000_000;

/// Times are in nanoseconds since 1970.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Fields", into = "Fields")]
pub struct Stamp {
    pub inode: u64,
    pub size: u64,
    /// Its kind and permissions.
    pub mode: u32,
    pub modified: i64,
    pub changed: i64,
}

/// The stored form, which is short because a workspace has many.
type Fields = (u64, u64, u32, i64, i64);

impl Stamp {
    /// A link is not followed.
    pub fn at(path: &Path) -> Option<Self> {
        path.symlink_metadata().ok().map(|metadata| Self::of(&metadata))
    }

    pub fn of(file: &Metadata) -> Self {
        let nanos = |seconds: i64, rest| seconds.saturating_mul(SECOND).saturating_add(rest);
        Self {
            inode: file.ino(),
            size: file.len(),
            mode: file.mode(),
            modified: nanos(file.mtime(), file.mtime_nsec()),
            changed: nanos(file.ctime(), file.ctime_nsec()),
        }
    }

    /// Itself, unless the file changed so lately that it could change again and keep its stamp.
    pub fn if_settled(self) -> Option<Self> {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as i64;
        let tick = if self.changed % SECOND == 0 { 2 * SECOND } else { TICK };
        if (now - self.changed).abs() > tick { Some(self) } else { None }
    }

    pub fn permissions(&self) -> u32 {
        self.mode & 0o7777
    }

    pub fn kind(&self) -> rustix::fs::FileType {
        rustix::fs::FileType::from_raw_mode(self.mode as _)
    }
}

impl From<Fields> for Stamp {
    fn from((inode, size, mode, modified, changed): Fields) -> Self {
        Self { inode, size, mode, modified, changed }
    }
}

impl From<Stamp> for Fields {
    fn from(stamp: Stamp) -> Self {
        (stamp.inode, stamp.size, stamp.mode, stamp.modified, stamp.changed)
    }
}
