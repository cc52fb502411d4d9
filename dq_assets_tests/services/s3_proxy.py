"""Stands between one client and the S3 server, on 127.0.0.1, to count its requests and to delay or spoil them."""

import http.client
import threading
from contextlib import closing, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


@dataclass
class Request:
    method: str
    target: str
    headers: dict
    body: bytes

    @property
    def key(self):
        return unquote(self.target.partition("?")[0])

    @property
    def is_write(self):
        return self.method in ("PUT", "POST", "DELETE")

    @property
    def is_of_a_lock(self):
        return "/_dq/locks/" in self.key or self.key.endswith(".run")

    def commits_to(self, folder):
        return self.method == "PUT" and f"/{folder}/_delta_log/" in self.key and self.key.endswith(".json")


@dataclass
class Answer:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    """They may promise more than the body has."""


def refusal(status, code, more=""):
    return Answer(status, f"<Error><Code>{code}</Code><Message>Refused</Message>{more}</Error>".encode())


class Proxy:
    """`meddle` is given each request, and gives an answer, or None to hang up. By default it is `forward`."""

    def __init__(self, server):
        self.requests, self.meddle, self._port = [], self.forward, server.port
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.proxy = self

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    @property
    def environment(self):
        return dict.fromkeys(
            ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"), f"http://127.0.0.1:{self._server.server_port}"
        )

    def use(self, monkeypatch):
        for name, value in self.environment.items():
            monkeypatch.setenv(name, value)

    def forward(self, request):
        """The Host header stays, since the signature covers it."""
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=60)
        with suppress(OSError, http.client.HTTPException), closing(connection):
            connection.request(request.method, request.target, request.body, request.headers)
            answer = connection.getresponse()
            headers = {name: value for name, value in answer.getheaders() if name != "Transfer-Encoding"}
            return Answer(answer.status, answer.read(), headers)
        return None


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        """Clients are killed in the middle of their requests."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def serve(self):
        body, proxy = self.rfile.read(int(self.headers.get("Content-Length", 0))), self.server.proxy
        headers = {name: value for name, value in self.headers.items() if name.lower() != "expect"}
        proxy.requests.append(request := Request(self.command, self.path, headers, body))
        if (answer := proxy.meddle(request)) is None:
            self.close_connection = True
            return
        self.send_response_only(answer.status)
        headers = {"Content-Length": len(answer.body), **answer.headers}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(answer.body)
            self.close_connection = self.close_connection or len(answer.body) < int(headers["Content-Length"])

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def log_message(self, *_):
        pass
