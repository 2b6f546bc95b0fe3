"""A developer's home folder for toolchains.py: settings, warm package caches and one project."""

import os
import pwd
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import registries
from projects import Project
from proxy import Proxy
from steps import Result

GIT_SETTINGS = "[user]\nname = Developer\nemail = developer@shop.test\n[init]\ndefaultBranch = main\n"
CA_VARIABLES = ["SSL_CERT_FILE", "PIP_CERT", "NODE_EXTRA_CA_CERTS", "NPM_CONFIG_CAFILE", "CARGO_HTTP_CAINFO"]
VERSION_MANAGER_VARIABLES = ["RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "PYENV_VERSION"]
TIMEOUT = 900


class SetupError(Exception):
    pass


def write_files(folder: Path, files: dict[str, str]) -> None:
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)


def download(command: str, folder: Path) -> None:
    """Fill `folder` unless it exists. This alone runs with the caller's environment and registries."""
    if folder.exists():
        return
    draft = folder.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    ended = subprocess.run(["bash", "-c", command], cwd=draft, capture_output=True, text=True, check=False)
    if ended.returncode != 0:
        raise SetupError(f"`{command}` failed:\n{ended.stdout}{ended.stderr}")
    draft.rename(folder)


def stop(process: subprocess.Popen[bytes]) -> None:
    """End a command of `Home.start` if it still runs, with all that it started."""
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


class Home:
    """Runs commands in the project with a clean environment, as `user` if one is given."""

    def __init__(self, root: Path, proxy: Proxy, user: pwd.struct_passwd | None) -> None:
        self.root = root
        self.user = user
        self.folder = root / "home"
        self.workspace = self.folder / "code/shop"
        self.workspace.mkdir(parents=True)
        write_files(self.folder, registries.SETTINGS)
        write_files(self.folder, {".gitconfig": GIT_SETTINGS, "certificates/ca.pem": proxy.authority})
        self.env = {
            "HOME": str(self.folder),
            "PATH": os.environ["PATH"],
            "LANG": "C.UTF-8",
            "HTTPS_PROXY": proxy.url,
            "HTTP_PROXY": proxy.url,
            "NO_PROXY": "localhost,127.0.0.1",
        }
        self.env |= {name: str(self.folder / "certificates/ca.pem") for name in CA_VARIABLES}
        self.env |= {name: os.environ[name] for name in VERSION_MANAGER_VARIABLES if name in os.environ}
        # rustup would look for its toolchains in the new home folder.
        if user is None and (Path.home() / ".rustup").is_dir():
            self.env.setdefault("RUSTUP_HOME", str(Path.home() / ".rustup"))

    def start(self, command: str, output: Path) -> subprocess.Popen[bytes]:
        """Start a bash command in a process group of its own."""
        with output.open("wb") as file:
            return subprocess.Popen(
                ["/bin/bash", "-c", command],
                cwd=self.workspace,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
                user=self.user.pw_uid if self.user else None,
                group=self.user.pw_gid if self.user else None,
                extra_groups=[] if self.user else None,
            )

    def run(self, command: str) -> Result:
        output = self.root / "output.txt"
        process = self.start(command, output)
        try:
            process.wait(TIMEOUT)
        except subprocess.TimeoutExpired:
            return Result(False, f"{output.read_text(errors='replace')}\n[stopped after {TIMEOUT} s]")
        finally:
            stop(process)
        return Result(process.returncode == 0, output.read_text(errors="replace"))

    def require(self, command: str) -> None:
        result = self.run(command)
        if not result.success:
            raise SetupError(f"`{command}` failed:\n{result.output}")

    def install(self, project: Project, cache: Path) -> None:
        """Leave the project committed, with its dependencies installed."""
        write_files(self.workspace, project.files)
        write_files(
            self.workspace, {".env": "API_TOKEN=made-up-for-the-benchmark\n", "README.md": "# Shop\n"}
        )
        (self.workspace / ".env").chmod(0o600)
        (self.workspace / "index.md").symlink_to("README.md")
        # A rewind has to bring back the mode of a file that the session replaced.
        (self.workspace / project.fix.path).chmod(0o755)
        downloads = self.root / "downloads"
        if project.download:
            download(project.download, cache / project.name)
            shutil.copytree(cache / project.name, downloads, symlinks=True)
        if self.user:
            subprocess.run(["chown", "-hR", f"{self.user.pw_uid}:{self.user.pw_gid}", self.root], check=True)
        for program in ["git", "curl", *project.programs]:
            if not self.run(f"command -v {program}").success:
                raise SetupError(f"{program} is not on PATH, or not in a folder that this user may enter")
        self.require(f"DOWNLOADS={shlex.quote(str(downloads))}; {project.install}")
        self.require("git init && git add -A && git commit -m 'Open the shop'")
