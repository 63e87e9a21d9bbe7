"""The errors that varlide reports to its users as one line."""

import importlib
import importlib.util
import sys
from types import ModuleType


class VarlideError(Exception):
    """A failure whose message names its cause, and the file if there is one."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        # Naming this Python suits a checkout, pipx and `uv tool`, whose environments have no pip.
        python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
        has_pip = importlib.util.find_spec("pip")
        install = f"{python} -m pip install" if has_pip else f"uv pip install --python {python}"
        raise VarlideError(f'{error.name} is not installed: run {install} "varlide[{extra}]"') from error
