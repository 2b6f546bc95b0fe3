"""The two ways in which toolchains.py plays the steps: through Selkie, and with plain bash."""

import http.client
import json
import shlex
import shutil
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path

from home import Home, stop
from scripted_model import Json, Request, ScriptedModel
from steps import PAGE, Result, Step, Turn

# The model reaches the tools that an activation reveals through call_tool.
REVEALED_TOOLS = ["job_start", "job_tail", "job_stop"]


@dataclass
class Question:
    tool: str
    preview: str
    reasons: list[str]


@dataclass
class Outcome:
    # One for each step that ran, in order.
    results: list[Result] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)
    seconds: float = 0
    answered_on_host: bool = False
    errors: list[str] = field(default_factory=list)


def answers_on_host(port: int) -> bool:
    """Whether the project's server answers on this process's loopback within about two seconds."""
    for _ in range(20):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=2)
        try:
            connection.request("GET", "/")
            return connection.getresponse().read() == PAGE.encode()
        except TimeoutError:
            return False
        except (OSError, http.client.HTTPException):
            time.sleep(0.1)
        finally:
            connection.close()
    return False


def reply_for(step: Step) -> Json:
    call = {"name": step.tool, "arguments": step.arguments}
    if step.tool in REVEALED_TOOLS:
        call = {"name": "call_tool", "arguments": call}
    return {"tool_calls": [call]}


class ProbingModel(ScriptedModel):
    """Plays the turns, and tries the server's port just before it asks for the server to be stopped."""

    def __init__(self, turns: list[Turn], project_port: int) -> None:
        script: list[Json] = []
        for turn in turns:
            for step in turn.steps:
                if step.tool == "job_stop":
                    self.stop_index = len(script)
                script.append(reply_for(step))
            script.append({"text": "Done."})
        super().__init__(script, ["completions"])
        self.project_port = project_port
        self.answered_on_host = False
        self.probe_seconds = 0.0

    def respond(self, method: str, request: Request) -> bytes:
        if len(self.requests) == self.stop_index:
            start = time.perf_counter()
            self.answered_on_host = answers_on_host(self.project_port)
            self.probe_seconds = time.perf_counter() - start
        return super().respond(method, request)


def play_with_selkie(selkie: Path, home: Home, turns: list[Turn], port: int) -> Outcome:
    """Play the turns in one session, and rewind it."""
    # A copy, since another user may be unable to read this checkout.
    script = shutil.copy(Path(__file__).with_name("toolchains.lua"), home.root)
    report_file = home.root / "report.json"
    command = [str(selkie), "run", str(script), str(report_file), *(turn.prompt for turn in turns)]
    with ProbingModel(turns, port) as model:
        home.env |= {"SELKIE_MODEL": "openai/scripted", "OPENAI_BASE_URL": model.base_url}
        ended = home.run(shlex.join(command))
    (home.root / "selkie.log").write_text(ended.output)
    if not ended.success:
        return Outcome(errors=[f"Selkie failed: {ended.output[-2000:]}"])
    report = json.loads(report_file.read_text())
    return Outcome(
        results=[Result(**result) for result in report["results"]],
        questions=[Question(**question) for question in report["questions"]],
        seconds=report["seconds"] - model.probe_seconds,
        answered_on_host=model.answered_on_host,
        errors=list(report["errors"]),
    )


class PlainTools:
    """Stands in for Selkie's tools, with no gate and no sandbox."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self.job: subprocess.Popen[bytes] | None = None
        self.job_log = home.root / "job.log"

    def call(self, tool: str, arguments: Json) -> Result:
        match tool:
            case "shell_exec":
                return self.home.run(arguments["command"])
            case "read_file":
                return Result(True, (self.home.workspace / arguments["path"]).read_text())
            case "edit_file":
                return self.edit(**arguments)
            case "job_start":
                self.job = self.home.start(arguments["command"], self.job_log)
            case "job_tail":
                return Result(True, self.job_log.read_text())
            case "job_stop":
                self.stop_job()
        return Result(True, "")

    def edit(self, path: str, old: str, new: str) -> Result:
        file = self.home.workspace / path
        text = file.read_text()
        if text.count(old) != 1:
            return Result(False, f"the old text occurs {text.count(old)} times in {path}")
        file.write_text(text.replace(old, new))
        return Result(True, "")

    def stop_job(self) -> None:
        if self.job:
            stop(self.job)


def play_with_bash(home: Home, turns: list[Turn], port: int) -> Outcome:
    outcome = Outcome()
    tools = PlainTools(home)
    try:
        for turn in turns:
            for step in turn.steps:
                if step.tool == "job_stop":
                    outcome.answered_on_host = answers_on_host(port)
                start = time.perf_counter()
                outcome.results.append(tools.call(step.tool, step.arguments))
                outcome.seconds += time.perf_counter() - start
    finally:
        tools.stop_job()
    return outcome
