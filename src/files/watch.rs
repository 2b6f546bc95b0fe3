//! Has the kernel say what has changed in a tree, so that a large one need not be read again.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// Reading this many entries again is quicker than setting up a watch and ending it.
const SMALL_TREE: usize = 200;

#[derive(Default)]
pub enum Watch {
    /// No tree has been large enough yet.
    #[default]
    NotNeeded,
    Active(kernel::Watch),
    /// A watch that cannot see every folder is of no use.
    GivenUp,
}

impl Watch {
    /// Begins once a walk has `seen` enough entries. That walk must then start again, to add all its folders.
    pub fn begins_at(&mut self, seen: usize) -> bool {
        if !matches!(self, Self::NotNeeded) || seen <= SMALL_TREE {
            return false;
        }
        *self = kernel::Watch::new().map_or(Self::GivenUp, Self::Active);
        matches!(self, Self::Active(_))
    }

    /// Call it before reading the folder.
    pub fn add(&mut self, folder: &Path) {
        if let Self::Active(watch) = self
            && watch.add(folder).is_none()
        {
            *self = Self::GivenUp;
        }
    }

    /// The entries that have changed since this was last asked, or `None` if any may have.
    pub fn changed(&mut self) -> Option<BTreeSet<PathBuf>> {
        if let Self::Active(watch) = self { watch.changed() } else { None }
    }
}

#[cfg(target_os = "linux")]
mod kernel {
    use std::collections::{BTreeSet, HashMap};
    use std::ffi::OsStr;
    use std::fs::File;
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;
    use std::os::unix::ffi::OsStrExt;
    use std::path::{Path, PathBuf};

    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
    use rustix::io::Errno;

    /// The file systems that only this kernel changes: ext4, XFS, Btrfs, F2FS, ZFS, tmpfs and overlayfs.
    const LOCAL: [u32; 7] =
        [0xef53, 0x5846_5342, 0x9123_683e, 0xf2f5_2010, 0x2fc1_2fc1, 0x0102_1994, 0x794c_7630];

    pub struct Watch {
        events: OwnedFd,
        mounts: File,
        folders: HashMap<i32, PathBuf>,
        /// How many folders may be watched. The user's editor needs its share too.
        most: usize,
    }

    impl Watch {
        pub fn new() -> Option<Self> {
            let most = std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").ok()?;
            Some(Self {
                events: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?,
                mounts: File::open("/proc/self/mountinfo").ok()?,
                folders: HashMap::new(),
                most: most.trim().parse::<usize>().ok()? / 4,
            })
        }

        pub fn add(&mut self, folder: &Path) -> Option<()> {
            let entries = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
            let contents = WatchFlags::ATTRIB | WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE;
            let number = match inotify::add_watch(&self.events, folder, entries | contents) {
                // Its parent's watch reports when that changes.
                Err(Errno::NOENT | Errno::ACCESS) => return Some(()),
                number => number.ok()?,
            };
            let is_known = self.folders.insert(number, folder.into()).is_some();
            let is_remote =
                || rustix::fs::statfs(folder).is_ok_and(|fs| !LOCAL.contains(&(fs.f_type as u32)));
            if self.folders.len() > self.most || !is_known && is_remote() { None } else { Some(()) }
        }

        pub fn changed(&mut self) -> Option<BTreeSet<PathBuf>> {
            let mut mounts = [PollFd::new(&self.mounts, PollFlags::PRI)];
            let mut is_complete = poll(&mut mounts, Some(&Timespec::default())) == Ok(0);
            let (mut buffer, mut changed) = ([MaybeUninit::uninit(); 1 << 14], BTreeSet::new());
            let mut events = inotify::Reader::new(&self.events, &mut buffer);
            while let Ok(event) = events.next() {
                if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                    is_complete = false;
                } else if event.events().contains(ReadFlags::IGNORED) {
                    self.folders.remove(&event.wd());
                } else if let (Some(folder), Some(name)) = (self.folders.get(&event.wd()), event.file_name())
                {
                    changed.insert(folder.join(OsStr::from_bytes(name.to_bytes())));
                }
            }
            if is_complete { Some(changed) } else { None }
        }
    }
}

/// Elsewhere trees are read again each time.
#[cfg(not(target_os = "linux"))]
mod kernel {
    use super::{BTreeSet, Path, PathBuf};

    pub enum Watch {}

    impl Watch {
        pub fn new() -> Option<Self> {
            None
        }

        pub fn add(&mut self, _: &Path) -> Option<()> {
            match *self {}
        }

        pub fn changed(&mut self) -> Option<BTreeSet<PathBuf>> {
            match *self {}
        }
    }
}
