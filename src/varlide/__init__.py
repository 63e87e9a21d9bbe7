"""Brighten, denoise and deblur night photos: `varlide.restore(image)`."""

import importlib
from typing import TYPE_CHECKING

from varlide.errors import VarlideError
from varlide.options import Options

if TYPE_CHECKING:
    from varlide.restorer import Restorer, restore

__all__ = ["Options", "Restorer", "VarlideError", "restore"]


def __getattr__(name: str) -> object:
    # torch takes a second to import, and `varlide --help` does not need it.
    if name in __all__:
        return getattr(importlib.import_module("varlide.restorer"), name)
    raise AttributeError(f"module 'varlide' has no attribute {name!r}")
