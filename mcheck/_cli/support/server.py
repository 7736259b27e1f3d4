"""The explorer's web server. It listens on loopback, and answers only its own page."""

from __future__ import annotations

import json
import os
import re
import socketserver
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

from mcheck._runtime.errors import ModelError, UsageError


class Server(socketserver.ThreadingTCPServer):
    """Connections get threads, but the user's code runs only on the thread that calls `serve`."""

    daemon_threads = True
    allow_reuse_address = os.name != "nt"  # there it would let two servers share the port

    def __init__(self, port: int) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise UsageError(f"Cannot listen on port {port}: {error.strerror}. Leave out --port.") from None
        self.page = ""
        self.port: int = self.server_address[1]
        self.asked: SimpleQueue[tuple[list[int], Future[object]]] = SimpleQueue()

    def serve(self, page: str, view: Callable[[Sequence[int]], object]) -> None:
        """Serve the page, and answer each request for a path with `view(path)`, until Ctrl-C."""
        self.page = page
        Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        try:
            while True:
                try:
                    path, reply = self.asked.get(timeout=0.2)  # on Windows, Ctrl-C does not end a wait
                except Empty:
                    continue
                try:
                    reply.set_result(view(path))
                except ModelError as error:
                    reply.set_exception(error)
        except KeyboardInterrupt:
            pass
        finally:
            self.shutdown()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A browser may hang up at any time."""


class _Handler(BaseHTTPRequestHandler):
    """Serves the page at /, and the data of a path at /path."""

    server: Server

    def do_GET(self) -> None:
        if self._is_foreign():
            self._send(HTTPStatus.FORBIDDEN, "mcheck explore answers only its own page.")
        elif self.path == "/":
            self._send(HTTPStatus.OK, self.server.page, "text/html")
        elif asked := re.fullmatch(r"/path\?([0-9]{1,9}(?:\.[0-9]{1,9})*)", self.path):
            reply: Future[object] = Future()
            self.server.asked.put((list(map(int, asked[1].split("."))), reply))
            try:
                self._send(HTTPStatus.OK, json.dumps(reply.result()), "application/json")
            except ModelError as error:
                self._send(HTTPStatus.UNPROCESSABLE_ENTITY, str(error))
        else:
            self._send(HTTPStatus.NOT_FOUND, "There is no such page or path. Start again.")

    def _is_foreign(self) -> bool:
        """Another site can reach loopback from the user's browser, by a name that it controls."""
        host = self.headers.get("Host", "")
        return (
            not re.fullmatch(r"(127\.0\.0\.1|localhost)(:[0-9]+)?", host)  # a tunnel may change the port
            or self.headers.get("Origin", f"http://{host}") != f"http://{host}"
            or (
                self.path != "/" and self.headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none")
            )
        )

    def _send(self, status: HTTPStatus, text: str, kind: str = "text/plain") -> None:
        body = text.encode(errors="backslashreplace")
        self.send_response(status)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("X-Frame-Options", "DENY")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass
