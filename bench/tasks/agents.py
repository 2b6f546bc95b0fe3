"""How each agent is started on a task, and how its events are read."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from scripted_model import Json

from tasks import Task
from tasks.box import HOME

PORT = 8000
BASE_URL = f"http://127.0.0.1:{PORT}/v1"
WINDOW = 32768


@dataclass
class Launch:
    command: list[str]
    files: dict[str, str]
    mounts: dict[str, Path]
    env: dict[str, str] = field(default_factory=dict)


@dataclass
class Call:
    tool: str
    succeeded: bool


class Agent(Protocol):
    def can_attempt(self, task: Task) -> bool: ...
    def launch(self, task: Task) -> Launch: ...
    def calls(self, events: list[Json]) -> list[Call]: ...
    def answer(self, events: list[Json]) -> str: ...


@dataclass
class Selkie:
    """With its default settings, unless `reveal` is given."""

    binary: Path
    reveal: str | None

    def can_attempt(self, task: Task) -> bool:
        return True

    def launch(self, task: Task) -> Launch:
        provider = f'name = "bench", base_url = "{BASE_URL}", context_window = {WINDOW}'
        provider += ", idle_timeout = 1800"  # The relay passes a reply on only when it is whole.
        if self.reveal:
            provider += f', reveal = "{self.reveal}"'
        files = {".config/selkie/init.lua": f'require("selkie").provider({{ {provider} }})'}
        command = ["/opt/selkie", "--json", "-m", "bench/model", "-p", task.prompt]
        if task.schema:
            files["schema.json"] = task.schema
            command += ["--schema", f"{HOME}/schema.json"]
        return Launch(command, files, {"/opt/selkie": self.binary})

    def calls(self, events: list[Json]) -> list[Call]:
        by_scripts = {event["id"] for event in events if event["type"] == "tool_start" and event["parent"]}
        ends = [event for event in events if event["type"] == "tool_end" and event["id"] not in by_scripts]
        return [Call(event["name"], event["success"]) for event in ends]

    def answer(self, events: list[Json]) -> str:
        for event in reversed(events):
            if event["type"] == "turn_end":
                return str(event["text"]) if event["data"] is None else json.dumps(event["data"])
        return ""


@dataclass
class Pi:
    """It runs no Lua, and it has no option for a schema, which therefore goes into the prompt."""

    peers: Path

    def can_attempt(self, task: Task) -> bool:
        return task.uses is None

    def launch(self, task: Task) -> Launch:
        provider: Json = {"baseUrl": BASE_URL, "api": "openai-completions", "apiKey": "unused"}
        provider["models"] = [{"id": "model", "contextWindow": WINDOW}]
        prompt = task.prompt
        if task.schema:
            prompt += f"\n\nAnswer with only JSON that matches this schema: {task.schema}"
        program = ["/opt/peers/conda/bin/node", "/opt/peers/npm/node_modules/.bin/pi"]
        return Launch(
            [*program, "--mode", "json", "--model", "bench/model", prompt],
            {".pi/agent/models.json": json.dumps({"providers": {"bench": provider}})},
            {"/opt/peers": self.peers},
            {"PI_OFFLINE": "1", "PI_TELEMETRY": "0"},
        )

    def calls(self, events: list[Json]) -> list[Call]:
        ends = [event for event in events if event["type"] == "tool_execution_end"]
        return [Call(event["toolName"], not event["isError"]) for event in ends]

    def answer(self, events: list[Json]) -> str:
        for event in reversed(events):
            if event["type"] == "message_end" and event["message"]["role"] == "assistant":
                return "".join(part.get("text", "") for part in event["message"]["content"])
        return ""
