"""The real server, on a free loopback port, for the length of a test."""

import socket
import threading
import time
from contextlib import contextmanager

from varlide.web.app import create_app
from varlide.web.server import Server


@contextmanager
def serving(restorer, port=0, **limits):
    """Yields the server's address."""
    with socket.create_server(("127.0.0.1", port)) as listener:
        server = Server(create_app(restorer, **limits))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
