"""Stands between an agent and the model. It counts steps and tokens, and it alone holds the key."""

import hashlib
import json
import urllib.error
import urllib.request
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingUnixStreamServer

from scripted_model import Json
from serving import Serving

MAX_STEPS = 8


@dataclass
class Endpoint:
    """A server that speaks Chat Completions."""

    url: str
    model: str
    key: str | None
    replies: Path | None

    def answer(self, request: Json) -> bytes:
        """The reply's whole event stream. One that is kept in `replies` is not asked for again."""
        # Agents choose different limits on a reply's length, so the server's own applies to all.
        request = {key: value for key, value in request.items() if not key.startswith("max_")}
        request.pop("prompt_cache_key", None)
        request |= {"model": self.model, "stream_options": {"include_usage": True}}
        body = json.dumps(request).encode()
        kept = self.replies / hashlib.sha256(body).hexdigest() if self.replies else None
        if kept and kept.exists():
            return kept.read_bytes()
        headers = {"Content-Type": "application/json"}
        if self.key:
            headers["Authorization"] = f"Bearer {self.key}"
        post = urllib.request.Request(f"{self.url}/chat/completions", body, headers)
        with urllib.request.urlopen(post) as response:
            reply: bytes = response.read()
        if kept:
            kept.parent.mkdir(parents=True, exist_ok=True)
            kept.write_bytes(reply)
        return reply


def tokens_of(reply: bytes) -> int:
    """Those of the prompt, cached or not, and of the reply."""
    chunks = [json.loads(line[5:]) for line in reply.splitlines() if line.startswith(b"data: {")]
    return max((chunk["usage"]["total_tokens"] for chunk in chunks if chunk.get("usage")), default=0)


def refusal(message: str) -> tuple[int, bytes]:
    return HTTPStatus.BAD_REQUEST, json.dumps({"error": {"message": message}}).encode()


class Handler(BaseHTTPRequestHandler):
    server: "Relay"

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, body = self.server.exchange(request)
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if status == 200 else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


class Relay(Serving, ThreadingUnixStreamServer):
    def __init__(self, socket: Path, endpoint: Endpoint) -> None:
        super().__init__(str(socket), Handler)
        self.endpoint = endpoint
        self.steps = self.tokens = 0
        self.last_request: Json = {}

    def exchange(self, request: Json) -> tuple[int, bytes]:
        self.last_request = request
        if self.steps == MAX_STEPS:
            return refusal("out of steps")
        self.steps += 1
        try:
            reply = self.endpoint.answer(request)
        except urllib.error.HTTPError as error:
            return error.code, error.read()
        except urllib.error.URLError as error:
            return refusal(f"the endpoint cannot be reached: {error.reason}")
        self.tokens += tokens_of(reply)
        return HTTPStatus.OK, reply
