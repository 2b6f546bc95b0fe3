//! System call filters: what a command may not do, and what the observer is told of.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io;

use libc::*;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use super::calls::{self, Call, WRITING_FLAGS};
use super::check;
use crate::error::{Context, Result};

/// The libc crate has no name for these everywhere.
const OPEN_TREE_ATTR: c_long = 467;
const FS_IOC_FSSETXATTR: u64 = 0x401c_5820;

/// The kernel's keys and insides, mounts, and ways round a filter.
#[rustfmt::skip]
const NEVER: &[c_long] = &[
    SYS_io_uring_setup, SYS_perf_event_open, SYS_bpf, SYS_keyctl, SYS_add_key, SYS_request_key, SYS_open_by_handle_at,
    SYS_open_tree, OPEN_TREE_ATTR, SYS_fsopen, SYS_fspick, SYS_mount_setattr,
];

/// What reaches other processes, unless namespaces keep them apart.
#[rustfmt::skip]
const SHARED_WITH_OTHERS: &[c_long] = &[
    SYS_ptrace, SYS_process_vm_readv, SYS_process_vm_writev, SYS_pidfd_getfd, SYS_setns,
    SYS_shmget, SYS_shmat, SYS_shmctl, SYS_semget, SYS_semop, SYS_semtimedop, SYS_semctl,
    SYS_msgget, SYS_msgsnd, SYS_msgrcv, SYS_msgctl, SYS_mq_open, SYS_mq_unlink,
];

/// All that computing needs: memory, the clock, the pipes that are open already, and an end.
#[rustfmt::skip]
const COMPUTING: &[c_long] = &[
    SYS_read, SYS_write, SYS_writev, SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_futex,
    SYS_clock_gettime, SYS_gettimeofday, SYS_getrandom, SYS_rt_sigreturn, SYS_exit, SYS_exit_group,
];

/// x86-64 also takes each call under an x32 number, which is at least this.
const X32: u32 = 0x4000_0000;

/// For each system call, the conditions under which it is listed. Without any it always is.
type Rules = BTreeMap<c_long, Vec<SeccompRule>>;

pub struct Filter(BpfProgram);

/// What is reported beyond writes, connections and listening.
pub struct Reported {
    pub reads: bool,
    pub metadata: bool,
}

impl Filter {
    /// Without namespaces a command stays in its session, so that it can be ended. One that only reads has no
    /// sockets and changes no metadata, whatever the observer says.
    pub fn for_weaker_command(may_write: bool) -> Result<Self> {
        let mut denied = always(&[SYS_setsid]);
        let request = |request| argument(1, SeccompCmpOp::Eq, request);
        denied.insert(SYS_ioctl, vec![request(FS_IOC_SETFLAGS as _)?, request(FS_IOC_FSSETXATTR)?]);
        if !may_write {
            denied.extend(always(&[SYS_socket, SYS_connect, SYS_bind]));
            let metadata =
                calls::all().filter(|(_, call)| matches!(call, Call::Metadata(_) | Call::Permissions(_)));
            denied.extend(metadata.map(|(number, _)| (number, Vec::new())));
            // `touch` on a file that it has just made sets the times through its descriptor, with no path.
            let has_path = SeccompCondition::new(1, SeccompCmpArgLen::Qword, SeccompCmpOp::Ne, 0);
            denied.insert(SYS_utimensat, vec![rule(vec![has_path.context("seccomp")?])?]);
        }
        Self::denying(denied)
    }

    pub fn reporting(Reported { reads, metadata }: Reported) -> Result<Self> {
        let mut reported = Rules::new();
        for (number, call) in calls::all() {
            let conditions = match call {
                Call::Metadata(_) if !metadata => continue,
                Call::Open(_, flags) if !reads => {
                    WRITING_FLAGS.iter().map(|flag| has_flag(flags as u8, *flag)).collect::<Result<_>>()?
                }
                _ => Vec::new(),
            };
            reported.insert(number, conditions);
        }
        // seccompiler has no action for reporting, so that takes the place of another.
        let mut filter = Self::new(reported, SeccompAction::Trace(0), SeccompAction::Allow)?;
        for step in filter.0.iter_mut().filter(|step| step.k == SECCOMP_RET_TRACE) {
            step.k = SECCOMP_RET_USER_NOTIF;
        }
        Ok(filter)
    }

    pub fn for_computing() -> Result<Self> {
        Self::new(always(COMPUTING), SeccompAction::Allow, SeccompAction::Errno(EPERM as u32))
    }

