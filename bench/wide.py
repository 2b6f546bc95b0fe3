#!/usr/bin/env python3
"""Time Selkie's own paths, each at a usual size and at ten times that. Needs ripgrep, fd, lua5.4, luajit and openssl."""

import argparse
import asyncio
import json
import random
import shutil
import ssl
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median

from automation import checkpoint, csv, hosts, rate_limit
from scratch import PRINT_PEAK_MIB, ROOT, RUNS, SELKIE, Rows, Scratch, call, median_ms, sentence
from scripted_model import Json, render_step


def skills(scratch: Scratch, size: int) -> Rows:
    for n in range(size):
        scratch.write(
            f"selkie/skills/s{n}/SKILL.md",
            f"---\nname: s{n}\ndescription: {sentence(30)}\n---\n{sentence(300)}",
        )
    yield "one prompt, ms", scratch.time_prompt()
    yield "REPL start, ms", median_ms(lambda: scratch.in_terminal((b"", "›".encode())))
    search = "assert(selkie.skills.search('loading the reports for term17')[1])"
    timed = f"local t = selkie.time.now() {search} print((selkie.time.now() - t) * 1e3)"
    yield "first search, ms", float(scratch.lua(timed))
    yield "later search, ms", scratch.time_lua(search, 20)


def capabilities(scratch: Scratch, size: int) -> Rows:
    for n in range(size):
        tools = "".join(f"  - name: t{n}_{k}\n    description: {sentence(12)}\n" for k in range(5))
        scratch.write(
            f"selkie/caps/c{n}/SKILL.md", f"---\nname: c{n}\ndescription: A.\ntools:\n{tools}---\nBody"
        )
        scratch.write(f"selkie/caps/c{n}/plugin/init.lua", "return { execute = function() return 'ran' end }")
    yield "one prompt, ms", scratch.time_prompt()
    yield "selkie call, ms", scratch.time_call("ran", "t7_3")


def set_up(scratch: Scratch, size: int) -> Rows:
    """Packages with Lua, a skill, an agent and an MCP server each, and 25 commands for each package."""

    def start_up(label: str) -> Rows:
        yield f"one prompt {label}, ms", scratch.time_prompt()
        yield f"REPL start {label}, ms", median_ms(lambda: scratch.in_terminal((b"", "›".encode())))

    yield from start_up("without them")
    for n in range(size):
        page = f"---\ndescription: {sentence(20)}\n---\n{sentence(300)} $ARGUMENTS"
        scratch.write(f"p{n}/lua/p{n}.lua", "return { run = function() return 'ran' end }")
        scratch.write(f"p{n}/init.lua", f"selkie.command({{ name = 'p{n}', run = require('p{n}').run }})")
        scratch.write(f"p{n}/mcp.json", json.dumps({"mcpServers": {f"m{n}": {"command": "false"}}}))
        scratch.write(f"p{n}/skills/s{n}/SKILL.md", page)
        scratch.write(f"p{n}/agents/a{n}.md", page)
        for k in range(25):
            scratch.write(f"{f'p{n}' if k % 2 else 'work/.claude'}/commands/c{n}-{k}.md", page)
        with open(scratch.root / "shown", "w") as shown:
            add = [SELKIE, "--yes", "package", "add", str(scratch.root / f"p{n}")]
            subprocess.run(add, env=scratch.env, stdout=shown, stderr=shown, check=True)
    yield from start_up("with them")
    with scratch.model([{"text": "Done."}] * (RUNS + 2)):
        yield "one prompt that is a command, ms", scratch.time("Done.", SELKIE, "-p", "/c7-3 now")
    listing = "assert(#require('selkie.invocation.line').list() > 500)"
    yield "reading all commands for the menu, ms", scratch.time_lua(listing, 3)


