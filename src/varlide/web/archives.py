"""A ZIP that is downloaded while its photos are still being restored, so that only one is ever held."""

import asyncio
import io
import itertools
import secrets
import time
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath
from zipfile import ZipFile, ZipInfo

from fastapi import HTTPException, Request, Response
from starlette.types import Receive, Scope, Send

from varlide.web.jobs import wait_for
from varlide.web.photos import Exported
from varlide.web.responses import attachment

IDLE_SECONDS = 600.0
_MOST_OPEN = 8
_CHUNK_BYTES = 1 << 20


class _Unsent(io.BytesIO):
    """The end of a file whose start has been sent.

    It can seek within that end, so `zipfile` puts each size before its entry, as streaming readers need.
    """

    sent = 0

    def tell(self) -> int:
        return self.sent + super().tell()

    def seek(self, position: int, whence: int = io.SEEK_SET) -> int:
        return self.sent + super().seek(position - self.sent, whence)

    def take(self) -> bytes:
        data = self.getvalue()
        self.sent += len(data)
        self.truncate(super().seek(0))
        return data

    @property
    def empty(self) -> bool:
        return self.tell() == self.sent


class Archive:
    """For the event loop's thread only."""

    def __init__(self, on_idle: Callable[[], None]) -> None:
        self._unsent, self._on_idle = _Unsent(), on_idle
        self._zip = ZipFile(self._unsent, "w")
        self._names: set[str] = set()
        self._closed = self._claimed = self._delivered = self._broken = False
        self._users = 0
        self._expiry = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._expire)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Holds off the expiry that ends a ZIP whose page has gone."""
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            self._expiry.cancel()
            self._expiry = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._expire)

    async def add(self, request: Request, exported: Exported) -> None:
        await wait_for(request, lambda: self._unsent.empty or self._broken or self._closed)
        if self._broken or self._closed:
            raise _cut_off()
        entry = ZipInfo(self._free_name(exported.path), time.localtime()[:6])
        entry.external_attr = 0o100644 << 16
        self._zip.writestr(entry, exported.data)

    def close(self) -> None:
        """What has been added so far makes a whole ZIP."""
        self._closed = True
        self._zip.close()

    async def finish(self, request: Request) -> int:
        self.close()
        await wait_for(request, lambda: self._delivered or self._broken)
        if self._broken:
            raise _cut_off()
        return len(self._names)

    def claim(self) -> None:
        if self._claimed:
            raise HTTPException(409, "this ZIP has been asked for already, and is not kept")
        self._claimed = True

    async def stream(self, request: Request, send: Send) -> None:
        try:
            while not (self._closed and self._unsent.empty):
                await wait_for(request, lambda: not self._unsent.empty)
                data = self._unsent.take()
                for start in range(0, len(data), _CHUNK_BYTES):
                    chunk = data[start : start + _CHUNK_BYTES]
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
            if not await request.is_disconnected():
                await send({"type": "http.response.body"})
                self._delivered = True
        finally:
            self._broken = not self._delivered

    def _expire(self) -> None:
        if not self._users:
            self._on_idle()

    def _free_name(self, path: PurePosixPath) -> str:
        """Distinct also on a file system that ignores case and how accents are composed."""
        numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
        names = map(str, itertools.chain([path], numbered))
        name = next(name for name in names if _folded(name) not in self._names)
        self._names.add(_folded(name))
        return name


class ZipDownload(Response):
    def __init__(self, archive: Archive) -> None:
        archive.claim()
        super().__init__(headers=attachment("varlide-restored.zip"))
        del self.headers["Content-Length"]
        self._archive = archive

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        with suppress(HTTPException):  # The client has gone.
            await self._archive.stream(Request(scope, receive), send)


class Archives:
    def __init__(self) -> None:
        self._open: dict[str, Archive] = {}

    def open(self) -> str:
        if len(self._open) >= _MOST_OPEN:
            raise HTTPException(429, f"the server is already making {_MOST_OPEN} ZIPs")
        key = secrets.token_urlsafe()
        self._open[key] = Archive(on_idle=lambda: self.remove(key))
        return key

    def get(self, key: str) -> Archive:
        if key not in self._open:
            raise _cut_off()
        return self._open[key]

    def remove(self, key: str) -> None:
        if archive := self._open.pop(key, None):
            archive.close()

    def close_all(self) -> None:
        for archive in self._open.values():
            archive.close()


def _cut_off() -> HTTPException:
    return HTTPException(410, "the download of the ZIP was cut off")


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
