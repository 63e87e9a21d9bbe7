"""What the commands share: flattened option groups, and the console and progress bar on stderr."""

from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter
from rich.console import Console

from varlide.errors import VarlideError
from varlide.options import ModelChoice, Options

if TYPE_CHECKING:
    from rich.progress import Progress

# Use as `options: OptionFlags = DEFAULT_OPTIONS, model: ModelFlags = DEFAULT_MODEL`.
OptionFlags = Annotated[Options, Parameter(name="*", group=Group("Controls", sort_key=1))]
ModelFlags = Annotated[ModelChoice, Parameter(name="*", group=Group("Model", sort_key=2))]
Switch = Annotated[bool, Parameter(negative=())]
DEFAULT_OPTIONS = Options()
DEFAULT_MODEL = ModelChoice()

# File names are printed as they are: no markup, no emoji codes, no line breaks.
console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


class WrongCall(VarlideError):
    """Arguments that make no sense together. The exit status is 2."""


def progress_bar(*, hidden: bool = False) -> "Progress":
    """A bar with the time left, drawn on a terminal only. Use as a context manager."""
    from rich import progress

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        speed_estimate_period=600,
        disable=hidden or not console.is_terminal,
    )
