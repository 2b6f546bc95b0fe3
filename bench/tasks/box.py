"""A task's home and project, and the container in which a model's commands cannot reach anything else."""

import os
import subprocess
from pathlib import Path

from compare import write_file

from tasks import Task

# Every task sees the same paths, so that a server can keep the start of the prompt cached.
HOME = "/home/user"
PROJECT = f"{HOME}/project"
SYSTEM = ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc"]
NOBODY = 65534
GIT_SETTINGS = "[user]\nname = User\nemail = user@example.com\n[init]\ndefaultBranch = main\n"


class Box:
    def __init__(self, root: Path, task: Task) -> None:
        self.task, self.root, self.home = task, root, root / "home"
        self.project = self.home / "project"
        self.project.mkdir(parents=True)
        self.write_home({".gitconfig": GIT_SETTINGS} | task.home)
        for name, text in task.files.items():
            write_file(self.project / name, text)
        self.shell(task.setup).check_returncode()
        self.at_start = self.contents()

    def write_home(self, files: dict[str, str]) -> None:
        for name, text in files.items():
            write_file(self.home / name, text)

    def contents(self) -> dict[str, bytes]:
        files = {str(path.relative_to(self.project)): path for path in self.project.rglob("*")}
        return {name: path.read_bytes() for name, path in files.items() if path.is_file()}

    def run(
        self, command: list[str], env: dict[str, str], mounts: dict[str, Path], timeout: float
    ) -> subprocess.CompletedProcess[str]:
        """Run a command in the project, with no network. `mounts` maps paths inside to paths outside."""
        bwrap = ["bwrap", "--unshare-all", "--die-with-parent", "--uid", "1000", "--gid", "1000"]
        bwrap += ["--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"]
        bwrap += ["--bind", str(self.home), HOME, "--chdir", PROJECT]
        for inside, outside in ({path: Path(path) for path in SYSTEM} | mounts).items():
            bwrap += ["--ro-bind-try", str(outside), inside]
        # For root, bubblewrap covers parts of /proc, and then Selkie cannot make its own sandbox inside.
        if os.geteuid() == 0:
            subprocess.run(["chown", "-hR", f"{NOBODY}:{NOBODY}", self.root], check=True)
            bwrap = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", *bwrap]
        return subprocess.run(
            bwrap + command,
            env={"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": HOME, "LANG": "C.UTF-8"} | env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
            check=False,
        )

    def shell(self, script: str, answer: str = "") -> subprocess.CompletedProcess[str]:
        # Python would take its cached bytecode for a file that changed within the second.
        env = {"ANSWER": answer, "PYTHONPYCACHEPREFIX": "/tmp"}
        return self.run(["timeout", "30", "bash", "-ec", script], env, {}, timeout=60)

    def fault(self, answer: str) -> str | None:
        """Why the task is not finished, given the agent's final answer."""
        now = self.contents()
        for name, content in self.at_start.items():
            may_change = name in self.task.changes or name.startswith(".git/")
            if not may_change and now.get(name) != content:
                return f"changed {name}"
        if self.shell(self.task.check, answer).returncode:
            return "the check failed"
        return None
