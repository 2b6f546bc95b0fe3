"""A scratch home in which to run and time Selkie."""

import asyncio
import json
import os
import pty
import random
import subprocess
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from statistics import median

from scripted_model import Json, ScriptedModel

ROOT = Path(__file__).resolve().parent.parent
SELKIE = str(ROOT / "target/release/selkie")
RUNS = 7
PRINT_PEAK_MIB = "print(io.open('/proc/self/status'):read('a'):match('VmHWM:%s*(%d+)') / 1024)"

Rows = Iterator[tuple[str, float]]
WORDS = [
    f"{a}{b}{c}"
    for a in ("re", "un", "de", "")
    for b in ("port", "load", "mark", "form")
    for c in ("", "s", "ing")
]


def sentence(words: int) -> str:
    return " ".join(random.choice(WORDS) if n % 3 else f"term{random.randrange(5000)}" for n in range(words))


def call(name: str, /, **arguments: object) -> Json:
    return {"tool_calls": [{"name": name, "arguments": arguments}]}


def median_ms(work: Callable[[], object]) -> float:
    """The median of RUNS runs, after one to warm up."""
    times = []
    for _ in range(RUNS + 1):
        start = time.perf_counter()
        work()
        times.append((time.perf_counter() - start) * 1e3)
    return median(times[1:])


class Scratch:
    def __init__(self, root: Path) -> None:
        self.root, self.work = root, root / "work"
        self.work.mkdir()
        self.env = {"PATH": "/usr/bin:/bin", "HOME": str(root / "home"), "SELKIE_HOME": str(root / "selkie")}
        self.env |= {
            "SELKIE_MODEL": "openai/scripted",
            "OPENAI_BASE_URL": "http://unused.invalid",
            "TERM": "xterm",
        }

    def write(self, path: str, text: str) -> Path:
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    def run(self, *command: str) -> str:
        return subprocess.check_output(
            command, cwd=self.work, env=self.env, stdin=subprocess.DEVNULL, text=True
        )

    def time(self, expected: str, *command: str) -> float:
        """Milliseconds for a command, which must print `expected`."""
        assert expected in self.run(*command), command
        return median_ms(lambda: self.run(*command))

    def time_call(self, expected: str, tool: str, **arguments: object) -> float:
        return self.time(expected, SELKIE, "call", tool, json.dumps(arguments))

    def lua(self, code: str) -> str:
        script = self.write("script.lua", f"local selkie = require('selkie') {code}")
        return self.run(SELKIE, "run", "--yes", str(script))

    def time_lua(self, statement: str, count: int, setup: str = "") -> float:
        """Milliseconds for one statement inside a running script, after one to warm up."""
        loop = f"local start = selkie.time.now() for _ = 1, {count} do {statement} end"
        return float(
            self.lua(f"{setup} {statement} {loop} print((selkie.time.now() - start) * 1e3 / {count})")
        )

    def model(self, script: list[Json]) -> ScriptedModel:
        model = ScriptedModel(script, ["completions"])
        self.env["OPENAI_BASE_URL"] = model.base_url
        return model

    def serve(self, answer: Callable[[bytes], Awaitable[bytes]]) -> None:
        """Be the model for any number of sessions at once. `answer` turns a body into a whole response."""

        async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            while await reader.read(1):
                head = await reader.readuntil(b"\r\n\r\n")
                body = await reader.readexactly(int(head.split(b"content-length: ")[1].split()[0]))
                writer.write(await answer(body))
            writer.close()

        loop = asyncio.new_event_loop()
        server = loop.run_until_complete(asyncio.start_server(converse, "127.0.0.1", backlog=4096))
        threading.Thread(target=loop.run_forever, daemon=True).start()
        self.env["OPENAI_BASE_URL"] = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"

    def time_prompt(self, *options: str) -> float:
        with self.model([{"text": "Done."}] * (RUNS + 2)):
            return self.time("Done.", SELKIE, "-p", "Go", *options)

    def in_terminal(self, *exchanges: tuple[bytes, bytes]) -> None:
        """Start the REPL, and for each pair type the first and read up to the second."""
        ours, theirs = pty.openpty()
        streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
        with subprocess.Popen([SELKIE], cwd=self.work, env=self.env, **streams) as child:  # type: ignore[call-overload]
            os.close(theirs)
            for keys, awaited in exchanges:
                os.write(ours, keys)
                shown = b""
                while awaited not in shown:
                    shown = shown[-100:] + os.read(ours, 1 << 16)
            child.kill()
        os.close(ours)
