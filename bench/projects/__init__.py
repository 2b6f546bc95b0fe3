"""The projects of toolchains.py: the same small shop in four languages.

Its sum of prices skips the first one. Its server answers with a banner, which names its dependencies, and a sum.
"""

from dataclasses import dataclass
from typing import NamedTuple


class Command(NamedTuple):
    line: str
    # A regex for its output, in which a dot matches a newline too.
    expected: str


class Edit(NamedTuple):
    path: str
    old: str
    new: str


class Rename(NamedTuple):
    old: str
    new: str
    folders: str


class NewFile(NamedTuple):
    path: str
    text: str


@dataclass(frozen=True, kw_only=True)
class Project:
    name: str
    programs: list[str]
    # The user's package caches, by path in the home folder.
    caches: list[str]
    files: dict[str, str]
    # Fills an empty folder from the caller's own registry. The folder is cached, and `install` finds a copy
    # of it in $DOWNLOADS.
    download: str | None = None
    # What the user ran in the project before the agent came.
    install: str
    failing_tests: Command
    fix: Edit
    passing_tests: Command
    rename: Rename
    add_dependency: Command
    use_dependency: Edit
    new_test: NewFile
    run_new_test: Command
    # Listens on $PORT.
    serve: str
