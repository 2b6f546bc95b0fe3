#!/usr/bin/env python3
"""Play one conversation in a real terminal emulator, and print its screen as SVG.

The model is scripted; the agent, its tools and its display are real. Needs the `pyte` package.
"""

import argparse
import re
import subprocess
import tempfile
from html import escape
from itertools import groupby
from pathlib import Path

import pyte
from compare import enter_private_network
from pseudo_terminal import COLUMNS, ROWS, Terminal, agent
from scripted_model import Json, ScriptedModel

CELL_WIDTH, CELL_HEIGHT, MARGIN = 8.4, 19, 16
FONT = 'xml:space="preserve" font-family="ui-monospace, Menlo, DejaVu Sans Mono, monospace" font-size="14"'
NAMES = ["background", "default", "red", "green", "brown", "blue", "magenta", "cyan", "brightblack"]
PALETTES = {
    "dark": ["16181d", "d8dee9", "f47067", "6bc46d", "e3b341", "6cb6ff", "dcbdfb", "56d4dd", "8b949e"],
    "light": ["ffffff", "1f2328", "cf222e", "1a7f37", "9a6700", "0969da", "8250df", "1b7c83", "6e7781"],
}
FILES = {
    "cart.py": "def total(prices, discount):\n    return sum(prices) - discount / 100\n",
    "test_cart.py": """from cart import total

print("ok    total without a discount")
if total([40, 60], 10) != 90:
    raise SystemExit(f"FAIL  total with a discount: expected 90, got {total([40, 60], 10)}")
print("ok    total with a discount")
""",
}
ANSWER = """The discount was subtracted as an amount, and not applied as a percentage. `total` now multiplies by it:

| Prices | Discount | Before | Now |
|---|---|---|---|
| 40, 60 | 10 | 99.9 | 90.0 |
"""


def script(name: str) -> list[Json]:
    shell, read, edit = (
        ("shell_exec", "read_file", "edit_file") if name == "selkie" else ("bash", "read", "edit")
    )
    old, new = "sum(prices) - discount / 100", "sum(prices) * (1 - discount / 100)"
    change: Json = (
        {"old": old, "new": new} if name == "selkie" else {"edits": [{"oldText": old, "newText": new}]}
    )

    def call(tool: str, **arguments: object) -> Json:
        return {"tool_calls": [{"name": tool, "arguments": arguments}]}

    return [
        call(shell, command="python3 -Bu test_cart.py"),
        call(read, path="cart.py"),
        call(edit, path="cart.py", **change),
        {"text": ANSWER},
        call(shell, command="python3 -Bu test_cart.py && sleep 60"),
    ]


def play(name: str, peers: Path, root: Path) -> bytes:
    work = root / "shop"
    work.mkdir()
    for file, text in FILES.items():
        (work / file).write_text(text)
    subprocess.run(["git", "init", "-q", "-b", "main", work], env={"PATH": "/usr/bin:/bin"}, check=True)
    with ScriptedModel(script(name), ["completions"]) as model:
        player = agent(name, peers, model.base_url, work)
        with Terminal(player, root / "home", work) as terminal:
            terminal.press("", player.prompt)
            for keys in (
                "Why does the test fail? Fix it.\r",
                "Run it again.\r",
                "also test a discount of 100\r",
                "then commit",
            ):
                terminal.idle(1.5)
                terminal.press(keys)
            terminal.idle(0.5)
            return bytes(terminal.shown)


def svg(shown: bytes, palette: dict[str, str]) -> str:
    screen = pyte.Screen(COLUMNS, ROWS)
    # The emulator lacks dim text, and would print the codes of the keyboard protocol.
    pyte.ByteStream(screen).feed(re.sub(rb"\x1b\[[<>?]\d*u", b"", shown).replace(b"\x1b[2m", b"\x1b[90m"))
    rows = max(number for number, row in enumerate(screen.display) if row.strip()) + 1
    width, height = COLUMNS * CELL_WIDTH + 2 * MARGIN, rows * CELL_HEIGHT + 2 * MARGIN
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height}" {FONT}>',
        f'<rect width="100%" height="100%" rx="8" fill="#{palette["background"]}"/>',
    ]
    for row in range(rows):
        x, y = float(MARGIN), MARGIN + row * CELL_HEIGHT
        cells = (screen.buffer[row][column] for column in range(COLUMNS))
        for look, run in groupby(cells, lambda cell: cell._replace(data="")):
            text = "".join(cell.data for cell in run)
            ink, paper = (
                palette.get(look.fg, look.fg),
                None if look.bg == "default" else palette.get(look.bg, look.bg),
            )
            if look.reverse:
                ink, paper = paper or palette["background"], ink
            if paper:
                parts.append(
                    f'<rect x="{x:.1f}" y="{y}" width="{len(text) * CELL_WIDTH:.1f}" height="{CELL_HEIGHT}" fill="#{paper}"/>'
                )
            if words := text.rstrip():
                weight = ' font-weight="bold"' if look.bold else ""
                place = f'x="{x:.1f}" y="{y + 14}" textLength="{len(words) * CELL_WIDTH:.1f}"'
                parts.append(f'<text {place} fill="#{ink}"{weight}>{escape(words)}</text>')
            x += len(text) * CELL_WIDTH
    return "\n".join([*parts, "</svg>"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--agent", choices=["selkie", "pi"], default="selkie")
    parser.add_argument("--peers", type=Path, default=Path("peers"), help="the DIR of install-peers.sh")
    parser.add_argument("--background", choices=PALETTES, default="dark")
    options = parser.parse_args()
    enter_private_network()
    with tempfile.TemporaryDirectory() as folder:
        shown = play(options.agent, options.peers.resolve(), Path(folder))
    print(svg(shown, dict(zip(NAMES, PALETTES[options.background], strict=True))))


if __name__ == "__main__":
    main()
