"""installs.py TOOLS: run the program as each kind of package installs it, and the embedding examples."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from scripted_model import Json, ScriptedModel

ROOT = Path(__file__).resolve().parent.parent
TOOLS = Path(sys.argv[1])
EXAMPLES = ROOT / "target/debug/examples"
MODEL = "openai/scripted"

[WHEEL], [NPM_PACKAGE] = TOOLS.glob("dist/*.whl"), TOOLS.glob("dist/*.tgz")
NODE = Path(shutil.which("node") or "node")
INSTALLED: list[list[str | Path]] = [
    [TOOLS / "installed/bin/selkie"],
    [TOOLS / "python/bin/uvx", "--quiet", "--offline", "--python", sys.executable, "--from", WHEEL, "selkie"],
    [NODE, NODE.with_name("npx"), "--offline", "--yes", "--package", NPM_PACKAGE, "selkie"],
]

# The command, the tool that the model calls, and what that tool must have answered.
CASES: list[tuple[list[str | Path], str, dict[str, str], str]] = [
    *(([*start, "-p", "Go"], "activate_skill", {"name": "lua"}, "lua_run_script") for start in INSTALLED),
    ([EXAMPLES / "rust_tool", MODEL], "cores", {}, '"content":"'),
    ([EXAMPLES / "own_lua", MODEL], "player", {}, "Player One"),
    ([shutil.which("lua5.4") or "lua5.4", ROOT / "examples/stock.lua"], "lua_version", {}, "Lua 5.4"),
    ([shutil.which("lua5.4") or "lua5.4", ROOT / ".ci/module.lua"], "compute", {}, "42"),
]


def main() -> None:
    for command, tool, arguments, expected in CASES:
        steps: list[Json] = [{"tool_calls": [{"name": tool, "arguments": arguments}]}]
        with ScriptedModel([*steps, {"text": "All done."}]) as model, tempfile.TemporaryDirectory() as home:
            env = {"HOME": home, "SELKIE_HOME": home, "SELKIE_MODEL": MODEL, "PATH": "/usr/bin:/bin"}
            env["npm_config_update_notifier"] = "false"
            env |= {"OPENAI_BASE_URL": model.base_url, "LUA_CPATH": f"{TOOLS}/rocks/lib/lua/5.4/?.so"}
            out = subprocess.check_output(command, cwd=home, env=env, stdin=subprocess.DEVNULL, timeout=60)
        result = model.requests[1].body.decode().rpartition('"role":"tool"')[2]
        if b"All done." not in out or expected not in result or "Error:" in result:
            sys.exit(f"{command[0]} printed {out!r}, and its tool gave {result}")
        print("ok", *(Path(word).name for word in command))


if __name__ == "__main__":
    main()
