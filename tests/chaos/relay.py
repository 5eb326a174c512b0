"""A TCP relay to one of the test's own servers, which can be made to pass nothing."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit

from redis import RedisError


class Relay:
    def __init__(self, url, host="127.0.0.1", find_target=None):
        self._find_target = find_target or (lambda: self.target)
        self.target = urlsplit(url).port  # of the connections that are made from now on
        self._listener = socket.create_server((host, 0))
        self.url = url.replace(
            f"127.0.0.1:{self.target}", f"{host}:{self._listener.getsockname()[1]}"
        )
        self.passing = threading.Event()
        self.passing.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        while True:
            near, _ = self._listener.accept()
            try:
                far = socket.create_connection(("127.0.0.1", self._find_target()))
            except (OSError, RedisError):  # the target may be found through a Sentinel
                near.close()
                continue
            for ends in ((near, far), (far, near)):
                ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink):
        with suppress(OSError):
            while (data := source.recv(65536)) and self.passing.wait():
                sink.sendall(data)
        self.passing.wait()
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
        source.close()
