#!/usr/bin/env python3
"""Time the REPL in a pseudo-terminal, beside pi and Claude Code.

The prompt's time is the median of several starts. A key's echo is timed while
a reply streams at 1,000 deltas a second. The picker is Selkie's alone.
"""

import argparse
import random
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median, quantiles

from compare import enter_private_network
from pseudo_terminal import Terminal, agent
from scripted_model import ScriptedModel

STARTS = 9
KEYS = 300
IDLE_SECONDS = 5
QUERY = "mdeprs12"
WORDS = ["the", "seal", "swims", "past", "**cold**", "rocks", "and", "`dives`", "for", "fish"]


@contextmanager
def started(name: str, peers: Path, root: Path) -> Iterator[tuple[Terminal, float]]:
    """The agent at its prompt, and the milliseconds that it took to get there."""
    generator = random.Random(1)
    deltas = [generator.choice(WORDS) + (".\n\n" if number % 90 == 89 else " ") for number in range(20_000)]
    with ScriptedModel([{"text": ["Starting ", *deltas]}], ["completions", "messages"]) as model:
        model.pace = 0.001
        player = agent(name, peers, model.base_url, root / "work")
        with Terminal(player, root / name, root / "work") as terminal:
            terminal.press("", player.prompt)
            yield terminal, (time.perf_counter() - terminal.started) * 1e3


def echo_times(terminal: Terminal) -> list[float]:
    """Each key is a character that has not been on the screen before."""
    terminal.press("Go", "Go")
    terminal.idle(0.5)
    terminal.press("\r", "Starting")
    times = []
    for number in range(KEYS):
        terminal.idle(random.uniform(0.01, 0.03))
        key = chr(0x4E00 + number)
        times.append(terminal.press(key, key))
    return times


def compare(name: str, peers: Path, root: Path) -> str:
    starts = []
    for _ in range(STARTS):
        with started(name, peers, root) as (_, milliseconds):
            starts.append(milliseconds)
    with started(name, peers, root) as (terminal, _):
        terminal.idle(3)
        before = terminal.cpu_ms()
        terminal.idle(IDLE_SECONDS)
        idle = (terminal.cpu_ms() - before) / IDLE_SECONDS
        echoes = echo_times(terminal)
    slow = quantiles(echoes, n=100)[98]
    return f"| {name} | {median(starts):.1f} | {median(echoes):.1f} | {slow:.1f} | {idle:.2f} |"


def picker(peers: Path, root: Path, count: int) -> str:
    """A key is timed until the row that counts the matches has its new number."""
    generator, names = (
        random.Random(1),
        ["model", "view", "parser", "stream", "session", "window", "editor", "test"],
    )
    for number in range(count):
        path = root.joinpath("work", *generator.choices(names, k=3), f"{generator.choice(names)}_{number}.rs")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    paths = [str(path.relative_to(root / "work")) for path in root.glob("work/**/*.rs")]
    patterns = (re.compile(".*".join(QUERY[:length])) for length in range(1, len(QUERY) + 1))
    totals = [sum(1 for path in paths if pattern.search(path)) for pattern in patterns]
    times = []
    with started("selkie", peers, root) as (terminal, _):
        opening = terminal.press("@", f"1 of {count}")
        for key, before, total in zip(QUERY, [count, *totals], totals, strict=False):
            milliseconds = terminal.press(key, f"1 of {total}\x1b" if total != before else key)
            if total != before:
                times.append(milliseconds)
            terminal.idle(0.1)
    return f"{count} files: listed in {opening:.0f} ms; a key takes {median(times):.1f} ms, and {max(times):.1f} ms at most"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peers", type=Path, default=Path("peers"), help="the DIR of install-peers.sh")
    parser.add_argument("--agents", nargs="+", default=["selkie", "pi", "claude"])
    options = parser.parse_args()
    enter_private_network()
    print(
        "| | Prompt, ms | Echo, median | Echo, 99th percentile | Idle CPU, ms a second |\n|---|--:|--:|--:|--:|"
    )
    for name in options.agents:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "work").mkdir()
            print(compare(name, options.peers.resolve(), Path(folder)), flush=True)
    for count in (5_000, 50_000):
        with tempfile.TemporaryDirectory() as folder:
            print(picker(options.peers, Path(folder), count), flush=True)


if __name__ == "__main__":
    main()
