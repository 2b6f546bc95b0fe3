//! Scripts that work in a session as a model would, as root, as an ordinary user, or without namespaces.

use std::os::unix::process::CommandExt;
use std::process::Command;

use super::{Model, Ran, Value, World, calls, say};

const NOBODY: u32 = 65534;
const NAMES: &str = "local play = dofile(arg[1]) local session, turn, sh, asked = play.session, play.turn, play.sh, play.asked \
    local has, lacks, same, files, eventually = play.has, play.lacks, play.same, play.files, play.eventually";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Machine {
    /// As whoever runs the tests.
    Same,
    /// Never as root.
    Ordinary,
    /// Never as root, and the kernel refuses namespaces.
    Restricted,
}

impl World {
    /// A world with a git identity, and a model that makes the calls which the user's message lists.
    pub fn for_play() -> (Self, Model) {
        let (world, model) = (
            Self::new(),
            Model::answering(|request| {
                let listed =
                    request.said().split_once("CALLS ").and_then(|(_, rest)| rest.strip_suffix(" END"));
                let listed = listed.filter(|_| request.last()["role"] == "user");
                match listed.and_then(|list| serde_json::from_str::<Vec<(String, Value)>>(list).ok()) {
                    Some(list) => calls(list.iter().map(|(name, args)| (name.as_str(), args.clone()))),
                    None => say("Done."),
                }
            }),
        );
        world.use_model(&model, "");
        world.write(
            "home/.gitconfig",
            "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n",
        );
        (world, model)
    }

    /// Runs Lua with the names of support/play.lua at hand.
    #[track_caller]
    pub fn play(&self, lua: &str) -> Ran {
        self.play_on(Machine::Same, lua)
    }

    #[track_caller]
    pub fn play_on(&self, machine: Machine, lua: &str) -> Ran {
        let ran = Ran::from(self.player(machine, lua).output().unwrap());
        assert_eq!(ran.status, 0, "{machine:?}\nstdout: {}\nstderr: {}", ran.out, ran.err);
        ran
    }

    pub fn player(&self, machine: Machine, lua: &str) -> Command {
        let script = self.write("script.lua", format!("{NAMES} {lua}"));
        let names = self.write("play.lua", include_str!("play.lua"));
        let mut command = self.command_on(machine);
        command.arg("run").args([script, names]);
        command
    }

    pub fn command_on(&self, machine: Machine) -> Command {
        let mut command = self.command(&[]);
        if machine != Machine::Same && rustix::process::geteuid().is_root() {
            self.sh(&format!("chown -R {NOBODY}:{NOBODY} .."));
            // The folder of the build may be closed to others.
            let (built, own) = (env!("CARGO_BIN_EXE_selkie"), self.path("tmp/../selkie-program"));
            self.sh(&format!("cp -n '{built}' '{}'", own.display()));
            command = self.program(own);
            command
                .env("PATH", "/usr/local/bin:/usr/bin:/bin")
                .envs(self.env.iter().cloned())
                .uid(NOBODY)
                .gid(NOBODY);
        }
        #[cfg(target_os = "linux")]
        if machine == Machine::Restricted {
            refuse_namespaces(&mut command);
        }
        command
    }

    /// Runs a shell script while `folder` is a disk of 16 MB, which `fill` fills and `free` frees again.
    pub fn on_a_small_disk(&self, folder: &str, script: &str) -> Ran {
        let (disk, selkie) = (self.path(folder).display().to_string(), env!("CARGO_BIN_EXE_selkie"));
        let script = format!(
            "mkdir -p {disk}; mount -t tmpfs -o size=16m none {disk}; cd \"$PWD\"
            selkie() {{ {selkie} \"$@\"; }}
            fill() {{ cat /dev/zero >{disk}/filler 2>/dev/null || true; }}
            free() {{ rm {disk}/filler; }}
            {script}"
        );
        self.program("unshare")
            .args(["--map-root-user", "--mount", "sh", "-ec", &script])
            .output()
            .unwrap()
            .into()
    }
}

/// As Docker's default filter does.
#[cfg(target_os = "linux")]
fn refuse_namespaces(command: &mut Command) {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
    let refused = [libc::SYS_unshare, libc::SYS_setns, libc::SYS_mount, libc::SYS_pidfd_getfd]
        .map(|call| (call, Vec::new()));
    let (refusal, architecture) =
        (SeccompAction::Errno(libc::EPERM as u32), std::env::consts::ARCH.try_into().unwrap());
    let filter = SeccompFilter::new(refused.into(), SeccompAction::Allow, refusal, architecture).unwrap();
    let filter = BpfProgram::try_from(filter).unwrap();
    // SAFETY: applying a filter makes only system calls.
    unsafe {
        command
            .pre_exec(move || seccompiler::apply_filter(&filter).map_err(|_| std::io::Error::last_os_error()))
    };
}
