"""One thread for all work on pixels, with progress, and dropped when its client has gone."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor

from fastapi import HTTPException, Request

Progress = Callable[[float], None]

_POLL_SECONDS = 0.05


class Jobs:
    def __init__(self) -> None:
        # The network uses every core, so a second thread would only add its memory.
        self._thread = ThreadPoolExecutor(1, "varlide")
        self.shares: dict[str, float] = {}
        """How far each named job has come, from 0 to 1."""

    async def run[Result](
        self, request: Request, work: Callable[[Progress], Result], name: str = ""
    ) -> Result:
        abandoned = threading.Event()

        def progress(share: float) -> None:
            if abandoned.is_set():
                raise HTTPException(499, "the client has gone")
            self.shares[name] = share

        def job() -> Result:
            try:
                progress(0)
                return work(progress)
            finally:
                self.shares.pop(name, None)

        future = asyncio.wrap_future(self._thread.submit(job))
        try:
            await wait_for(request, future.done, lambda seconds: asyncio.wait([future], timeout=seconds))
            return future.result()
        finally:
            abandoned.set()
            future.cancel()

    def later(self, work: Callable[[], None]) -> None:
        """Queue a chore that nobody waits for."""
        self._thread.submit(work)


async def wait_for(
    request: Request, condition: Callable[[], bool], sleep: Callable[[float], Awaitable] = asyncio.sleep
) -> None:
    """Return once the condition holds, or raise if the client goes first."""
    while not condition():
        if await request.is_disconnected():
            raise HTTPException(499, "the client has gone")
        await sleep(_POLL_SECONDS)
