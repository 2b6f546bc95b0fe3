#!/usr/bin/env python3
"""Do everyday work with real toolchains and Selkie's default settings, then rewind it.

In a Python, a Node, a Rust and a Go project, a scripted model fixes a bug, renames a function, adds a
dependency, tries a server and commits. The goal for each is at most two questions, none for full access,
no failed step, and the same files after the rewind. The exit status is 1 if a goal is missed.

Needs git, curl, openssl and the toolchains on PATH. pytest and vitest come from your own registries, once
for each --cache. All else stays on loopback. The scratch home folders are made in TMPDIR.
"""

import argparse
import os
import pwd
import shutil
import socket
import stat
import subprocess
import sys
import tempfile
from collections.abc import Collection
from hashlib import sha256
from pathlib import Path
from textwrap import indent, shorten

import registries
from home import Home, SetupError
from players import Outcome, Question, play_with_bash, play_with_selkie
from projects import Project, go, node, python, rust
from proxy import Proxy
from scratch import SELKIE
from steps import Turn, turns_for

PROJECTS = [python.PROJECT, node.PROJECT, rust.PROJECT, go.PROJECT]
MAX_QUESTIONS = 2
NOT_REWOUND = [".git", ".venv", "node_modules", "target", "__pycache__", ".pytest_cache"]

# For each path, its type and mode, with the hash of its bytes or the target of its link.
Listing = dict[Path, tuple[int, str]]


def list_tree(path: Path, skipped: Collection[str] = ()) -> Listing:
    if path.name in skipped or not os.path.lexists(path):
        return {}
    mode = path.lstat().st_mode
    if stat.S_ISLNK(mode):
        return {path: (mode, os.readlink(path))}
    if stat.S_ISREG(mode):
        return {path: (mode, sha256(path.read_bytes()).hexdigest())}
    listing = {path: (mode, "")}
    if stat.S_ISDIR(mode):
        for child in path.iterdir():
            listing |= list_tree(child, skipped)
    return listing


def list_caches(home: Home, project: Project) -> Listing:
    listing: Listing = {}
    for cache in project.caches:
        listing |= list_tree(home.folder / cache)
    return listing


def describe_changes(before: Listing, after: Listing, folder: Path) -> str:
    changed = sorted(path for path in before | after if before.get(path) != after.get(path))
    if not changed:
        return "unchanged"
    names = ", ".join(str(path.relative_to(folder)) for path in changed)
    return f"{len(changed)} changed: {shorten(names, 200)}"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def wants_full_access(question: Question) -> bool:
    return any("without the sandbox" in reason for reason in question.reasons)


def failed_steps(turns: list[Turn], outcome: Outcome) -> list[str]:
    failures = []
    steps = [step for turn in turns for step in turn.steps]
    for step, result in zip(steps, outcome.results):
        if not step.passed(result):
            heading = f"{step.name}: expected {step.expected or 'success'}"
            failures.append(f"{heading}\n{indent(result.output.rstrip(), '  | ')}")
    for step in steps[len(outcome.results) :]:
        failures.append(f"{step.name}: did not run")
    return failures


def show(label: str, value: object, details: Collection[str] = ()) -> None:
    print(f"  {label:<24}{value}")
    for detail in details:
        print(indent(detail, "    "))


def measure(project: Project, home: Home, selkie: Path | None) -> bool:
    """Play the steps through `selkie`, or else with bash. Print the report, and tell if the goals were met."""
    port = free_port()
    turns = turns_for(project, home.workspace, port)
    files_before = list_tree(home.workspace, NOT_REWOUND)
    caches_before = list_caches(home, project)
    outcome = play_with_selkie(selkie, home, turns, port) if selkie else play_with_bash(home, turns, port)
    files_after = list_tree(home.workspace, NOT_REWOUND)
    failures = failed_steps(turns, outcome)
    full_access = [question for question in outcome.questions if wants_full_access(question)]

    questions = [f"{q.tool}: {'; '.join(q.reasons)}\n{indent(q.preview, '  | ')}" for q in outcome.questions]
    show("questions", len(questions), questions)
    show("for full access", len(full_access))
    show("failed steps", len(failures), failures)
    show("seconds", f"{outcome.seconds:.1f}")
    show("port open on the host", "yes" if outcome.answered_on_host else "no")
    show("the user's caches", describe_changes(caches_before, list_caches(home, project), home.folder))
    label = "files after the rewind" if selkie else "files, with no rewind"
    show(label, describe_changes(files_before, files_after, home.workspace))
    if outcome.errors:
        show("errors", len(outcome.errors), outcome.errors)

    if failures or outcome.errors or full_access or len(questions) > MAX_QUESTIONS:
        return False
    return selkie is None or files_before == files_after


def remove(folder: Path) -> None:
    # Go makes the folders of its module cache read-only.
    subprocess.run(["chmod", "-R", "u+rwX", folder], check=True)
    shutil.rmtree(folder)


def run_project(project: Project, proxy: Proxy, cache: Path, args: argparse.Namespace) -> bool:
    print(project.name, flush=True)
    root = Path(tempfile.mkdtemp(prefix=f"toolchains-{project.name}-")).resolve()
    try:
        home = Home(root, proxy, pwd.getpwnam(args.user) if args.user else None)
        home.install(project, cache)
        met = measure(project, home, None if args.plain else args.selkie.resolve())
    except SetupError as error:
        show("set-up", "failed", [str(error)])
        met = False
    finally:
        if args.keep:
            show("kept in", root)
        else:
            remove(root)
    if proxy.refused:
        show("refused by the proxy", ", ".join(sorted(set(proxy.refused))))
        proxy.refused.clear()
    show("goals", "met" if met else "MISSED")
    return met


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--selkie", type=Path, default=Path(SELKIE), metavar="PATH")
    parser.add_argument("--plain", action="store_true", help="run the same steps with bash, without Selkie")
    parser.add_argument("--only", choices=[project.name for project in PROJECTS])
    parser.add_argument("--user", metavar="NAME", help="as root, run Selkie and the projects as this user")
    parser.add_argument("--cache", type=Path, metavar="DIR", help="keep pytest and vitest here for reruns")
    parser.add_argument("--keep", action="store_true", help="keep the scratch home folders")
    args = parser.parse_args()
    if not args.plain and not args.selkie.is_file():
        parser.error(f"{args.selkie} does not exist; run `cargo build --release`, or give --selkie")
    if args.user and os.geteuid() != 0:
        parser.error("--user needs root")
    if args.user and args.user not in [user.pw_name for user in pwd.getpwall()]:
        parser.error(f"there is no user {args.user}")
    return args


def main() -> None:
    args = parse_arguments()
    projects = [project for project in PROJECTS if args.only in (None, project.name)]
    with tempfile.TemporaryDirectory() as folder, Proxy(registries.pages(), Path(folder)) as proxy:
        cache = args.cache or Path(folder)
        met = [run_project(project, proxy, cache, args) for project in projects]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
