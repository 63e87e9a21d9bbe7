"""The `varlide` command. Exit status: 0 all done, 1 something failed, 2 wrong call."""

import gc
import importlib
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from varlide.cli.common import WrongCall, console
from varlide.cli.process import prepare_process
from varlide.errors import VarlideError

# Each command is the function `name` of the module `varlide.cli.name`. It may return an exit status.
_COMMANDS = {
    "restore": "restore",
    "merge": "merge",
    "assess": "assess",
    "eval": "evaluate",
    "train": "train",
    "adapt": "adapt",
    "serve": "serve",
    "export": "export",
}


def main() -> None:
    prepare_process()
    status = run(sys.argv[1:])
    gc.freeze()  # spares the exit a last collection of all of torch's objects
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit status."""
    app = App(
        name="varlide",
        help="Brighten, denoise and deblur night photos and clips.",
        help_format="plaintext",
        default_parameter=Parameter(negative_iterable=()),
    )
    wanted = [command for command in arguments[:1] if command in _COMMANDS] or list(_COMMANDS)
    for order, command in enumerate(wanted):
        name = _COMMANDS[command]
        function = getattr(importlib.import_module(f"varlide.cli.{name}"), name)
        app.command(function, name=command, sort_key=order)
    try:
        try:
            function, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
        except (CycloptsError, ValueError) as error:  # option groups check their values as they are built
            raise WrongCall(error) from error
        return function(*bound.args, **bound.kwargs) or 0
    except WrongCall as error:
        console.print(f"varlide: {error}")
        return 2
    except (VarlideError, OSError) as error:
        console.print(f"varlide: {error}")
        return 1
    except KeyboardInterrupt:
        console.print("varlide: interrupted")
        return 130
