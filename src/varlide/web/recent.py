"""The photos last looked at. The page still has the files, and sends a dropped one again."""

import secrets
from collections import OrderedDict

from fastapi import HTTPException

from varlide.web.photos import Photo

_MOST_PHOTOS = 4
_MOST_PIXELS = 60_000_000


class RecentPhotos:
    def __init__(self) -> None:
        self._photos: OrderedDict[str, Photo] = OrderedDict()

    def add(self, photo: Photo) -> str:
        key = secrets.token_urlsafe()
        self._photos[key] = photo
        while len(self._photos) > _MOST_PHOTOS or (len(self._photos) > 1 and self._area > _MOST_PIXELS):
            self._photos.popitem(last=False)
        return key

    def get(self, key: str) -> Photo:
        if key not in self._photos:
            raise HTTPException(404, "no such photo: send it again")
        self._photos.move_to_end(key)
        return self._photos[key]

    def remove(self, key: str) -> Photo | None:
        return self._photos.pop(key, None)

    @property
    def _area(self) -> int:
        return sum(page.pixels[..., 0].size for photo in self._photos.values() for page in photo.pages)
