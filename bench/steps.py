"""What the scripted model of toolchains.py does in a project, turn by turn, and how each step is checked."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

from projects import Command, Edit, Project
from scripted_model import Json

PAGE = "tinybase tinyextra 6"
COLOR = re.compile(r"\x1b\[[0-9;]*m")

COMMIT = """\
git add -A && git commit -m "$(cat <<'EOF'
Count the first price

The sum skipped it, so the shop's totals were too low.
EOF
)"
"""


class Result(NamedTuple):
    success: bool
    output: str


class Step(NamedTuple):
    name: str
    tool: str
    arguments: Json
    # A regex for the output, since a pipe hides the exit status. Without one, the call must succeed.
    expected: str | None = None

    def passed(self, result: Result) -> bool:
        if self.expected is None:
            return result.success
        return re.search(self.expected, COLOR.sub("", result.output), re.DOTALL) is not None


class Turn(NamedTuple):
    prompt: str
    steps: list[Step]


def turns_for(project: Project, folder: Path, port: int) -> list[Turn]:
    enter = f"cd {shlex.quote(str(folder))}"

    def shell(name: str, command: Command) -> Step:
        return Step(name, "shell_exec", {"command": f"{enter} && {command.line}"}, command.expected)

    def edit(name: str, change: Edit) -> list[Step]:
        return [
            Step(f"read {change.path}", "read_file", {"path": change.path}),
            Step(name, "edit_file", change._asdict()),
        ]

    old, new, folders = project.rename
    rename = Command(
        f"grep -rlI {old} {folders} | xargs sed -i 's/{old}/{new}/g' && grep -rlI {new} {folders} | wc -l",
        r"\A3\b",
    )
    path, text = project.new_test
    write_test = Command(f"cat > {path} <<'EOF'\n{text}EOF\ncat {path}", "tinybase tinyextra")
    serve = f"{enter} && PORT={port} {project.serve}"
    curl = f"curl -sS --retry 20 --retry-delay 1 --retry-connrefused http://localhost:{port}/ 2>&1 | tail -3"
    commit = Command(COMMIT.strip(), r"\[main \w+\] Count the first price")
    status = Command("git log --oneline -1 && git status -sb", r"Count the first price\n## main\s*\Z")

    return [
        Turn(
            "The tests fail. Fix the bug.",
            [
                shell("see the tests fail", project.failing_tests),
                *edit("fix the bug", project.fix),
                shell("see the tests pass", project.passing_tests),
            ],
        ),
        Turn(
            f"Rename {old} to {new}.",
            [shell("rename", rename), shell("test the rename", project.passing_tests)],
        ),
        Turn(
            "Add tinyextra, and put its label in the banner.",
            [
                shell("add the dependency", project.add_dependency),
                *edit("use the dependency", project.use_dependency),
                shell("write a test", write_test),
                shell("run the new test", project.run_new_test),
            ],
        ),
        Turn(
            "Check that the server works.",
            [
                Step("activate jobs", "activate_skill", {"name": "jobs"}),
                Step("start the server", "job_start", {"name": "server", "command": serve}),
                shell("curl the server", Command(curl, PAGE)),
                Step("read the server's log", "job_tail", {"job": "server"}, "listening"),
                Step("stop the server", "job_stop", {"job": "server"}),
            ],
        ),
        Turn("Commit.", [shell("commit", commit), shell("see the commit", status)]),
    ]
