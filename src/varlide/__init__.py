"""Brighten, denoise and deblur night photos: `varlide.restore(image)`."""

import importlib
from typing import TYPE_CHECKING

from varlide.errors import VarlideError
from varlide.options import Options

if TYPE_CHECKING:
    from varlide.bursts import merge
    from varlide.restorer import Restorer, restore

__all__ = ["Options", "Restorer", "VarlideError", "merge", "restore"]


def __getattr__(name: str) -> object:
    # torch takes a second to import, and `varlide --help` does not need it.
    if name in __all__:
        module = "varlide.bursts" if name == "merge" else "varlide.restorer"
        return getattr(importlib.import_module(module), name)
    raise AttributeError(f"module 'varlide' has no attribute {name!r}")
