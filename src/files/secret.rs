//! Which files are secrets. The gate, the searches and the sandbox all ask here.

use std::ffi::OsStr;
use std::path::Path;

use crate::folders::Folders;

const MAX_EXAMINED: u64 = 1 << 20;
pub const FOLDERS: [&str; 3] = [".ssh", ".gnupg", ".aws"];
pub const NAMES: [&str; 14] = [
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
    "id_ecdsa_sk",
    "id_ed25519",
    "id_ed25519_sk",
];
pub const ENDINGS: [&str; 7] = [".env", ".pem", ".key", ".p12", ".pfx", ".jks", ".ppk"];
/// `.env.example` and its like are written to be read.
pub const EXAMPLES: [&str; 4] = ["example", "sample", "template", "dist"];

/// Whether a file of this name may be a secret.
pub fn is_secret_name(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_ascii_lowercase();
    FOLDERS.contains(&&*name)
        || NAMES.contains(&&*name)
        || ENDINGS.iter().any(|ending| name.ends_with(ending))
        || name.starts_with(".env.") && !EXAMPLES.iter().any(|ending| name.ends_with(ending))
}

/// Whether this file or folder is itself a secret. Its name decides, unless it is plainly something else:
/// a virtual environment called `.env`, a bundle of certificates, or npm settings without a credential.
pub fn is_secret_entry(path: &Path) -> bool {
    let Some(name) = path.file_name().filter(|name| is_secret_name(name)) else { return false };
    let text = || super::read(path, MAX_EXAMINED).map(|bytes| String::from_utf8_lossy(&bytes).to_lowercase());
    if path.extension().is_some_and(|ending| ending == "pem") {
        !text().is_ok_and(|text| text.contains("begin certificate") && !text.contains("private key"))
    } else if name == ".npmrc" {
        !text().is_ok_and(|text| {
            text.contains('=') && ["auth", "token", "pass", "key", "secret"].iter().all(|w| !text.contains(w))
        })
    } else {
        !path.join("pyvenv.cfg").exists()
    }
}

impl Folders {
    /// Whether an absolute path is a secret or lies in one.
    pub fn is_secret(&self, path: &Path) -> bool {
        path.ancestors().take_while(|part| *part != self.repository).any(is_secret_entry)
            || self.is_private(path)
    }

    /// Whether `path` is secret by its place: Selkie's data, or a dotfile of a home folder inside the workspace.
    pub fn is_private(&self, path: &Path) -> bool {
        let dotfile = |inside: &Path| inside.as_os_str().as_encoded_bytes().starts_with(b".");
        path.starts_with(&self.data) && !self.workspace.starts_with(&self.data)
            || self.home.starts_with(&self.workspace) && path.strip_prefix(&self.home).is_ok_and(dotfile)
    }
}
