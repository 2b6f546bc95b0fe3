//! Which files are secrets. The gate, the searches and the sandbox all ask here.

use std::ffi::OsStr;
use std::path::Path;

use crate::folders::Folders;

pub const FOLDERS: [&str; 4] = [".ssh", ".gnupg", ".aws", ".kube"];
pub const NAMES: [&str; 13] = [
    ".envrc",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".git-credentials",
    "credentials.json",
    "credentials.toml",
    "id_rsa",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
    "id_ed25519_sk",
];
pub const ENDINGS: [&str; 7] = [".env", ".pem", ".key", ".p12", ".pfx", ".jks", ".ppk"];
/// `.env.example` and its like are written to be read.
pub const EXAMPLES: [&str; 4] = ["example", "sample", "template", "dist"];

pub fn is_secret_name(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_ascii_lowercase();
    FOLDERS.contains(&&*name)
        || NAMES.contains(&&*name)
        || ENDINGS.iter().any(|ending| name.ends_with(ending))
        || name.starts_with(".env.") && !EXAMPLES.iter().any(|ending| name.ends_with(ending))
}

impl Folders {
    /// Whether an absolute path is a secret or lies in one.
    pub fn is_secret(&self, path: &Path) -> bool {
        let below = path.strip_prefix(&self.repository).unwrap_or(path);
        below.iter().any(is_secret_name) || self.is_private(path)
    }

    /// Whether `path` is secret by its place: Selkie's data, or a dotfile of a home folder inside the workspace.
    pub fn is_private(&self, path: &Path) -> bool {
        let dotfile = |inside: &Path| inside.as_os_str().as_encoded_bytes().starts_with(b".");
        path.starts_with(&self.data) && !self.workspace.starts_with(&self.data)
            || self.home.starts_with(&self.workspace) && path.strip_prefix(&self.home).is_ok_and(dotfile)
    }
}
