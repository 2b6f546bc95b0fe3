//! System call filters, for what Landlock leaves open.

use std::collections::BTreeMap;
use std::io;

use libc::*;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use super::policy::Access;
use crate::error::{Context, Result};

/// Calls that the libc crate has no name for everywhere. Their numbers are the same on all architectures.
const FCHMODAT2: c_long = 452;
const SETXATTRAT: c_long = 463;
const REMOVEXATTRAT: c_long = 466;
const OPEN_TREE_ATTR: c_long = 467;
const FILE_SETATTR: c_long = 469;
const FS_IOC_FSSETXATTR: u64 = 0x401c_5820;

/// Sockets, other processes, the kernel's keys, mounts, and ways round the filter.
#[rustfmt::skip]
const NEVER: &[c_long] = &[
    SYS_socket, SYS_connect, SYS_bind, SYS_io_uring_setup,
    SYS_ptrace, SYS_process_vm_readv, SYS_process_vm_writev, SYS_pidfd_getfd, SYS_perf_event_open, SYS_bpf,
    SYS_shmget, SYS_shmat, SYS_shmctl, SYS_semget, SYS_semop, SYS_semtimedop, SYS_semctl,
    SYS_msgget, SYS_msgsnd, SYS_msgrcv, SYS_msgctl, SYS_mq_open, SYS_mq_unlink,
    SYS_keyctl, SYS_add_key, SYS_request_key, SYS_open_by_handle_at,
    SYS_setns, SYS_open_tree, OPEN_TREE_ATTR, SYS_fsopen, SYS_fspick,
];

/// Leaving the session and changing mounts, which a child still needs while it enters the sandbox.
const AFTER_SETUP: &[c_long] = &[SYS_setsid, SYS_mount_setattr];

/// Changes to a file's mode, owner, times and attributes.
#[rustfmt::skip]
const METADATA: &[c_long] = &[
    SYS_fchmod, SYS_fchmodat, FCHMODAT2, SYS_fchown, SYS_fchownat, FILE_SETATTR,
    SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, SETXATTRAT, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr, REMOVEXATTRAT,
];
#[cfg(target_arch = "x86_64")]
const OLD_METADATA: &[c_long] = &[SYS_chmod, SYS_chown, SYS_lchown, SYS_utime, SYS_utimes, SYS_futimesat];
#[cfg(not(target_arch = "x86_64"))]
const OLD_METADATA: &[c_long] = &[];

/// All that computing needs: memory, the clock, the pipes that are open already, and an end.
#[rustfmt::skip]
const COMPUTING: &[c_long] = &[
    SYS_read, SYS_write, SYS_writev, SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_futex,
    SYS_clock_gettime, SYS_gettimeofday, SYS_getrandom, SYS_rt_sigreturn, SYS_exit, SYS_exit_group,
];

/// x86-64 also takes each call under its x32 number, which has this bit set.
const X32: c_long = 0x4000_0000;
/// The x32 calls that differ by more than that bit: ioctl, ptrace, process_vm_readv and process_vm_writev.
const X32_RENUMBERED: [c_long; 4] = [514, 521, 539, 540];

/// For each system call, the conditions under which it is listed. Without any it always is.
type Rules = BTreeMap<c_long, Vec<SeccompRule>>;

pub struct Filter(BpfProgram);

impl Filter {
    /// What a command may not do, beyond what the thread that starts it may not.
    pub fn for_command(access: Access) -> Result<Self> {
        Self::denying(denied_after_setup(access)?)
    }

    /// The kernel takes about a millisecond to compile so many rules. So they are installed once, on the thread that
    /// starts sandboxed commands, and each child inherits them.
    pub fn for_starting_thread() -> Result<Self> {
        let mut denied = always(NEVER);
        // One of a pair of datagram sockets could still send to any address.
        let of_kind =
            |kind: c_int| second_argument(SeccompCmpArgLen::Dword, SeccompCmpOp::MaskedEq(0xf), kind as u64);
        denied.insert(SYS_socketpair, vec![of_kind(SOCK_DGRAM)?, of_kind(SOCK_RAW)?]);
        if cfg!(target_arch = "x86_64") {
            let later = denied_after_setup(Access::Read)?;
            let twins: Vec<_> =
                denied.keys().chain(later.keys()).chain(&X32_RENUMBERED).map(|call| call | X32).collect();
            denied.extend(always(&twins));
        }
        Self::denying(denied)
    }

    pub fn for_computing() -> Result<Self> {
        Self::new(always(COMPUTING), SeccompAction::Allow, SeccompAction::Errno(EPERM as u32))
    }

    fn denying(rules: Rules) -> Result<Self> {
        Self::new(rules, SeccompAction::Errno(EPERM as u32), SeccompAction::Allow)
    }

    fn new(rules: Rules, listed: SeccompAction, rest: SeccompAction) -> Result<Self> {
        let architecture = std::env::consts::ARCH.try_into().context("seccomp")?;
        let filter = SeccompFilter::new(rules, rest, listed, architecture).context("seccomp")?;
        filter.try_into().map(Self).context("seccomp")
    }

    pub fn install(&self) -> io::Result<()> {
        seccompiler::apply_filter(&self.0).map_err(|_| io::Error::last_os_error())
    }
}

fn denied_after_setup(access: Access) -> Result<Rules> {
    let mut denied = always(AFTER_SETUP);
    if access == Access::Read {
        denied.extend(always(METADATA));
        denied.extend(always(OLD_METADATA));
        // `touch` on a file that it has just made sets the times through its descriptor, with no path.
        denied.insert(SYS_utimensat, vec![second_argument(SeccompCmpArgLen::Qword, SeccompCmpOp::Ne, 0)?]);
        let request = |request| second_argument(SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, request);
        denied.insert(SYS_ioctl, vec![request(FS_IOC_SETFLAGS as _)?, request(FS_IOC_FSSETXATTR)?]);
    }
    Ok(denied)
}

fn always(calls: &[c_long]) -> Rules {
    calls.iter().map(|call| (*call, Vec::new())).collect()
}

fn second_argument(length: SeccompCmpArgLen, test: SeccompCmpOp, value: u64) -> Result<SeccompRule> {
    let condition = SeccompCondition::new(1, length, test, value).context("seccomp")?;
    SeccompRule::new(vec![condition]).context("seccomp")
}

/// Leaves root only its right to pass over file modes, and lets no program gain more.
pub fn drop_privileges() -> io::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    const DAC_OVERRIDE: u32 = 1 << 1;
    let (header, mut sets) = ([VERSION_3, 0], [0u32; 6]);
    // SAFETY: the arrays have the layouts of a capability header and of two sets of capability data.
    unsafe {
        check(syscall(SYS_capget, &header, &mut sets))?;
        let kept = if geteuid() == 0 { sets[1] & DAC_OVERRIDE } else { 0 };
        check(syscall(SYS_capset, &header, &[kept, kept, 0, 0, 0, 0]))?;
        check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
    }
}

pub fn check(result: impl Into<c_long>) -> io::Result<()> {
    if result.into() < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
