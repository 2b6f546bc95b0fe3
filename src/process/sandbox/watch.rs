//! Has the kernel say whether any folder's entries have changed, so that a large tree need not be checked.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

/// The file systems that only this kernel changes: ext4, XFS, Btrfs, F2FS, ZFS, tmpfs and overlayfs.
const LOCAL: [u32; 7] =
    [0xef53, 0x5846_5342, 0x9123_683e, 0xf2f5_2010, 0x2fc1_2fc1, 0x0102_1994, 0x794c_7630];

pub struct Watch {
    events: OwnedFd,
    mounts: File,
    /// How many more folders may be watched. The user's editor needs its share too.
    room: usize,
    latest: i32,
}

impl Watch {
    pub fn new() -> Option<Self> {
        let most = std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").ok()?;
        Some(Self {
            events: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?,
            mounts: File::open("/proc/self/mountinfo").ok()?,
            room: most.trim().parse::<usize>().ok()? / 4,
            latest: 0,
        })
    }

    /// A watch that cannot see all folders is of no use, so it is then given up.
    pub fn with(mut self, folder: &Path) -> Option<Self> {
        rustix::fs::statfs(folder).ok().filter(|system| LOCAL.contains(&(system.f_type as u32)))?;
        let changes = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::ATTRIB;
        let number = inotify::add_watch(&self.events, folder, changes).ok()?;
        self.room = self.room.checked_sub(usize::from(number > self.latest))?;
        self.latest = self.latest.max(number);
        Some(self)
    }

    /// Whether nothing has happened since this was last asked.
    pub fn is_quiet(&self) -> bool {
        let mut sources =
            [PollFd::new(&self.events, PollFlags::IN), PollFd::new(&self.mounts, PollFlags::PRI)];
        let quiet = poll(&mut sources, Some(&Timespec::default())) == Ok(0);
        while !quiet && rustix::io::read(&self.events, &mut [0; 4096]).is_ok() {}
        quiet
    }
}
