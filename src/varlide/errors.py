"""The errors that varlide reports to its users as one line."""

import importlib
from types import ModuleType


class VarlideError(Exception):
    """A failure whose message names its cause, and the file if there is one."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise VarlideError(
            f'{error.name} is not installed: run pip install ".[{extra}]" in the varlide checkout'
        ) from error
