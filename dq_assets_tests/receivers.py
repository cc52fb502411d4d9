"""Real HTTP and SMTP servers on loopback, which keep what they are sent."""

import asyncio
import email
import email.policy
import json
import socket
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

HANG = "hang"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@dataclass
class Request:
    path: str
    headers: object
    content: bytes
    at: float
    status: object

    @property
    def body(self):
        return json.loads(self.content)


class Hook:
    """It gives the `answers` in turn, and then `usual`. Each is a status, a status and headers, or HANG."""

    def __init__(self):
        self.requests, self.answers, self.usual, self.port = [], [], 200, 0
        self.text, self.pages_served = b"ok", 0
        self.start()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/hooks/s3cr3t-t0ken"

    @property
    def taken(self):
        return [request.body for request in self.requests if request.status == 200]

    def news(self, keys="title"):
        """What it has taken since the last call."""
        taken, self.requests = self.taken, []
        rows = [tuple(body[key] for key in keys.split()) for body in taken]
        return rows if " " in keys else [row[0] for row in rows]

    def start(self):
        hook, self._stopping = self, threading.Event()

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                content = self.rfile.read(int(self.headers["Content-Length"]))
                answer = hook.answers.pop(0) if hook.answers else hook.usual
                answer = answer(json.loads(content)) if callable(answer) else answer
                status, headers = answer if isinstance(answer, tuple) else (answer, {})
                hook.requests.append(Request(self.path, self.headers, content, time.monotonic(), status))
                if status == HANG:
                    hook._stopping.wait()
                    return
                self.send_response(status)
                for name, value in {**headers, "Content-Length": str(len(hook.text))}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(hook.text)

            def do_GET(self):
                """A login page, as a redirect leads to."""
                hook.pages_served += 1
                self.send_response(200)
                self.send_header("Content-Length", "2")
                self.end_headers()
                self.wfile.write(b"ok")

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        self.port = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def stop(self):
        self._stopping.set()
        self._server.shutdown()
        self._server.server_close()


class Mailbox:
    """It gives the `answers` in turn to a message's text, and then takes each."""

    def __init__(self):
        self.messages, self.answers, self.recipients, self.port = [], [], [], free_port()
        self.url = f"mailto://127.0.0.1:{self.port}?from=dq@example.com&to=ops@example.com"
        self._controller = Controller(self, hostname="127.0.0.1", port=self.port, server_hostname="localhost")
        self._controller.start()

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("gone@"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        answer = self.answers.pop(0) if self.answers else "250 OK"
        if answer == HANG:
            await asyncio.Event().wait()
        if answer.startswith("250"):
            self.recipients += envelope.rcpt_tos
            self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return answer

    def stop(self):
        self._controller.stop()
