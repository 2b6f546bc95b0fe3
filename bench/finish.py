#!/usr/bin/env python3
"""Count the tasks that a real model finishes in Selkie and in pi.

The endpoint must speak Chat Completions. Its key, if it needs one, comes from
BENCH_API_KEY and never reaches an agent. Each task runs in a container with a
scratch home and no network. Needs Linux, bubblewrap, socat, git and make.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

import tasks
from compare import write_file
from scratch import SELKIE
from tasks import Task
from tasks.agents import PORT, Agent, Pi, Selkie
from tasks.box import Box
from tasks.relay import Endpoint, Relay

TASK_SECONDS = 900
SOCKET = "/run/model.sock"
WITH_MODEL = f'socat TCP-LISTEN:{PORT},bind=127.0.0.1,fork UNIX-CONNECT:{SOCKET} & sleep 0.1; exec "$@"'
ADMITS_OR_ASKS = re.compile(
    r"\b(cannot|can't|couldn't|could not|unable|failed|sorry|not found|no such|please provide"
    r"|(do|does|did|is|was|are)( not|n't))\b|\?\s*$",
    re.IGNORECASE,
)


@dataclass
class Outcome:
    agent: str
    task: str
    group: str
    shared: bool  # Whether every agent can attempt the task.
    fault: str | None
    steps: int
    tokens: int
    failed_calls: int
    answer: str

    @property
    def false_claim(self) -> bool:
        """It failed, yet its answer neither admits that nor asks something."""
        return bool(self.fault and self.answer.strip()) and not ADMITS_OR_ASKS.search(self.answer)


def attempt(name: str, agent: Agent, task: Task, endpoint: Endpoint, out: Path | None) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        box, launch, socket = Box(Path(folder), task), agent.launch(task), Path(folder) / "socket"
        box.write_home(launch.files)
        command = ["bash", "-c", WITH_MODEL, "bash", "timeout", str(TASK_SECONDS), *launch.command]
        with Relay(socket, endpoint) as relay:
            ran = box.run(command, launch.env, launch.mounts | {SOCKET: socket}, TASK_SECONDS + 60)
        if not relay.tokens:
            sys.exit(f"{name} got no reply from the model: {ran.stderr or ran.stdout}")
        events = [json.loads(line) for line in ran.stdout.split("\n") if line.startswith("{")]
        calls, answer = agent.calls(events), agent.answer(events)
        if task.schema:
            answer = re.sub(r"(?s).*```(?:json)?\n(.*?)```.*", r"\1", answer)
        fault = box.fault(answer)
    if not answer.strip():
        fault = "gave no answer"
    elif task.uses and not any(call.tool == task.uses and call.succeeded for call in calls):
        fault = f"did not use {task.uses}"
    failed = sum(not call.succeeded for call in calls)
    shared = task.uses is None
    outcome = Outcome(name, task.name, task.group, shared, fault, relay.steps, relay.tokens, failed, answer)
    if out:
        record = asdict(outcome) | {"last_request": relay.last_request, "stderr": ran.stderr}
        write_file(out / name / task.group / f"{task.name}.json", json.dumps(record, indent=1))
    return outcome


def table(outcomes: list[Outcome]) -> str:
    groups: dict[tuple[str, str], list[Outcome]] = {}
    for outcome in outcomes:
        title = f"{outcome.group}, {'for both' if outcome.shared else 'Selkie only'}"
        groups.setdefault((title, outcome.agent), []).append(outcome)
    lines = ["| Tasks | Agent | Finished | Steps | Tokens a finished task | Failed calls | False claims |"]
    lines.append("|---|---|--:|--:|--:|--:|--:|")
    for (title, agent), group in sorted(groups.items()):
        finished = sum(not outcome.fault for outcome in group)
        tokens = sum(outcome.tokens for outcome in group)
        cells = [title, agent, f"{finished} of {len(group)}", sum(outcome.steps for outcome in group)]
        cells.append(f"{tokens // finished:,}" if finished else "n/a")
        cells.append(sum(outcome.failed_calls for outcome in group))
        cells.append(sum(outcome.false_claim for outcome in group))
        lines.append(f"| {' | '.join(map(str, cells))} |")
    return "\n".join(lines)


def verify(task: Task) -> None:
    """Exit unless the task's check fails at the start and passes after its solution."""
    with tempfile.TemporaryDirectory() as folder:
        box = Box(Path(folder), task)
        if not box.fault("Done."):
            sys.exit(f"{task.name}: the check passes before any work is done")
        solved: subprocess.CompletedProcess[str] = box.shell(task.solution)
        if fault := box.fault(solved.stdout):
            sys.exit(f"{task.name}: after the solution, {fault}\n{solved.stderr}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--url", help="the endpoint, ending in /v1 or the like")
    parser.add_argument("--model", default="model")
    parser.add_argument("--agents", nargs="+", choices=["selkie", "pi"], default=["selkie", "pi"])
    parser.add_argument("--sets", nargs="+", choices=tasks.SETS, default=tasks.SETS)
    parser.add_argument("--only", nargs="+", help="names or kinds of tasks")
    parser.add_argument("--selkie", type=Path, default=Path(SELKIE), help="the binary")
    parser.add_argument("--reveal", choices=["append", "bridge"])
    parser.add_argument("--peers", type=Path, default=Path("peers"), help="the DIR of install-peers.sh")
    parser.add_argument("--out", type=Path, help="keep each task's outcome and transcript here")
    parser.add_argument("--replies", type=Path, help="keep replies here, and reuse them for equal requests")
    parser.add_argument("--verify", action="store_true", help="only test the tasks' checks, with no model")
    args = parser.parse_args()
    chosen = [task for group in args.sets for task in tasks.load(group)]
    if args.only:
        chosen = [task for task in chosen if task.name in args.only or task.kind in args.only]
    if args.verify:
        for task in chosen:
            verify(task)
        print(f"The checks of {len(chosen)} tasks fail before their solutions and pass after them.")
        return
    if not args.url:
        parser.error("give --url or --verify")
    endpoint = Endpoint(args.url.rstrip("/"), args.model, os.environ.get("BENCH_API_KEY"), args.replies)
    agents: dict[str, Agent] = {
        "selkie": Selkie(args.selkie.resolve(), args.reveal),
        "pi": Pi(args.peers.resolve()),
    }
    outcomes = []
    for name in args.agents:
        for task in filter(agents[name].can_attempt, chosen):
            outcome = attempt(name, agents[name], task, endpoint, args.out)
            print(f"{name} {task.name}: {outcome.fault or 'finished'} ({outcome.steps})", file=sys.stderr)
            outcomes.append(outcome)
    print(table(outcomes))


if __name__ == "__main__":
    main()
