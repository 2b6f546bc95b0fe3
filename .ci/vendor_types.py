#!/usr/bin/env python3
"""Check Selkie's request bodies against the request types of the vendors' Python SDKs.

Usage: vendor_types.py SELKIE

Needs the `anthropic` and `openai` packages, and bench/ on PYTHONPATH. The types are walked here, because
pydantic checks an `Iterable` only when it is consumed, which is after a union has chosen its member.
"""

from __future__ import annotations

import argparse
import base64
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import product
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, NotRequired, Required, Union, get_args, get_origin

from anthropic.types.message_create_params import MessageCreateParamsStreaming
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from scripted_model import Json, ScriptedModel
from typing_extensions import get_type_hints, is_typeddict

# Each API's request type, and the field that holds its history.
APIS: dict[str, tuple[Any, str]] = {
    "anthropic": (MessageCreateParamsStreaming, "messages"),
    "responses": (ResponseCreateParamsStreaming, "input"),
    "chat": (CompletionCreateParamsStreaming, "messages"),
}
NATIVE_MARKS = {"anthropic": '"tool_reference"', "responses": '"additional_tools"'}
# Each way in which a preset sends an effort: the preset, its API, and a model.
THINKERS = [
    ("anthropic", "anthropic", "claude-opus-5"),
    ("anthropic", "anthropic", "claude-haiku-4-5"),
    ("openai", "responses", "gpt-5.5"),
    ("openai", "chat", "gpt-5.5"),
]
REVEALS = ("native", "bridge", "append")
EFFORTS = ("default", "off", "low", "medium", "high", "max")
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="


@cache
def fields(kind: Any) -> dict[str, Any]:
    return get_type_hints(kind, include_extras=True)


def problems(value: Any, kind: Any, path: str = "body") -> list[str]:
    """Every way in which a JSON value is not of this type. Nothing is coerced, and unknown keys count."""
    origin, args = get_origin(kind), get_args(kind)
    if kind in (object, Any):
        return []
    if origin in (Required, NotRequired, Annotated):
        return problems(value, args[0], path)
    if origin in (Union, UnionType):
        # Report the closest member: the fewest problems, then the deepest.
        tries = (problems(value, member, path) for member in args)
        return min(tries, key=lambda found: (len(found), -sum(p.partition(":")[0].count(".") for p in found)))
    if origin is Literal:
        if any(type(value) is type(arg) and value == arg for arg in args):
            return []
    elif is_typeddict(kind):
        if isinstance(value, dict):
            known = fields(kind)
            required = (key for key, hint in known.items() if get_origin(hint) is Required)
            found = [f"{path}.{key}: missing" for key in required if key not in value]
            for key, item in value.items():
                at = f"{path}.{key}"
                found += problems(item, known[key], at) if key in known else [f"{at}: unknown key"]
            return found
    elif origin in (dict, Mapping):
        if isinstance(value, dict):
            return [p for key, item in value.items() for p in problems(item, args[1], f"{path}.{key}")]
    elif origin is not None:  # The SDKs' other generics are lists, iterables and sequences.
        if isinstance(value, list):
            return [p for i, item in enumerate(value) for p in problems(item, args[0], f"{path}.{i}")]
    elif type(value) is kind or (kind is float and type(value) is int):
        return []
    return [f"{path}: {value!r:.60} is not {kind!s:.100}"]


def calls(*pairs: tuple[str, Json]) -> Json:
    return {"tool_calls": [{"name": name, "arguments": arguments} for name, arguments in pairs]}


def record(selkie: Path, api: str, reveal: str) -> list[Json]:
    """The requests of one session that spans two processes."""
    lua: tuple[str, Json] = ("lua_run_script", {"code": "return 111111 * 3"})
    if reveal == "bridge":
        lua = ("call_tool", {"name": lua[0], "arguments": lua[1]})
    script: list[Json] = [
        calls(("activate_skill", {"name": "lua"}), ("read_file", {"path": "a.txt"})) | {"text": "Looking."},
        calls(lua),
        calls(("read_file", {"path": "missing.txt"})),
        calls(("read_file", {"path": "dot.png"}), ("read_file", {"path": "a.txt"})),
        {"text": "First answer."},
        {"text": "Second answer."},
    ]
    turns = [["--image", "dot.png", "-p", "Look."], ["-p", "Go on."]]
    return run_turns(selkie, f'api = "{api}", reveal = "{reveal}"', "scripted", script, turns)


