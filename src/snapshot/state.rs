//! What is at a path, and a change of that.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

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
    /// A folder that a build or an install makes again. What is in it is not kept.
    Output,
    /// A file that is too large to keep, known by its size and the time of its last change.
    Large(u64, i64),
    Unreadable,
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

    /// Whether it can be put back.
    pub fn is_kept(self) -> bool {
        !matches!(self, Self::Output | Self::Large(..) | Self::Unreadable)
    }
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
