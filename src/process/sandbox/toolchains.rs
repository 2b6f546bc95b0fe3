//! Where the user's programs, their settings and their package caches are.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::folders::{Folders, variable};

/// In the home folder: toolchains that PATH does not lead to, or that only a shell's hook puts there.
const KNOWN: &str = ".cargo .rustup .nvm .volta .bun .deno .pyenv .rbenv .goenv .asdf .sdkman .ghcup .opam .luarocks \
    .nix-profile go/bin .local/lib .local/share/mise .local/share/uv/python .local/share/uv/tools .local/share/fnm \
    .local/share/virtualenvs .virtualenvs miniconda3 miniforge3";
/// Variables that name a toolchain.
const HOMES: &str = "CARGO_HOME RUSTUP_HOME PYENV_ROOT GOENV_ROOT RBENV_ROOT ASDF_DIR ASDF_DATA_DIR MISE_DATA_DIR NVM_DIR \
    VOLTA_HOME GOROOT JAVA_HOME ANDROID_HOME DOTNET_ROOT CUDA_HOME GEM_HOME VIRTUAL_ENV CONDA_PREFIX";
/// A folder with one of these holds installed programs.
const SIGNS: &str =
    "lib libexec versions installs shims toolchains candidates envs venvs node-versions pyvenv.cfg";
/// In the home folder: folders that many programs share, and so are no toolchain's own.
const SHARED: &str = ".local .local/share .local/state .config .cache Library";
/// In the home folder.
const SETTINGS: &str = ".tool-versions .python-version .node-version .nvmrc \
    .go-version .ruby-version .asdfrc .npmrc .yarnrc .yarnrc.yml .condarc .gemrc .pip/pip.conf .m2/settings.xml \
    .gradle/gradle.properties";
/// In the folder of settings, `~/.config`.
const XDG_SETTINGS: &str =
    "git/ignore git/attributes pip/pip.conf uv/uv.toml go/env mise/config.toml pnpm/rc";
/// Variables that name a file of settings or certificates, or a folder of them.
pub const FILE_VARIABLES: &str = "SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE REQUESTS_CA_BUNDLE PIP_CERT NODE_EXTRA_CA_CERTS \
    npm_config_cafile CARGO_HTTP_CAINFO GIT_SSL_CAINFO NIX_SSL_CERT_FILE PIP_CONFIG_FILE";

pub const CARGO_HOME: (&str, &str) = (".cargo", "CARGO_HOME");
pub const GO_MODULES: (&str, &str) = ("go/pkg/mod", "GOMODCACHE");
/// Package caches, each with the variable that moves it. They are in the home folder.
const CACHES: [(&str, &str); 11] = [
    CARGO_HOME,
    (".npm", "npm_config_cache"),
    GO_MODULES,
    ("go/pkg/sumdb", ""),
    (".m2/repository", ""),
    (".gradle/caches", ""),
    (".gradle/wrapper", ""),
    (".yarn/berry", ""),
    (".bun/install/cache", ""),
    (".local/share/pnpm", "PNPM_HOME"),
    (".nuget/packages", "NUGET_PACKAGES"),
];
/// The same, in `~/.cache`. The rest of that folder is private to the user.
const XDG_CACHES: &str = "pip uv pypoetry go-build yarn pnpm node node-gyp deno composer ms-playwright";
/// Variables that name a cache.
pub const CACHE_VARIABLES: &str = "GOCACHE PIP_CACHE_DIR UV_CACHE_DIR CARGO_TARGET_DIR";
/// In the home folder: where tools keep state that commands need not see.
const STATE: &str = ".gradle .local/state .config/go/telemetry";

/// A folder that commands can write without changing the user's.
#[derive(Clone, PartialEq)]
pub struct Cache {
    pub path: PathBuf,
    /// Whether commands also find in it what the user has there.
    pub reads_users: bool,
}

#[derive(Default)]
pub struct Programs {
    /// Folders that an installer has filled. Only their tops can hold the user's credentials.
    pub toolchains: BTreeSet<PathBuf>,
    /// The user's own scripts and their folders. People keep a `.env` beside those.
    pub scripts: BTreeSet<PathBuf>,
    /// The paths by which those are reached, which may pass through links.
    pub ways: Vec<PathBuf>,
}

