"""The benchmarks of wide.py for batches and for Lua hosts."""

import asyncio
import csv as python_csv
import shutil
import time

from scratch import PRINT_PEAK_MIB, ROOT, SELKIE, Rows, Scratch, median_ms, sentence
from scripted_model import render_step

DONE = render_step("completions", 0, {"text": "Done."})[1]
REQUESTS_A_SECOND = 100


async def answer_at_once(_: bytes) -> bytes:
    return DONE


def asking(size: int, options: str = "") -> str:
    """A script that asks the model once for each of `size` items."""
    return f"""local items = {{}} for n = 1, {size} do items[n] = n end
        selkie.map(items, function(n)
          assert(selkie.session({{ tools = {{}} }}):ask('Item ' .. n).text == 'Done.')
        end, {{ {options} }})"""


class Limit:
    """A provider that takes so many requests in each whole second, and answers each after 50 ms."""

    def __init__(self, tells: bool) -> None:
        self.tells = tells
        self.second = self.taken = self.refused = 0

    async def answer(self, _: bytes) -> bytes:
        now = time.monotonic()
        if int(now) != self.second:
            self.second, self.taken = int(now), 0
        if self.taken == REQUESTS_A_SECOND:
            self.refused += 1
            return b"HTTP/1.1 429 Too Many Requests\r\ncontent-length: 0\r\n\r\n"
        self.taken += 1
        left = REQUESTS_A_SECOND - self.taken
        await asyncio.sleep(0.05)
        if not self.tells:
            return DONE
        reset_ms = max(0, round((int(now) + 1 - time.monotonic()) * 1000))
        headers = f"x-ratelimit-remaining-requests: {left}\r\nx-ratelimit-reset-requests: {reset_ms}ms\r\n"
        return DONE.replace(b"\r\n", b"\r\n" + headers.encode(), 1)


def rate_limit(scratch: Scratch, size: int) -> Rows:
    for label, tells in (("with bare 429s", False), ("with headers", True)):
        limit = Limit(tells)
        scratch.serve(limit.answer)
        start = time.monotonic()
        scratch.lua(asking(size))
        yield f"{label}: % of the allowed rate", 100 * size / (time.monotonic() - start) / REQUESTS_A_SECOND
        yield f"{label}: % of requests refused", 100 * limit.refused / (size + limit.refused)


def checkpoint(scratch: Scratch, size: int) -> Rows:
    scratch.serve(answer_at_once)
    for label, options in (("without one", ""), ("with one", "checkpoint = 'items'")):
        shutil.rmtree(scratch.root / "selkie", ignore_errors=True)
        start = time.monotonic()
        peak = scratch.lua(asking(size, options) + PRINT_PEAK_MIB)
        yield f"an item {label}, ms", (time.monotonic() - start) * 1e3 / size
        yield f"peak memory {label}, MiB", float(peak)


def csv(scratch: Scratch, size: int) -> Rows:
    """Rows of about 100 bytes, of which every tenth has a line break in a cell."""
    texts = [sentence(10) + ("\n" + sentence(3) if n % 10 == 0 else "") for n in range(1000)]
    with (scratch.work / "in.csv").open("w", newline="") as file:
        python_csv.writer(file).writerow(["id", "text", "amount"])
        python_csv.writer(file).writerows([n, texts[n % 1000], n / 4] for n in range(size))
    counting = f"local n = 0 for _ in selkie.csv.rows('in.csv') do n = n + 1 end assert(n == {size})"
    copying = "selkie.csv.write('out.csv', selkie.csv.rows('in.csv'))"
    yield "reading row by row, ms", median_ms(lambda: scratch.lua(counting))
    yield "copying row by row, ms", median_ms(lambda: scratch.lua(copying))
    yield "its peak memory, MiB", float(scratch.lua(f"{copying} {PRINT_PEAK_MIB}"))

    def count_in_python() -> None:
        with (scratch.work / "in.csv").open(newline="") as file:
            assert sum(1 for _ in python_csv.DictReader(file)) == size

    yield "reading with Python's DictReader, ms", median_ms(count_in_python)


def hosts(scratch: Scratch, _: int) -> Rows:
    scratch.serve(answer_at_once)
    polling = """selkie.session():ask('Go')
        local start = os.clock() for _ = 1, 1e5 do selkie.poll() end print((os.clock() - start) * 10)"""
    turns = "local session = selkie.session() for _ = 1, %d do session:ask('Go') end"
    opening = f"package.path = '{ROOT}/client/?.lua' selkie = require('selkie')"
    opening += f" selkie.setup({{ command = {{ '{SELKIE}' }} }})"

    def in_luajit(code: str) -> str:
        return scratch.run("luajit", "-e", f"{opening} {code} selkie.close()")

    for host, run in (("Lua 5.4", scratch.lua), ("LuaJIT", in_luajit)):
        yield f"{host}: an idle poll, µs", float(run(polling))
        first = median_ms(lambda: run(turns % 1))  # noqa: B023
        yield f"{host}: start and one turn, ms", first
        yield f"{host}: a later turn, ms", (median_ms(lambda: run(turns % 101)) - first) / 100  # noqa: B023
