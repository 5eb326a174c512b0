"""A subscriber on loopback. The last part of a URL's path says how it behaves."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        calls = self.server.calls.setdefault(self.path, [])
        calls.append((self.rfile.read(int(self.headers["content-length"])), dict(self.headers)))
        name = self.path.removeprefix("/hooks/")
        if name == "dead":
            self.server.released.wait()
        if name == "dripping":
            with suppress(OSError):
                self.wfile.write(b"HTTP/1.1 200 OK\r\nX-Drip: ")
                while not self.server.released.wait(0.1):
                    self.wfile.write(b".")
            return
        statuses = {"moved": [307] * 99, "flaky": [500, 500], "gone": [410], "busy": [429]}
        statuses["once-down"] = [500]
        self.send_response([*statuses.get(name, [])[len(calls) - 1 :], 204][0])
        self.send_header("Location", "/hooks/target")
        if name == "busy":
            self.send_header("Retry-After", "600")
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def receiving():
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.calls, server.released, server.url = (
            {},
            threading.Event(),
            f"http://127.0.0.1:{server.server_port}/hooks",
        )
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.released.set()
        server.shutdown()
