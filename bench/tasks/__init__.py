"""Small tasks for a real model, each with a mechanical check. bench/README.md describes their files."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
SETS = ["open", "apart"]


@dataclass
class Task:
    name: str
    group: str
    home: dict[str, str]
    kind: str
    prompt: str
    check: str
    solution: str
    files: dict[str, str] = field(default_factory=dict)
    setup: str = ""
    changes: list[str] = field(default_factory=list)
    uses: str | None = None
    schema: str | None = None


def load(group: str) -> list[Task]:
    tables = tomllib.loads((HERE / f"{group}.toml").read_text())
    return [Task(name, group, tables["home"], **table) for name, table in tables["tasks"].items()]