    fn for_starting_thread(is_weaker: bool) -> Result<Self> {
        let mut denied = always(NEVER);
        // A socket of another family, such as one to a virtual machine's host, knows no namespace.
        let families = [AF_UNIX, AF_INET, AF_INET6, AF_NETLINK];
        let is_not = |family: &c_int| condition(0, SeccompCmpOp::Ne, *family as u64);
        let mut sockets = vec![rule(families.iter().map(is_not).collect::<Result<_>>()?)?];
        if is_weaker {
            denied.extend(always(SHARED_WITH_OTHERS));
            // These can send to any address without connecting.
            let of_kind = |kind: c_int| argument(1, SeccompCmpOp::MaskedEq(0xf), kind as u64);
            let unconnected = vec![of_kind(SOCK_DGRAM)?, of_kind(SOCK_RAW)?];
            for kind in [SOCK_DGRAM, SOCK_RAW] {
                sockets.push(rule(vec![
                    is_not(&AF_NETLINK)?,
                    condition(1, SeccompCmpOp::MaskedEq(0xf), kind as u64)?,
                ])?);
            }
            // Netlink is left for listing the network's interfaces, which dev servers do.
            sockets.push(rule(vec![
                condition(0, SeccompCmpOp::Eq, AF_NETLINK as u64)?,
                condition(2, SeccompCmpOp::Ne, NETLINK_ROUTE as u64)?,
            ])?);
            denied.insert(SYS_socketpair, unconnected);
            for (call, flags) in [(SYS_sendto, 3), (SYS_sendmsg, 2), (SYS_sendmmsg, 3)] {
                denied.insert(call, vec![has_flag(flags, MSG_FASTOPEN)?]);
            }
        }
        denied.insert(SYS_socket, sockets);

        let step = |code: u32, jump_if_not, k| seccompiler::sock_filter {
            code: code as u16,
            jt: 0,
            jf: jump_if_not,
            k,
        };
        let mut program = vec![
            step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
            step(BPF_JMP | BPF_JGE | BPF_K, 1, X32),
            step(BPF_RET | BPF_K, 0, SECCOMP_RET_ERRNO | EPERM as u32),
        ];
        program.extend(Self::denying(denied)?.0);
        Ok(Self(program))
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

    /// Returns the descriptor on which calls are reported. It makes only a system call.
    pub fn install_with_listener(&self) -> io::Result<c_int> {
        let program = sock_fprog { len: self.0.len() as u16, filter: self.0.as_ptr().cast_mut().cast() };
        let flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
        // SAFETY: `program` points to steps of the kernel's layout, and the call only reads them.
        check(unsafe { syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program) })
            .map(|listener| listener as c_int)
    }
}

/// Puts the calling thread, for good, under the filter that all sandboxed commands share. The kernel takes about a
/// millisecond to compile so many rules, and this way each child only inherits them.
pub fn restrict_thread(is_weaker: bool) -> Result<()> {
    thread_local!(static IS_RESTRICTED: Cell<bool> = const { Cell::new(false) });
    if !IS_RESTRICTED.get() {
        Filter::for_starting_thread(is_weaker)?.install().context("seccomp")?;
        IS_RESTRICTED.set(true);
    }
    Ok(())
}

fn always(calls: &[c_long]) -> Rules {
    calls.iter().map(|call| (*call, Vec::new())).collect()
}

fn has_flag(number: u8, flag: c_int) -> Result<SeccompRule> {
    argument(number, SeccompCmpOp::MaskedEq(flag as u64), flag as u64)
}

fn argument(number: u8, test: SeccompCmpOp, value: u64) -> Result<SeccompRule> {
    rule(vec![condition(number, test, value)?])
}

fn condition(argument: u8, test: SeccompCmpOp, value: u64) -> Result<SeccompCondition> {
    SeccompCondition::new(argument, SeccompCmpArgLen::Dword, test, value).context("seccomp")
}

fn rule(conditions: Vec<SeccompCondition>) -> Result<SeccompRule> {
    SeccompRule::new(conditions).context("seccomp")
}

/// Leaves root only its right to pass over file modes, and lets no program gain more. Where `has_mounts` make all
/// else read-only, it may also change owners, as `tar` does for root.
pub fn drop_privileges(has_mounts: bool) -> io::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    const CHOWN: u32 = 1 << 0;
    const DAC_OVERRIDE: u32 = 1 << 1;
    const FOWNER: u32 = 1 << 3;
    let (header, mut sets) = ([VERSION_3, 0], [0u32; 6]);
    let roots = if has_mounts { CHOWN | DAC_OVERRIDE | FOWNER } else { DAC_OVERRIDE };
    // SAFETY: the arrays have the layouts of a capability header and of two sets of capability data.
    unsafe {
        check(syscall(SYS_capget, &header, &mut sets))?;
        let kept = if geteuid() == 0 { sets[1] & roots } else { 0 };
        check(syscall(SYS_capset, &header, &[kept, kept, 0, 0, 0, 0]))?;
        check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)).map(drop)
    }
}