impl Programs {
    /// `is_system` says which paths every command can read anyway.
    pub fn find(folders: &Folders, is_system: impl Fn(&Path) -> bool) -> Self {
        let mut found = Self::default();
        let is_new = |path: &Path| {
            !is_system(path) && !path.starts_with(&folders.repository) && !folders.home.starts_with(path)
        };
        let named = in_folder(&folders.home, KNOWN).chain(HOMES.split(' ').filter_map(variable));
        for path in named {
            if let Some(real) = path.canonicalize().ok().filter(|real| is_new(real)) {
                found.toolchains.insert(real);
                found.ways.push(path);
            }
        }

        let mut searched = search_path("PATH");
        searched.extend(search_path("LD_LIBRARY_PATH"));
        searched.extend([folders.home.join(".local/bin"), "/etc/alternatives".into()]);
        let mut seen = BTreeSet::new();
        for path in searched {
            let Ok(real) = path.canonicalize() else { continue };
            found.ways.push(path);
            // A command could put a link to anything in the repository.
            if real.starts_with(&folders.repository) || !seen.insert(real.clone()) {
                continue;
            }
            if is_new(&real) {
                found.add(real.clone(), folders);
            }
            for link in links_in(&real).filter(|target| is_new(target)) {
                if let Some(program) = link.canonicalize().ok().filter(|real| is_new(real) && real.is_file())
                {
                    found.add(program, folders);
                    found.ways.push(link);
                }
            }
        }
        found
    }

    /// Adds a program or a folder of programs, with the toolchain that it belongs to.
    fn add(&mut self, path: PathBuf, folders: &Folders) {
        if self.toolchains.iter().any(|toolchain| path.starts_with(toolchain)) {
            return;
        }
        let is_shared = |folder: &Path| {
            folders.home.starts_with(folder)
                || folders.repository.starts_with(folder)
                || folder.components().count() <= 2
                || in_folder(&folders.home, SHARED).any(|shared| shared == folder)
        };
        let above: Vec<_> = path.ancestors().take_while(|folder| !is_shared(folder)).collect();
        match above.iter().rev().find(|folder| is_toolchain(folder)) {
            Some(toolchain) => self.toolchains.insert(toolchain.into()),
            // What is installed under /opt needs the files beside it.
            None if path.starts_with("/opt") && path.is_file() && above.len() > 1 => {
                self.scripts.insert(above[1].into())
            }
            None => self.scripts.insert(path),
        };
    }
}

/// A project has `lib` too. Version managers are checkouts as well, but they have versions or hide in a dot folder.
fn is_toolchain(folder: &Path) -> bool {
    let is_hidden = folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let is_project = folder.join(".git").exists() && !is_hidden && !folder.join("Cellar").exists();
    let has_programs = is_hidden || ["bin", "shims"].iter().any(|name| folder.join(name).exists());
    let mut signs = in_folder(folder, SIGNS).filter(|sign| has_programs || !sign.ends_with("lib"));
    !is_project && signs.any(|sign| sign.exists())
}

/// The targets of the links in a folder that lead out of it.
fn links_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    let targets = links.filter_map(|link| link.path().read_link().ok());
    targets
        .filter(|target| target.components().count() > 1)
        .map(|target| crate::folders::follow_with(folder, &target, |_| None))
}

pub fn settings(folders: &Folders) -> Vec<PathBuf> {
    let config = folders.config_home();
    let named = FILE_VARIABLES.split_whitespace().filter_map(variable);
    in_folder(&folders.home, SETTINGS).chain(in_folder(&config, XDG_SETTINGS)).chain(named).collect()
}

/// Real paths, each before those below it.
pub fn caches(folders: &Folders) -> Vec<Cache> {
    let home = &folders.home;
    let shared = variable("XDG_CACHE_HOME").unwrap_or_else(|| home.join(".cache"));
    let place = |cache| place_of(cache, folders);
    let named = CACHE_VARIABLES.split(' ').filter_map(variable);
    let filled = CACHES.into_iter().map(place).chain(in_folder(&shared, XDG_CACHES)).chain(named);
    let empty = in_folder(home, STATE).chain([shared.clone()]);

    let cache = |reads_users| move |path| Cache { path: folders.resolve(path), reads_users };
    let mut caches: Vec<_> = empty.map(cache(false)).chain(filled.map(cache(true))).collect();
    caches.retain(|Cache { path, .. }| !path.starts_with(&folders.repository) && !home.starts_with(path));
    caches.sort_by(|a, b| a.path.cmp(&b.path));
    caches.dedup_by(|a, b| a.path == b.path);
    caches
}

/// Where one of the [`CACHES`] is.
pub fn place_of((path, name): (&str, &str), folders: &Folders) -> PathBuf {
    match (variable(name), path.strip_prefix("go/"), search_path("GOPATH").first()) {
        (Some(moved), ..) => moved,
        (None, Some(rest), Some(go_path)) => go_path.join(rest),
        _ => folders.home.join(path),
    }
}

fn in_folder<'a>(folder: &'a Path, names: &'static str) -> impl Iterator<Item = PathBuf> + 'a {
    names.split_whitespace().map(|name| folder.join(name))
}

fn search_path(name: &str) -> Vec<PathBuf> {
    std::env::split_paths(&std::env::var_os(name).unwrap_or_default())
        .filter(|path| path.is_absolute())
        .collect()
}
