//! What is at a path, and a change of that.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use gix_hash::ObjectId;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::files::Stamp;

/// The name of some bytes in the content store. It is the one that git would give them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Id(pub ObjectId);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Absent,
    /// Its content and permissions.
    File(Id, u32),
    /// Its content is the link's target.
    Link(Id),
    /// Its permissions.
    Folder(u32),
    /// A folder that a build or an install makes again. What is in it is not kept, but the folder is known again after a move.
    Output(u64),
    /// A file that is too large to keep, known by its size and the time of its last change.
    Large(u64, i64),
    Unreadable,
    /// What a command or a tool left there was replaced before it could be kept.
    Unseen,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Change {
    #[serde(with = "any_path")]
    pub path: PathBuf,
    pub before: State,
    pub after: State,
}

impl State {
    pub fn large(file: &Stamp) -> Self {
        Self::Large(file.size, file.modified)
    }

    pub fn output(folder: &Path) -> Self {
        Self::Output(identity(folder))
    }

    pub fn content(self) -> Option<Id> {
        match self {
            Self::File(id, _) | Self::Link(id) => Some(id),
            _ => None,
        }
    }

    pub fn with_content(self, id: Id) -> Self {
        match self {
            Self::File(_, permissions) => Self::File(id, permissions),
            Self::Link(_) => Self::Link(id),
            other => other,
        }
    }

    pub fn is_folder_or_absent(self) -> bool {
        matches!(self, Self::Absent | Self::Folder(_))
    }

    /// Whether it can be put back.
    pub fn is_kept(self) -> bool {
        !matches!(self, Self::Output(_) | Self::Large(..) | Self::Unreadable | Self::Unseen)
    }
}

/// Tells a file or a folder from any other, wherever it is moved. An inode's number is used again, so its time of
/// birth goes with it.
pub fn identity(path: &Path) -> u64 {
    let Ok(file) = path.symlink_metadata() else { return 0 };
    let born = file.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
    file.ino().rotate_left(32) ^ born.as_nanos() as u64
}

impl Serialize for Id {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&str>::deserialize(deserializer)?.parse().map(Self).map_err(serde::de::Error::custom)
    }
}

/// Stores a path as text, whatever bytes it has.
pub mod any_path {
    use super::*;

    const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b'"').add(b'\\');

    pub fn serialize<S: Serializer>(path: &impl AsRef<Path>, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&percent_encode(path.as_ref().as_os_str().as_encoded_bytes(), ESCAPED))
    }

    pub fn deserialize<'de, D: Deserializer<'de>, P: From<OsString>>(deserializer: D) -> Result<P, D::Error> {
        let bytes: std::borrow::Cow<[u8]> = percent_decode_str(<&str>::deserialize(deserializer)?).into();
        Ok(OsString::from_vec(bytes.into()).into())
    }
}