def settings(scratch: Scratch, size: int) -> Rows:
    """That many rules in Claude Code's settings, a CLAUDE.md with an import, and a hook."""
    allow = [f"Bash(tool{n} run:*)" if n % 4 else f"Bash(tool{n} --exact)" for n in range(size * 9 // 10)]
    deny = [f"Read(./private{n}/**)" for n in range(size // 10)]
    rules = {"permissions": {"allow": allow, "deny": deny}}
    scratch.write("home/.claude/settings.json", json.dumps(rules, indent=2))
    scratch.write("work/CLAUDE.md", "\n\n".join(sentence(40) for _ in range(50)) + "\n\n@more.md")
    scratch.write("work/more.md", sentence(500))
    yield "one prompt, ms", scratch.time_prompt()
    yield "later command, ms", scratch.time_lua("selkie.call('shell_exec', { command = 'echo x' })", 100)
    hooks = {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "exit 0"}]}]}
    scratch.write("home/.claude/settings.local.json", json.dumps({"hooks": hooks}))
    yield (
        "the same with a hook, ms",
        scratch.time_lua("selkie.call('shell_exec', { command = 'echo x' })", 100),
    )


def sessions(scratch: Scratch, size: int) -> Rows:
    scratch.time_prompt("-s", "long")
    folder = scratch.root / "selkie/data/sessions"
    log = (folder / "long.jsonl").read_text()
    for n in range(size):
        (folder / f"{n}.jsonl").write_text(log)
    yield "list that many, ms", scratch.time("long", SELKIE, "session", "list")
    exchange = "".join(log.splitlines(keepends=True)[-2:])
    (folder / "long.jsonl").write_text(log + exchange.replace('"Go"', f'"{sentence(100)}"') * (size // 2))
    yield "resume that many messages, ms", scratch.time_prompt("-s", "long")


def store(scratch: Scratch, size: int) -> Rows:
    keys = f"local keys = {{}} for n = 1, {size} do keys[n] = n end"
    scratch.lua(f"{keys} selkie.map(keys, function(n) selkie.store:set('k' .. n, n) end, {{ limit = 1000 }})")
    yield (
        "a process that reads one key, ms",
        median_ms(lambda: scratch.lua("assert(selkie.store:get('k7') == 7)")),
    )
    update = "selkie.store:update('k7', function(n) return n + 1 end)"
    yield "one more update, ms", scratch.time_lua(update, 50)


def tree(scratch: Scratch, size: int) -> Rows:
    text = "".join(sentence(10) + "\n" for _ in range(60))
    for n in range(size):
        scratch.write(f"work/{n % 50}/{n // 50 % 40}/f{n}.txt", text + "needle\n" * (n % 1000 == 7))
    yield "grep, ms", scratch.time_call("needle", "grep", pattern="needle")
    yield "ripgrep, ms", scratch.time("needle", "rg", "-n", "needle", ".")
    yield "find_files, ms", scratch.time_call("f777.txt", "find_files", pattern="*777.txt")
    yield "fd, ms", scratch.time("f777.txt", shutil.which("fd") or "fdfind", "--glob", "*777.txt")
    yield "first command, ms", scratch.time_call("x", "shell_exec", command="echo x")
    yield "later command, ms", scratch.time_lua("selkie.call('shell_exec', { command = 'echo x' })", 300)


def snapshots(scratch: Scratch, size: int) -> Rows:
    for n in range(size):
        text = "".join(sentence(10) + "\n" for _ in range(random.randrange(5, 40)))
        scratch.write(f"work/{n % 50}/{n // 50 % (size // 500)}/f{n}.{'json' if n % 7 == 0 else 'py'}", text)
    git = "git -c user.name=Bench -c user.email=bench@example.invalid -c gc.auto=0"
    scratch.run("sh", "-ec", f"sleep 1; git init -q; git add .; {git} commit -qm first; git gc -q")
    yield "git status, ms", scratch.time("", "git", "status", "--short")

    def measure(thinking: float, *more: str, fresh: bool = True) -> Json:
        if fresh:
            shutil.rmtree(scratch.root / "selkie", ignore_errors=True)
        with scratch.model([call("shell_exec", command="true"), {"text": "Done."}] * 20):
            times: Json = json.loads(
                scratch.run(SELKIE, "run", str(ROOT / "bench/snapshots.lua"), str(thinking), *more)
            )
        return times

    yield "first turn with a command, ms", median(measure(0)["first"] for _ in range(RUNS))
    yield "the same beyond a model's 1 s, ms", median(measure(1)["first"] for _ in range(RUNS))
    yield "the same in a later process, ms", median(measure(1, fresh=False)["first"] for _ in range(RUNS))
    later = measure(0, "all")
    yield "plain bash with a pipe, ms", later["bash"]
    yield "the same in auto, ms", later["command"]
    yield "a later turn with a command, after the user's edit, ms", later["turn"]
    yield "a command that changes a file, ms", later["changing"]
    yield "one that changes 100, ms", later["many"]
    yield "undoing that, ms", later["undo"]
    shutil.rmtree(scratch.work / ".git")
    yield "first turn without git, ms", measure(0)["first"]


def files(scratch: Scratch, megabytes: int) -> Rows:
    block = ("x" * 99 + "\n") * 10_000
    with (scratch.work / "large").open("w") as file:
        file.writelines([block] * megabytes + ["end\n"])
    yield "first page, ms", scratch.time_call("xxx", "read_file", path="large", limit=400)
    yield "last page, ms", scratch.time_call("end", "read_file", path="large", offset=megabytes * 10_000)
    scratch.write("work/edited", block * (megabytes // 100) + "needle\n")
    yield (
        "edit a hundredth of that, ms",
        scratch.time_call("Edited", "edit_file", path="edited", old="needle", new="needle!"),
    )


def rendering(scratch: Scratch, kilobytes: int) -> Rows:
    part = (
        f"## Title\n\nSome **bold** and `code`: {sentence(110)}\n\n```python\nprint('{sentence(5)}')\n```\n"
    )
    text = (part * kilobytes * 2)[: kilobytes * 1000]
    with scratch.model([{"text": [text[at : at + 20] for at in range(0, len(text), 20)]}] * (RUNS + 1)):
        yield (
            "a reply in the REPL, ms",
            median_ms(lambda: scratch.in_terminal((b"", "›".encode()), (b"Go\r", b"cached"))),
        )


def memory(scratch: Scratch, size: int) -> Rows:
    scratch.write("selkie/memory/user.md", "".join(f"- {sentence(15)}\n" for _ in range(size)))
    yield (
        "memory_search, ms",
        scratch.time_lua("assert(selkie.call('memory_search', { query = 'term17 reports' }).success)", 10),
    )


def serve_many(scratch: Scratch, steps: list[Json]) -> None:
    """Play the steps to any number of sessions at once, with a wait of 100 ms for each reply."""
    replies = [render_step("completions", n, step)[1] for n, step in enumerate(steps)]

    async def answer(body: bytes) -> bytes:
        await asyncio.sleep(0.1)
        return replies[body.count(b'"role":"tool"')]

    scratch.serve(answer)


def concurrent(scratch: Scratch, size: int) -> Rows:
    """Sessions of five steps."""
    serve_many(scratch, [*(call("read_file", path="a", limit=n) for n in range(1, 5)), {"text": "Done."}])
    scratch.write("work/a", sentence(100))
    code = f"""selkie.map({{ string.byte(('x'):rep({size}), 1, -1) }}, function()
        assert(selkie.session():ask('Go').steps == 5) end, {{ limit = {size} }})
        {PRINT_PEAK_MIB}"""
    yield "wall, ms", median_ms(lambda: scratch.lua(code))
    yield "peak memory, MiB", float(scratch.lua(code))


def stalls(scratch: Scratch, size: int) -> Rows:
    """How late a timer of 1 ms is while sessions write, run commands and keep a slow event handler busy."""
    steps = [call("write_own_file"), call("shell_exec", command="echo ran | tr a-z A-Z"), {"text": "Done."}]
    serve_many(scratch, steps)
    runs = [
        json.loads(scratch.run(SELKIE, "run", str(ROOT / "bench/stalls.lua"), str(size))) for _ in range(RUNS)
    ]
    yield "timer's worst lateness in all runs, ms", max(run["worst"] for run in runs)
    yield "its worst in the median run, ms", median(run["worst"] for run in runs)
    yield "its 99th percentile, ms", median(run["p99"] for run in runs)
    yield "wall, ms", median(run["wall"] for run in runs)


def code_mode(scratch: Scratch, size: int) -> Rows:
    """Totalling a field across JSON files of about 1 KB."""
    for n in range(size):
        scratch.write(f"work/orders/{n}.json", json.dumps({"amount": n, "note": sentence(130)}))
    finding = call("find_files", pattern="orders/*.json")
    reads = [call("read_file", path=f"orders/{n}.json") for n in range(size)]
    code = (ROOT / "caps/lua/SKILL.md").read_text().split("```")[1].removeprefix("lua")
    ways = {
        "one call a reply": [finding, *reads],
        "all calls in one reply": [finding, {"tool_calls": [read["tool_calls"][0] for read in reads]}],
        "code mode": [call("activate_skill", name="lua"), call("lua_run_script", code=code)],
    }
    for way, steps in ways.items():
        with scratch.model([*steps, {"text": "Done."}]) as model:
            scratch.lua("selkie.session():ask('Total the amounts.')")
        yield f"{way}: requests", len(model.requests)
        yield f"{way}: kB sent", sum(len(request.body) for request in model.requests) / 1000
    assert f"total {sum(range(size))}".encode() in model.requests[-1].body


def calls(scratch: Scratch, _: int) -> Rows:
    empty = str(scratch.write("empty.lua", ""))
    yield "selkie run of an empty script, ms", scratch.time("", SELKIE, "run", empty)
    yield "lua5.4 of the same, ms", scratch.time("", "lua5.4", empty)
    if (module := ROOT / "target/module/release/libselkie.so").exists():
        yield (
            "lua5.4 with the native module, ms",
            scratch.time("", "lua5.4", "-e", f"package.loadlib('{module}', 'luaopen_selkie')()"),
        )
    yield (
        "selkie call read_file, ms",
        scratch.time_call("note", "read_file", path=scratch.write("work/a", "note").name),
    )
    tool = "selkie.tool({ name = 'x', description = 'X.', run = function() return 'x' end })"
    yield "selkie.call of a Lua tool, µs", scratch.time_lua("selkie.call('x')", 50_000, tool) * 1e3
    yield (
        "a code-mode script, ms",
        scratch.time_lua("assert(selkie.call('lua_run_script', { code = 'return 1' }).success)", 200),
    )
    yield "/bin/true, ms", scratch.time_lua("selkie.process.run({ '/bin/true' })", 500)
    yield (
        "/bin/true in the sandbox, ms",
        scratch.time_lua("selkie.process.run({ '/bin/true' }, { sandbox = 'read' })", 500),
    )
    statement = "assert(selkie.call('shell_exec', { command = 'cat a | wc -c' }).success)"
    yield "shell_exec with a pipe, ms", scratch.time_lua(statement, 500)


def mcp(scratch: Scratch, _: int) -> Rows:
    command = [SELKIE, "run", str(ROOT / "tests/fixtures/mcp_server.lua")]
    add = f"selkie.mcp.add('fix', {{ command = '{command[0]}', args = {{ 'run', '{command[2]}' }} }})"
    yield (
        "a call through Selkie, µs",
        scratch.time_lua("assert(selkie.call('fix_echo').success)", 2000, add) * 1e3,
    )
    request = b'{"id":1,"method":"tools/call","params":{"name":"echo","arguments":{}}}\n'
    with subprocess.Popen(
        command, cwd=scratch.work, env=scratch.env, stdin=-1, stdout=-1, bufsize=0
    ) as server:
        assert server.stdin and server.stdout
        send, receive = server.stdin.write, server.stdout.read
        yield "the server alone, µs", median_ms(lambda: [(send(request), receive(4096)) for _ in range(1000)])


def https(scratch: Scratch, _: int) -> Rows:
    yield "one prompt over HTTP, ms", scratch.time_prompt()
    subject = [
        "-subj",
        "/CN=bench",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
        "-addext",
        "basicConstraints=CA:FALSE",
    ]
    key = [
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
        "-keyout",
        "key",
        "-out",
        "certificate",
    ]
    subprocess.run(
        ["openssl", "req", "-x509", *key, *subject], cwd=scratch.work, capture_output=True, check=True
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(scratch.work / "certificate", scratch.work / "key")
    usual = Path("/etc/ssl/certs/ca-certificates.crt").read_text()
    scratch.env["SSL_CERT_FILE"] = str(
        scratch.write("roots", usual + (scratch.work / "certificate").read_text())
    )
    model = scratch.model([{"text": "Done."}] * (RUNS + 2))
    model.socket = context.wrap_socket(model.socket, server_side=True)
    scratch.env["OPENAI_BASE_URL"] = model.base_url.replace("http", "https")
    with model:
        yield "over HTTPS, with the system's roots, ms", scratch.time("Done.", SELKIE, "-p", "Go")


def cache(scratch: Scratch, _: int) -> Rows:
    """Tokens that a real server has to evaluate, which is those sent less those cached."""
    for mode in ("bridge", "append"):
        provider = f"name = 'real', base_url = '{scratch.env['SERVER']}', reveal = '{mode}', max_tokens = 1"
        opening = f"selkie.provider({{ {provider} }}) local s = selkie.session({{ name = '{mode}', model = 'real/m' }})"
        asking = "local u = s:ask('Say yes.').usage print(u.input_tokens - u.cached_tokens)"
        first = f"{opening} s:ask('{sentence(300)}') s:activate('ask') {asking}"
        yield f"{mode}, after an activation", float(scratch.lua(first))
        yield f"{mode}, after a resume", float(scratch.lua(f"{opening} {asking}"))


BENCHMARKS: list[tuple[Callable[[Scratch, int], Rows], list[int]]] = [
    (calls, [1]),
    (https, [1]),
    (mcp, [1]),
    (skills, [100, 1000, 10_000]),
    (capabilities, [20, 200]),
    (set_up, [20, 200]),
    (settings, [100, 1000]),
    (sessions, [1000, 10_000]),
    (store, [10_000, 100_000]),
    (tree, [5000, 50_000]),
    (snapshots, [5000, 50_000]),
    (files, [100, 1000]),
    (rendering, [100, 1000]),
    (memory, [1000, 10_000]),
    (concurrent, [100, 1000]),
    (stalls, [100, 1000]),
    (code_mode, [10, 100]),
    (rate_limit, [10_000]),
    (checkpoint, [1000, 10_000]),
    (csv, [100_000, 1_000_000]),
    (hosts, [1]),
    (cache, [1]),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[benchmark.__name__ for benchmark, _ in BENCHMARKS])
    parser.add_argument("--server", default="", help="the /v1 URL of a llama.cpp server, for `cache`")
    args = parser.parse_args()
    print("| Benchmark | Size | Measure | Result |\n|---|--:|---|--:|")
    for benchmark, sizes in BENCHMARKS:
        if args.only and benchmark.__name__ not in args.only or benchmark is cache and not args.server:
            continue
        results: dict[str, list[str]] = {}
        for size in sizes:
            random.seed(size)
            with tempfile.TemporaryDirectory(dir="/var/tmp") as root:
                scratch = Scratch(Path(root))
                scratch.env["SERVER"] = args.server
                for name, value in benchmark(scratch, size):
                    results.setdefault(name, []).append(f"{value:,.0f}" if value >= 100 else f"{value:.3g}")
        shown = " / ".join(f"{size:,}" for size in sizes if size > 1)
        for name, values in results.items():
            print(f"| {benchmark.__name__} | {shown} | {name} | {' / '.join(values)} |", flush=True)


if __name__ == "__main__":
    main()
