"""Loopback servers that take webhooks and email."""

import email
import email.policy
import json
import socket
import threading
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from support.servers import wait_until


class Receiver(ThreadingHTTPServer):
    """Answers with each of `statuses` in turn, then 200. While `answering` is clear, it hangs."""

    def __init__(self):
        self.requests, self.statuses, self.answering = [], [], threading.Event()
        self.answering.set()
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """The sender may have gone."""

    def subscribe(self, ws, *events, name="hook", path="/", **fields):
        ws.allow(self.url)
        return ws.api.post("/webhooks", {"name": name, "target": self.url + path, "events": events} | fields)

    def wait_for(self, count):
        """Return the first requests, each with `path`, `headers`, `body` and `json`."""
        wait_until(lambda: len(self.requests) >= count, seconds=30)
        return self.requests[:count]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.requests.append(SimpleNamespace(path=self.path, headers=headers, body=body, json=json.loads(body)))
        self.server.answering.wait()
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        status, headers = status if isinstance(status, tuple) else (status, {})
        self.send_response(status)
        for name, value in (headers | {"content-length": "0"}).items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def mailbox(server, scheme="smtp+plain", login="", **options):
    """Give the server an SMTP relay, and yield the list of (recipients, message) that it takes."""
    from aiosmtpd.controller import Controller

    taken, before = [], server.settings

    class Keep:
        async def handle_DATA(self, smtp, session, envelope):
            taken.append((envelope.rcpt_tos, email.message_from_bytes(envelope.content, policy=email.policy.default)))
            return "250 OK"

    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    relay = Controller(
        Keep(), hostname="127.0.0.1", port=port, server_hostname="relay.test", ready_timeout=30, **options
    )
    relay.start()
    server.settings = replace(before, smtp_url=f"{scheme}://{login}127.0.0.1:{port}", mail_from="tiebreak@example.com")
    try:
        yield taken
    finally:
        server.settings = before
        relay.stop()
