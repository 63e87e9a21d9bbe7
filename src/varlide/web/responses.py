"""Files as HTTP responses."""

import json
import mimetypes
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

from fastapi import Response

PICTURE_ROUTE: dict[str, Any] = {
    "response_class": Response,
    "responses": {
        200: {"description": "The picture.", "content": {"image/*": {}}},
        413: {"description": "The upload is over the limit."},
        422: {"description": "A bad file or field. `detail` gives the cause."},
        503: {"description": "The queue is full, or the server is stopping."},
    },
}

# Python's own table. The module's functions also read Windows' registry, where .js may be text/plain.
_TYPES = mimetypes.MimeTypes().types_map[True]


def media_type(name: Path) -> str:
    suffix = name.suffix.lower()
    return _TYPES.get(suffix, f"image/{suffix[1:]}")


def attachment(name: str) -> dict[str, str]:
    """The headers that have a browser save the body under this name."""
    # The plain name is for clients such as curl, which do not read the encoded one.
    plain, exact = re.sub(r"[^A-Za-z0-9.-]", "_", name), quote(name, safe="")
    return {
        "Content-Type": media_type(Path(name)),
        "Content-Disposition": f"attachment; filename=\"{plain}\"; filename*=UTF-8''{exact}",
    }


def notes_header(notes: tuple[str, ...]) -> dict[str, str]:
    return {"Varlide-Notes": quote(json.dumps(notes))}