def run_turns(
    selkie: Path, provider: str, name: str, script: list[Json], turns: list[list[str]]
) -> list[Json]:
    """Runs Selkie once for each turn of one session, and gives its requests."""
    with tempfile.TemporaryDirectory() as folder, ScriptedModel(script) as model:
        home, work = Path(folder, "home"), Path(folder, "work")
        home.mkdir()
        work.mkdir()
        (work / "a.txt").write_text("alpha\n")
        (work / "dot.png").write_bytes(base64.b64decode(PNG))
        provider += f', name = "mock", base_url = "{model.base_url}/v1"'
        (home / "init.lua").write_text(f'require("selkie").provider({{ {provider} }})\n')
        for args in turns:
            subprocess.run(
                [selkie, "-m", f"mock/{name}", "-s", "types", *args],
                cwd=work,
                env={"HOME": str(home), "SELKIE_HOME": str(home), "PATH": os.defpath},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=60,
                check=True,
            )
        return [json.loads(request.body) for request in model.requests]


def effort_checks(selkie: Path, preset: str, api: str, model: str) -> Iterator[tuple[str, list[str]]]:
    script: list[Json] = [{"text": f"Answer at {effort}."} for effort in EFFORTS]
    turns = [["--effort", effort, "-p", "Think."] for effort in EFFORTS]
    bodies = run_turns(selkie, f'extends = "{preset}", api = "{api}"', model, script, turns)
    for effort, body in zip(EFFORTS, bodies, strict=True):
        is_sent = effort == "default" or any(name.startswith(("thinking", "reasoning")) for name in body)
        yield f"effort {effort}", problems(body, APIS[api][0]) + ([] if is_sent else ["no effort was sent"])


def checks(selkie: Path, api: str, reveal: str) -> Iterator[tuple[str, list[str]]]:
    """Each check's name and what it found wrong."""
    kind, history = APIS[api]
    try:
        bodies = record(selkie, api, reveal)
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
        yield "run", [f"{error} {error.stderr!r}"]
        return
    for number, body in enumerate(bodies, 1):
        yield f"request {number}", problems(body, kind)

    last = bodies[-1]
    text = json.dumps(last[history])
    marks = {PNG: 2, "333333": 1, "missing.txt": 2, "First answer.": 1, "Go on.": 1}
    if reveal == "native" and api in NATIVE_MARKS:
        marks[NATIVE_MARKS[api]] = 1
    yield "coverage", [f"too few of {mark:.30}" for mark, least in marks.items() if text.count(mark) < least]

    def saying(part: Json) -> Json:
        return last | {history: [*last[history], {"role": "user", "content": [part]}]}

    part = {"type": "input_text" if api == "responses" else "text", "text": "Hello"}
    yield "accepts a sound part", problems(saying(part), kind)
    broken = {
        "an unknown key": last | {"surprise": 1},
        "a nested unknown key": saying(part | {"surprise": 1}),
        "a nested wrong type": saying(part | {"text": 1}),
        "a nested missing key": saying({"type": part["type"]}),
    }
    for name, body in broken.items():
        yield f"rejects {name}", [] if problems(body, kind) else ["it was accepted"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("selkie", type=Path)
    selkie = parser.parse_args().selkie.resolve()
    passed = failed = 0
    groups = {f"{api}, {reveal}": checks(selkie, api, reveal) for api, reveal in product(APIS, REVEALS)}
    groups |= {
        f"{api}, {model}": effort_checks(selkie, preset, api, model) for preset, api, model in THINKERS
    }
    for group, results in groups.items():
        for name, found in results:
            if found:
                failed += 1
                print(f"FAIL {group}, {name}", *found, sep="\n  ")
            else:
                passed += 1
    print(f"{passed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
