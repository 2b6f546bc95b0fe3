//! A program to run: its arguments, environment and folder, and the sandbox that it enters first.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr};
use std::io;
use std::path::{Path, PathBuf};

#[cfg(not(target_os = "linux"))]
use libc::execve as exec;
#[cfg(target_os = "linux")]
use libc::execvpe as exec;
use serde::Deserialize;

use super::child::{Child, Memory, STACK, Step, Steps, Streams};
use super::sandbox::Variables;
use crate::error::{Context, Result, fail};
use crate::files::mask::Mask;
use crate::folders::Folders;

/// Where programs are looked for when there is no PATH.
const USUAL_PATH: &str = "/bin:/usr/bin";

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    pub cwd: PathBuf,
    pub env: BTreeMap<String, String>,
    #[serde(skip)]
    pub stdin: Option<Vec<u8>>,
    /// Whether standard error goes into standard output.
    pub merge: bool,
    /// Bytes kept of each stream.
    pub limit: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self { cwd: ".".into(), env: BTreeMap::new(), stdin: None, merge: false, limit: 64 << 20 }
    }
}

/// How a child enters its sandbox. The steps in the child may make only system calls.
pub trait ChildSetup: Send {
    /// Runs first, on the thread that starts the child.
    fn restrict_thread(&self) -> Result<()>;

    fn has_namespaces(&self) -> bool;

    /// See [`Steps::join`].
    fn join(&self) -> io::Result<()>;

    /// See [`Steps::enter`].
    fn enter(&self) -> io::Result<()>;

    /// Runs last, on the same thread, whether or not the child could start.
    fn started(&self);
}

/// The surroundings that a program starts in.
#[derive(Default)]
pub struct Launch {
    pub env: Variables,
    /// The words that go before the program's own.
    pub launcher: Vec<String>,
    pub setup: Option<Box<dyn ChildSetup>>,
    /// What is taken out of its output.
    pub mask: Mask,
}

pub struct Program {
    /// Never empty.
    argv: Vec<String>,
    env: Variables,
    cwd: PathBuf,
    setup: Option<Box<dyn ChildSetup>>,
    pub(super) mask: Mask,
}

impl Launch {
    /// Selkie's own.
    pub fn inherited() -> Self {
        Self { env: std::env::vars_os().collect(), ..Self::default() }
    }
}

impl Program {
    pub fn new(argv: Vec<String>, options: &Options, folders: &Folders, launch: Launch) -> Result<Self> {
        let cwd = folders.resolve(&options.cwd);
        if argv.is_empty() {
            fail!("the argument list is empty");
        } else if !cwd.is_dir() {
            fail!("cwd: {} is not a folder", cwd.display());
        }
        let Launch { mut env, launcher, setup, mask } = launch;
        env.insert("PWD".into(), cwd.clone().into());
        env.extend(options.env.iter().map(|(name, value)| (name.into(), value.into())));
        Ok(Self { argv: [launcher, argv].concat(), env, cwd, setup, mask })
    }

    /// This executable again, with nothing of the environment but what loading it may need.
    pub(super) fn own(argument: &str) -> Result<Self> {
        // On Linux this name still works after the file has been replaced by an upgrade.
        let path = if cfg!(target_os = "linux") {
            "/proc/self/exe".into()
        } else {
            std::env::current_exe().context("cannot find the selkie program")?.display().to_string()
        };
        let env = std::env::vars_os().filter(|(name, _)| name == "LD_LIBRARY_PATH").collect();
        Ok(Self {
            argv: vec![path, argument.into()],
            env,
            cwd: "/".into(),
            setup: None,
            mask: Mask::default(),
        })
    }

    pub fn is_sandboxed(&self) -> bool {
        self.setup.is_some()
    }

    /// A sandboxed program leaves the calling thread restricted, and so fit to start only others of its kind.
    pub fn start(self, streams: Streams) -> Result<Child> {
        self.setup.iter().try_for_each(|setup| setup.restrict_thread())?;
        let child = self.exec(&streams);
        self.setup.iter().for_each(|setup| setup.started());
        child.context(format_args!("cannot run {}", self.argv[0]))
    }

    /// Everything is worked out beforehand, because the child may not allocate.
    fn exec(&self, streams: &Streams) -> io::Result<Child> {
        let name = &self.argv[0];
        let file = match name.contains('/') {
            true => name.into(),
            false => which(name, self.env.get(OsStr::new("PATH")).map(|path| &**path), &self.cwd)
                .ok_or(io::Error::from_raw_os_error(libc::ENOENT))?,
        };
        let (file, cwd) = (c_string(&[file.as_ref()])?, c_string(&[self.cwd.as_ref()])?);
        let argv = self.argv.iter().map(|word| c_string(&[word.as_ref()])).collect::<io::Result<Vec<_>>>()?;
        let env = self.env.iter().map(|(name, value)| c_string(&[name, "=".as_ref(), value]));
        let env = env.collect::<io::Result<Vec<_>>>()?;
        let [argv, env]: [Vec<_>; 2] = [&argv, &env]
            .map(|list| list.iter().map(|text| text.as_ptr()).chain([std::ptr::null()]).collect());
        let body = || {
            rustix::process::chdir(&cwd)?;
            // SAFETY: these are a C string and two lists of them that end in null.
            unsafe { exec(file.as_ptr(), argv.as_ptr(), env.as_ptr()) };
            Err(io::Error::last_os_error())
        };
        // To give a script without `#!` to the shell, the C library copies the arguments onto the stack.
        let memory = Memory::Borrowed(STACK + size_of_val(&argv[..]));
        let setup = self.setup.as_deref();
        let join = setup.filter(|setup| setup.has_namespaces()).map(|setup| || setup.join());
        let enter = setup.map(|setup| || setup.enter());
        let steps = Steps {
            join: join.as_ref().map(|join| join as Step),
            enter: enter.as_ref().map(|enter| enter as Step),
            body: &body,
        };
        // SAFETY: `body` makes only system calls, and the sandbox's setup is written to do no more.
        unsafe { Child::start(streams, memory, steps) }
    }
}

/// The program of that name on `path`, whose relative entries start in `folder`.
pub fn which(name: &str, path: Option<&OsStr>, folder: &Path) -> Option<PathBuf> {
    let runnable =
        |file: &PathBuf| file.is_file() && rustix::fs::access(file, rustix::fs::Access::EXEC_OK).is_ok();
    std::env::split_paths(path.unwrap_or(USUAL_PATH.as_ref()))
        .map(|entry| folder.join(entry).join(name))
        .find(runnable)
}

fn c_string(parts: &[&OsStr]) -> io::Result<CString> {
    let bytes: Vec<u8> = parts.iter().flat_map(|part| part.as_encoded_bytes()).copied().collect();
    CString::new(bytes).map_err(|_| io::Error::other("an argument or a variable holds a NUL byte"))
}
