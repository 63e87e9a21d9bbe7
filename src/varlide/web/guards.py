"""Which requests are answered: those addressed to this server, from its own page or none, few at once."""

import asyncio
import ipaddress
from collections.abc import Callable
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    # Photos stay out of the browser's cache, which the page could not clear.
    "Cache-Control": "no-store",
}


class SameSiteOnly:
    """Refuses other sites' pages, and names that a foreign DNS server could have pointed here."""

    def __init__(self, app: ASGIApp, host: str) -> None:
        self._app, self._host = app, host.lower()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_RESPONSE_HEADERS)
            await send(message)

        headers = Headers(scope=scope)
        host, origin = headers.get("host", ""), headers.get("origin")
        answer = self._app
        if not self._is_ours(host):
            answer = JSONResponse({"detail": "the Host header does not name this server"}, 400)
        elif origin is not None and origin != f"{scope['scheme']}://{host}":
            answer = JSONResponse({"detail": "requests from another site's page are refused"}, 403)
        return await answer(scope, receive, send_with_headers)

    def _is_ours(self, host: str) -> bool:
        try:
            name = urlsplit(f"//{host}").hostname or ""
            if name in ("localhost", self._host):
                return True
            return ipaddress.ip_address(name).is_loopback or self._host in ("0.0.0.0", "::")
        except ValueError:
            return False


class BoundedQueue:
    """Turns work away before its upload is read, so that waiting uploads are bounded too."""

    def __init__(self, app: ASGIApp, places: int, paths: tuple[str, ...]) -> None:
        self._app, self._free, self._paths = app, places, paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not scope["path"].startswith(self._paths):
            return await self._app(scope, receive, send)
        if not self._free:
            busy = JSONResponse({"detail": "the queue is full: try again shortly"}, 503, {"Retry-After": "5"})
            return await busy(scope, receive, send)
        self._free -= 1
        try:
            return await self._app(scope, receive, send)
        finally:
            self._free += 1


class Shutdown:
    """Call it, in the event loop, to cut short every request that has no answer yet."""

    def __init__(self, clean_up: Callable[[], None]) -> None:
        self.deadlines: set[asyncio.Timeout] = set()
        self.begun, self._clean_up = False, clean_up

    def __call__(self) -> None:
        self.begun = True
        self._clean_up()
        while self.deadlines:
            self.deadlines.pop().reschedule(0)


class UntilShutdown:
    """Answers plainly when the server stops. Uvicorn would wait, then answer 500 and print a traceback."""

    def __init__(self, app: ASGIApp, shutdown: Shutdown) -> None:
        self._app, self._shutdown = app, shutdown

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        deadline, answered = asyncio.timeout(0 if self._shutdown.begun else None), False

        async def send_in_time(message: Message) -> None:
            nonlocal answered
            answered = True
            self._shutdown.deadlines.discard(deadline)
            await send(message)

        try:
            async with deadline:
                self._shutdown.deadlines.add(deadline)
                await self._app(scope, receive, send_in_time)
        except TimeoutError:
            if not deadline.expired():
                raise
            if not answered:
                await JSONResponse({"detail": "the server is stopping"}, 503)(scope, receive, send)
        finally:
            self._shutdown.deadlines.discard(deadline)
        return None
