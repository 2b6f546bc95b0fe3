#!/usr/bin/env python3
"""chart.py RESULTS: draw the figures of `compare.py --json` as SVG bars, one panel a scenario."""

import json
import sys
from pathlib import Path

PANELS = [
    ("start", "to first request ms", "Start to first request, ms"),
    ("skills", "to first request ms", "The same with 1,000 skills, ms"),
    ("read", "wall ms", "200 file reads, ms"),
    ("shell", "step ms", "One shell step, ms"),
    ("stream", "request to exit ms", "20,000 deltas, ms"),
    ("read", "peak RSS MiB", "Peak memory over 200 reads, MiB"),
]
AGENTS = ["floor", "selkie", "aichat", "codex", "pi", "claude-bare"]


def main() -> None:
    results = json.loads(Path(sys.argv[1]).read_text())
    print('<svg xmlns="http://www.w3.org/2000/svg" width="780" height="450" font-family="sans-serif">')
    print('<rect width="780" height="450" fill="white"/><g font-size="12">')
    for number, (scenario, column, title) in enumerate(PANELS):
        left, top = 10 + number % 2 * 390, 20 + number // 2 * 148
        measured = [agent for agent in AGENTS if "median" in results[scenario].get(agent, {})]
        values = [results[scenario][agent]["median"][column] for agent in measured]
        print(f'<text x="{left}" y="{top}" font-weight="bold">{title}</text>')
        for row, (agent, value) in enumerate(zip(measured, values), start=1):
            y, width = top + row * 19, max(1, 230 * value / max(values))
            colour = "#0b7285" if agent == "selkie" else "#adb5bd"
            print(f'<text x="{left}" y="{y}">{agent}</text>')
            print(f'<rect x="{left + 80}" y="{y - 11}" width="{width:.0f}" height="14" fill="{colour}"/>')
            print(f'<text x="{left + 85 + width:.0f}" y="{y}">{value:,.1f}</text>')
    print("</g></svg>")


if __name__ == "__main__":
    main()
