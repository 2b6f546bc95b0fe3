"""Runs an agent in a pseudo-terminal, in a scratch home."""

import fcntl
import json
import os
import pty
import select
import signal
import struct
import termios
import time
from pathlib import Path
from typing import NamedTuple, Self

from scratch import SELKIE

COLUMNS, ROWS = 88, 50
PATIENCE = 60
# What a program may ask its terminal, and the answers.
QUERIES = {b"\x1b[c": b"\x1b[?62c", b"\x1b[6n": b"\x1b[1;1R"}


class Agent(NamedTuple):
    command: list[str]
    env: dict[str, str]
    files: dict[str, object]  # JSON files in its home.
    prompt: str  # What shows that its prompt is there.


def agent(name: str, peers: Path, url: str, work: Path) -> Agent:
    modules = peers / "npm/node_modules"
    if name == "selkie":
        return Agent([SELKIE, "-m", "openai/scripted"], {"OPENAI_BASE_URL": f"{url}/v1"}, {}, "›")
    if name == "pi":
        provider = {
            "baseUrl": f"{url}/v1",
            "api": "openai-completions",
            "apiKey": "dummy",
            "models": [{"id": "scripted"}],
        }
        return Agent(
            [str(modules / ".bin/pi"), "--model", "bench/scripted"],
            {"PATH": f"{peers}/conda/bin:/usr/bin:/bin", "PI_OFFLINE": "1", "PI_TELEMETRY": "0"},
            {".pi/agent/models.json": {"providers": {"bench": provider}}},
            "scripted",
        )
    settings = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": ["dummy"]},
        "projects": {str(work): {"hasTrustDialogAccepted": True}},
    }
    env = {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    return Agent(
        [str(modules / "@anthropic-ai/claude-code-linux-x64/claude")], env, {".claude.json": settings}, "❯"
    )


class Terminal:
    """It has the agent for the length of a `with` block. `shown` is all that the agent has written."""

    def __init__(self, agent: Agent, home: Path, work: Path) -> None:
        for name, content in agent.files.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_text(json.dumps(content))
        env = {
            "HOME": str(home),
            "PATH": "/usr/bin:/bin",
            "TERM": "xterm-256color",
            "LANG": "C.UTF-8",
        } | agent.env
        self.shown = bytearray()
        self.pid, self.fd = pty.fork()
        if self.pid == 0:
            fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", ROWS, COLUMNS, 0, 0))
            os.chdir(work)
            os.execve(agent.command[0], agent.command, env)
        self.started = time.perf_counter()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.killpg(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)
        os.close(self.fd)

    def read(self, seconds: float) -> None:
        if select.select([self.fd], [], [], max(0, seconds))[0]:
            more = os.read(self.fd, 1 << 16)
            self.shown += more
            os.write(self.fd, b"".join(answer for query, answer in QUERIES.items() if query in more))

    def idle(self, seconds: float) -> None:
        end = time.perf_counter() + seconds
        while time.perf_counter() < end:
            self.read(end - time.perf_counter())

    def press(self, keys: str, awaited: str = "") -> float:
        """Milliseconds from the keys until the text is written."""
        start, seen = time.perf_counter(), len(self.shown)
        os.write(self.fd, keys.encode())
        while self.shown.find(awaited.encode(), seen) < 0:
            if time.perf_counter() - start > PATIENCE:
                raise TimeoutError(f"{awaited!r} did not come after {bytes(self.shown[-1500:])!r}")
            self.read(1)
        return (time.perf_counter() - start) * 1e3

    def cpu_ms(self) -> float:
        """The time that its threads, and those of its children, have run."""
        threads = list(Path(f"/proc/{self.pid}/task").iterdir())
        for child in " ".join((thread / "children").read_text() for thread in threads).split():
            threads += Path(f"/proc/{child}/task").iterdir()
        return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e6
