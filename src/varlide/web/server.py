"""Uvicorn, made to stop quietly in the middle of work."""

import logging
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from fastapi import FastAPI


class Server(uvicorn.Server):
    def __init__(self, app: FastAPI) -> None:
        super().__init__(
            uvicorn.Config(app, log_level="warning", lifespan="off", timeout_graceful_shutdown=2)
        )
        self._app = app

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # All that is left to log is that a paused download was cut off.
        logging.getLogger("uvicorn.error").setLevel(logging.CRITICAL)
        self._app.state.shutdown()
        await super().shutdown(sockets)

    @contextmanager
    def stopped_by_signals(self) -> Iterator[None]:
        """No signal raises or kills, so that work on an upload gets to remove its temporary file."""
        for name in {"SIGINT", "SIGTERM", "SIGHUP"} & set(signal.Signals.__members__):
            signal.signal(signal.Signals[name], self.handle_exit)
        try:
            yield
        finally:
            # Python now waits for the running step. A further Ctrl+C ends that wait.
            signal.signal(signal.SIGINT, signal.SIG_DFL)
