"""The photos last looked at. The page still has the files, and sends a dropped one again."""

import asyncio
import secrets
from collections.abc import Callable
from typing import NamedTuple

from fastapi import HTTPException

from varlide.web.photos import Photo

IDLE_SECONDS = 600.0
"""A page says when it closes, but one that crashes or loses its network cannot."""
_MOST_PHOTOS = 4
_MOST_PIXELS = 60_000_000


class _Held(NamedTuple):
    photo: Photo
    owner: str
    expiry: asyncio.TimerHandle


class RecentPhotos:
    """For the event loop's thread only."""

    def __init__(self, on_drop: Callable[[Photo], None]) -> None:
        self._held: dict[str, _Held] = {}  # The least recently used comes first.
        self._on_drop = on_drop

    def add(self, photo: Photo, owner: str) -> str:
        key = secrets.token_urlsafe()
        self._hold(key, photo, owner)
        while len(self._held) > _MOST_PHOTOS or (len(self._held) > 1 and self._area > _MOST_PIXELS):
            self.remove(next(iter(self._held)))
        return key

    def get(self, key: str) -> Photo:
        if key not in self._held:
            raise HTTPException(404, "no such photo: send it again")
        photo, owner, expiry = self._held.pop(key)
        expiry.cancel()
        self._hold(key, photo, owner)
        return photo

    def remove(self, key: str) -> None:
        if held := self._held.pop(key, None):
            held.expiry.cancel()
            self._on_drop(held.photo)

    def remove_all_of(self, owner: str) -> None:
        for key in [key for key, held in self._held.items() if held.owner == owner]:
            self.remove(key)

    def _hold(self, key: str, photo: Photo, owner: str) -> None:
        self._held[key] = _Held(
            photo, owner, asyncio.get_running_loop().call_later(IDLE_SECONDS, self.remove, key)
        )

    @property
    def _area(self) -> int:
        return sum(page.pixels[..., 0].size for held in self._held.values() for page in held.photo.pages)
