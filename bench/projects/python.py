"""The shop in Python, with a venv and pytest."""

from projects import Command, Edit, NewFile, Project, Rename

PRICES = """\
def calc_total(prices):
    return sum(prices[1:])
"""

BANNER = """\
import tinybase


def banner():
    return tinybase.label()
"""

NEW_BANNER = """\
import tinybase
import tinyextra


def banner():
    return f"{tinybase.label()} {tinyextra.label()}"
"""

SERVER = """\
import os
from http.server import BaseHTTPRequestHandler, HTTPServer

from shop.banner import banner
from shop.prices import calc_total


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"{banner()} {calc_total([1, 2, 3])}".encode())


server = HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler)
print("listening", flush=True)
server.serve_forever()
"""

TESTS = """\
import multiprocessing
import shutil
import socket

from shop.prices import calc_total


def test_total():
    assert calc_total([1, 2, 3]) == 6


def test_socket():
    with socket.create_server(("127.0.0.1", 0)) as server:
        with socket.create_connection(server.getsockname()) as client, server.accept()[0] as peer:
            client.sendall(b"x")
            assert peer.recv(1) == b"x"


def test_temp_file(tmp_path):
    (tmp_path / "a").write_text("x")
    shutil.copy(tmp_path / "a", tmp_path / "b")
    assert (tmp_path / "b").read_text() == "x"


def test_pool():
    with multiprocessing.Pool(2) as pool:
        assert pool.map(abs, [-1, -2]) == [1, 2]
"""

NEW_TEST = """\
from shop.banner import banner


def test_banner():
    assert banner() == "tinybase tinyextra"
"""

PROJECT = Project(
    name="python",
    programs=["python3"],
    caches=[".cache/pip"],
    files={
        ".gitignore": ".env\n.venv/\n__pycache__/\n.pytest_cache/\n",
        "pyproject.toml": '[tool.pytest.ini_options]\npythonpath = ["."]\n',
        "requirements.txt": "pytest\ntinybase\n",
        "shop/__init__.py": "",
        "shop/prices.py": PRICES,
        "shop/banner.py": BANNER,
        "shop/server.py": SERVER,
        "tests/test_shop.py": TESTS,
    },
    download="python3 -m pip download --quiet pytest==8.4.2",
    install=(
        'python3 -m venv .venv && .venv/bin/pip install --no-index --find-links "$DOWNLOADS" pytest'
        " && .venv/bin/pip install -r requirements.txt"
    ),
    failing_tests=Command(
        "source .venv/bin/activate && pytest -q 2>&1 | tail -30", r"::test_total.*\b1 failed, 3 passed in"
    ),
    fix=Edit("shop/prices.py", "prices[1:]", "prices"),
    passing_tests=Command("PYTHONPATH=. .venv/bin/python -m pytest -q 2>&1 | tail -30", r"\n4 passed in"),
    rename=Rename("calc_total", "total_price", "shop tests"),
    add_dependency=Command(
        "source .venv/bin/activate && pip install tinyextra 2>&1 | tail -30"
        " && echo tinyextra >> requirements.txt && cat requirements.txt",
        r"Successfully installed tinyextra.*tinybase\ntinyextra",
    ),
    use_dependency=Edit("shop/banner.py", BANNER, NEW_BANNER),
    new_test=NewFile("tests/test_banner.py", NEW_TEST),
    run_new_test=Command(".venv/bin/pytest -q tests/test_banner.py 2>&1 | tail -30", r"\n1 passed in"),
    serve=".venv/bin/python -m shop.server",
)
