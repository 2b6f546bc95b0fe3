"""Runs a server for the length of a `with` block."""

import threading
from socketserver import BaseServer
from typing import Self


class Serving(BaseServer):
    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()
