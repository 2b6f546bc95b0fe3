"""A loopback HTTP proxy that is itself the TLS server of every host it knows, so it connects to nothing."""

import ssl
import subprocess
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from serving import Serving


class Page(NamedTuple):
    body: bytes
    content_type: str = "application/octet-stream"


def make_certificates(folder: Path, hosts: set[str]) -> None:
    """Write ca.pem, and server.pem and server.key for the hosts."""

    def issue(name: str, *options: str) -> None:
        command = ["openssl", "req", "-x509", "-days", "2", "-nodes"]
        command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        command += ["-subj", f"/CN=Benchmark {name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run([*command, *options], cwd=folder, check=True, capture_output=True)

    names = ",".join(f"DNS:{host}" for host in sorted(hosts))
    extensions = ["-addext", f"subjectAltName={names}", "-addext", "basicConstraints=CA:FALSE"]
    issue("ca", "-addext", "keyUsage=critical,keyCertSign")
    issue("server", "-CA", "ca.pem", "-CAkey", "ca.key", *extensions)


class Site(BaseHTTPRequestHandler):
    """Answers the requests inside one tunnel."""

    protocol_version = "HTTP/1.1"
    server: "Proxy"

    def do_GET(self) -> None:
        host = self.headers["host"].removesuffix(":443")
        page = self.server.pages.get(f"https://{host}{self.path}")
        if page is None:
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        self.send_response(HTTPStatus.OK)
        self.send_header("content-type", page.content_type)
        self.send_header("content-length", str(len(page.body)))
        # Without this, pip keeps nothing in its cache.
        self.send_header("cache-control", "max-age=600")
        self.end_headers()
        self.wfile.write(page.body)

    def do_POST(self) -> None:
        """npm asks for an audit, and does without one."""
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.send_error(HTTPStatus.NOT_FOUND)

    def log_message(self, format: str, *args: object) -> None:
        pass


class Tunnel(BaseHTTPRequestHandler):
    server: "Proxy"

    def do_CONNECT(self) -> None:
        if self.path.removesuffix(":443") not in self.server.hosts:
            self.refuse()
            return
        self.send_response(HTTPStatus.OK)
        self.end_headers()
        with suppress(OSError), self.server.tls.wrap_socket(self.connection, server_side=True) as secured:
            Site(secured, self.client_address, self.server)

    def do_GET(self) -> None:
        self.refuse()

    def refuse(self) -> None:
        self.server.refused.append(self.path)
        self.send_error(HTTPStatus.FORBIDDEN)

    def log_message(self, format: str, *args: object) -> None:
        pass


class Proxy(Serving, ThreadingHTTPServer):
    """Serves `pages`, by URL, for the length of a `with` block. Other destinations are kept in `refused`."""

    def __init__(self, pages: dict[str, Page], folder: Path) -> None:
        super().__init__(("127.0.0.1", 0), Tunnel)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.pages = pages
        self.hosts = {urlsplit(url).netloc for url in pages}
        self.refused: list[str] = []
        make_certificates(folder, self.hosts)
        self.authority = (folder / "ca.pem").read_text()
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(folder / "server.pem", folder / "server.key")
