"""What the commands share: flattened option groups, and the console and progress bar on stderr."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter, validators
from rich.console import Console

from varlide.errors import VarlideError
from varlide.media.formats import QUALITIES
from varlide.options import ModelChoice, Options, check_strengths
from varlide.raw import dng_options

if TYPE_CHECKING:
    from rich.progress import Progress

    from varlide.training.loop import Report

# Use as `options: OptionFlags = DEFAULT_OPTIONS, model: ModelFlags = DEFAULT_MODEL`.
OptionFlags = Annotated[Options, Parameter(name="*", group=Group("Controls", sort_key=1))]
ModelFlags = Annotated[ModelChoice, Parameter(name="*", group=Group("Model", sort_key=2))]
Switch = Annotated[bool, Parameter(negative=())]
Positive = Annotated[float, Parameter(validator=validators.Number(gt=0))]
Quality = Annotated[int | None, Parameter(validator=validators.Number(gte=QUALITIES[0], lte=QUALITIES[-1]))]
DEFAULT_OPTIONS = Options()
DEFAULT_MODEL = ModelChoice()

# File names are printed as they are: no markup, no emoji codes, no line breaks.
console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


class WrongCall(VarlideError):
    """Arguments that make no sense together. The exit status is 2."""


def checked_options(options: Options, model: ModelChoice, for_dng: bool = False) -> Options:
    """The options as they will apply. Those that the backbone or a DNG cannot follow are a wrong call."""
    try:
        check_strengths(options, model.backbone)
        return dng_options(options) if for_dng else options
    except VarlideError as error:
        raise WrongCall(error) from error


def expand_wildcards(paths: list[Path]) -> list[Path]:
    """Expand * and ?, which Windows' shells leave to the program. A file that has such a name is itself."""

    def matches(path: Path) -> list[str]:
        pattern = str(path).replace("[", "[[]")  # brackets are common in names
        return [] if os.path.lexists(path) else sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207

    return [Path(match) for path in paths for match in matches(path) or [str(path)]]


def progress_bar(*, hidden: bool = False) -> Progress:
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


@contextmanager
def reporting(name: str, shown: bool) -> Iterator[Report]:
    """A progress bar with the loss, and a line for each validation."""
    with progress_bar(hidden=not shown) as bar:
        task = bar.add_task(name, total=1)

        def report(done: float, figures: dict[str, float]) -> None:
            listed = "  ".join(f"{key} {value:.4g}" for key, value in figures.items())
            if "step" in figures:
                console.print(f"{name}: {listed}")
            else:
                bar.update(task, completed=done, description=f"{name}  {listed}")

        yield report
