//! Which files are secrets. The gate, the searches and the sandbox all ask here.

use std::ffi::OsStr;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::folders::Folders;

const MAX_EXAMINED: u64 = 1 << 20;
/// A private key shows itself within this many bytes.
const KEY_START: usize = 1024;
pub const FOLDERS: [&str; 4] = [".ssh", ".gnupg", ".aws", ".azure"];
pub const NAMES: [&str; 10] = [
    ".claude.json",
    ".credentials.json",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".git-credentials",
    ".vault-token",
    "credentials.json",
    "credentials.toml",
];
/// Names that are secret in the folder before them.
pub const PLACES: [&str; 3] = [".kube/config", ".docker/config.json", "gh/hosts.yml"];
pub const BEGINNINGS: [&str; 6] = [".env.", ".envrc", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"];
pub const ENDINGS: [&str; 8] = [".env", ".pem", ".key", ".p12", ".pfx", ".jks", ".ppk", "kubeconfig"];
/// `.env.example` and its like are written to be read, and so is a public key.
pub const EXAMPLES: [&str; 5] = ["example", "sample", "template", "dist", ".pub"];
/// The secrets that people keep elsewhere and link to.
const OFTEN_LINKED: [&str; 5] = [".env", ".env.local", ".env.development", ".env.production", ".envrc"];
/// The endings of code, documents and media. Such files are not opened to see whether they are keys. The list is sorted.
#[rustfmt::skip]
const NEVER_KEYS: [&str; 49] = [
    "c", "cc", "cpp", "cs", "css", "csv", "dart", "erl", "ex", "gif", "go", "h", "hpp", "hs", "html", "ico", "java",
    "jpeg", "jpg", "js", "jsx", "kt", "lock", "lua", "m", "map", "md", "mjs", "o", "php", "pl", "png", "proto", "py",
    "pyc", "rb", "rs", "rst", "scala", "scss", "sh", "sql", "svg", "swift", "toml", "ts", "tsx", "vue", "xml",
];
/// What the words of a credential's name end in.
const CREDENTIALS: [&str; 9] =
    ["KEY", "TOKEN", "SECRET", "PASS", "PASSWD", "PASSWORD", "PASSPHRASE", "CREDENTIALS", "AUTHIDENT"];

/// Whether a file of this name may be a secret.
pub fn is_secret_name(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_ascii_lowercase();
    FOLDERS.contains(&&*name)
        || NAMES.contains(&&*name)
        || ENDINGS.iter().any(|ending| name.ends_with(ending))
        || BEGINNINGS.iter().any(|beginning| name.starts_with(beginning))
            && !EXAMPLES.iter().any(|ending| name.ends_with(ending))
            && (name.starts_with('.') || !is_never_key(name.as_ref()))
}

/// The same, for `.env` and its like alone.
pub fn is_env_name(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".env") && is_secret_name(name)
}

/// Whether this file or folder is itself a secret, by its name or because it is a private key.
pub fn is_secret_entry(path: &Path) -> bool {
    if has_secret_name(path) { !is_something_else(path) } else { holds_private_key(path) }
}

/// The same, but it opens no file of an ordinary name.
pub fn is_secret_by_name(path: &Path) -> bool {
    has_secret_name(path) && !is_something_else(path)
}

pub fn holds_private_key(path: &Path) -> bool {
    let mut start = [0; KEY_START];
    !is_never_key(path)
        && super::open(path)
            .and_then(|(mut file, _)| file.read(&mut start))
            .is_ok_and(|count| is_private_key(&start[..count]))
}

fn has_secret_name(path: &Path) -> bool {
    let is_at = |place: &&str| {
        path.as_os_str().as_encoded_bytes().ends_with(place.as_bytes()) && path.ends_with(place)
    };
    path.file_name().is_some_and(is_secret_name) || PLACES.iter().any(is_at)
}

/// Whether the content of a file of this name can make it a secret, or stop it being one.
pub fn depends_on_content(path: &Path) -> bool {
    has_secret_name(path) || !is_never_key(path)
}

/// As a key file, or the JSON file of a service account.
pub fn is_private_key(content: &[u8]) -> bool {
    let start = String::from_utf8_lossy(&content[..content.len().min(KEY_START)]);
    let is_header = |line: &str| {
        let line = line.trim_start_matches(['\u{feff}', ' ', '\t']);
        line.starts_with("-----BEGIN ") && line.contains("PRIVATE KEY")
            || ["PuTTY-User-Key-File", "AGE-SECRET-KEY-"].iter().any(|start| line.starts_with(start))
    };
    start.lines().any(is_header) || start.contains("\"private_key\"") && start.contains("PRIVATE KEY-----")
}

/// Whether the name of a variable or a setting says that it holds a credential.
pub fn names_credential(name: &str) -> bool {
    let name = name.to_uppercase();
    name.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| {
        CREDENTIALS.iter().any(|ending| word.ends_with(ending)) || word == "PAT" || word == "AUTH"
    })
}

fn is_never_key(path: &Path) -> bool {
    path.extension().and_then(OsStr::to_str).is_some_and(|ending| NEVER_KEYS.binary_search(&ending).is_ok())
}

/// A virtual environment called `.env`, a bundle of certificates, npm settings without a credential, or the defaults
/// of a Go toolchain.
fn is_something_else(path: &Path) -> bool {
    let text = || super::read(path, MAX_EXAMINED).map(|bytes| String::from_utf8_lossy(&bytes).to_lowercase());
    if path.extension().is_some_and(|ending| ending == "pem") {
        text().is_ok_and(|text| text.contains("begin certificate") && !text.contains("private key"))
    } else if path.ends_with(".npmrc") {
        text().is_ok_and(|text| {
            text.contains('=')
                && ["auth", "token", "pass", "key", "secret"].iter().all(|word| !text.contains(word))
                && super::git::credentials_in(&text).is_empty()
        })
    } else if path.ends_with("go.env") {
        path.with_file_name("src").join("runtime").is_dir()
    } else {
        path.join("pyvenv.cfg").exists()
    }
}

impl Folders {
    /// Whether an absolute path is a secret or lies in one.
    pub fn is_secret(&self, path: &Path) -> bool {
        path.ancestors().take_while(|part| *part != self.repository).any(is_secret_entry)
            || self.is_private(path)
    }

    /// The files that the usual secrets of the project, and of the folders above `near`, are links to.
    pub fn linked_secrets(&self, near: &Path) -> Vec<PathBuf> {
        let own = near
            .ancestors()
            .filter(|folder| folder.starts_with(&self.repository) && !self.workspace.starts_with(folder));
        let links = own.chain(self.project()).flat_map(|folder| OFTEN_LINKED.map(|name| folder.join(name)));
        links
            .filter(|link| link.is_symlink() && link.is_file() && is_secret_entry(link))
            .map(|link| self.resolve(link))
            .collect()
    }

    /// `path` is a real one.
    pub fn is_linked_secret(&self, path: &Path) -> bool {
        self.linked_secrets(path.parent().unwrap_or(path)).iter().any(|secret| secret == path)
    }

    /// Whether `path` is secret by its place: Selkie's data, or a dotfile of a home folder inside the workspace.
    pub fn is_private(&self, path: &Path) -> bool {
        let dotfile = |inside: &Path| inside.as_os_str().as_encoded_bytes().starts_with(b".");
        path.starts_with(&self.data) && !self.workspace.starts_with(&self.data)
            || self.home.starts_with(&self.workspace) && path.strip_prefix(&self.home).is_ok_and(dotfile)
    }
}
