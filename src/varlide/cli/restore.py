"""`varlide restore`: pictures, clips and folders in, restored copies out."""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from varlide.batch.outcome import NUMBERED, Outcome, Summary
from varlide.batch.placement import Request
from varlide.batch.plan import Job, make_plan
from varlide.batch.settings import Settings
from varlide.cli.common import (
    DEFAULT_MODEL,
    DEFAULT_OPTIONS,
    ModelFlags,
    OptionFlags,
    Positive,
    Quality,
    Switch,
    WrongCall,
    checked_options,
    console,
    expand_wildcards,
    progress_bar,
)
from varlide.errors import VarlideError
from varlide.media import formats
from varlide.media.atomic import remove_leftovers

_WRITABLE = formats.WRITABLE_PICTURES | formats.WRITABLE_VIDEOS | {".dng"}


def restore(
    inputs: list[Path],
    /,
    *,
    output: Annotated[str, Parameter(alias="-o")] = str(formats.USUAL_OUTPUT),
    format: str | None = None,
    quality: Quality = None,
    overwrite: Switch = False,
    strip_metadata: Switch = False,
    compare: Switch = False,
    json: Switch = False,
    max_megapixels: Positive = formats.MAX_MEGAPIXELS,
    ray: str | None = None,
    options: OptionFlags = DEFAULT_OPTIONS,
    model: ModelFlags = DEFAULT_MODEL,
) -> int:
    """Brighten, denoise and deblur pictures, clips and folders of them.

    Parameters
    ----------
    inputs
        Files and folders. Folders are searched recursively.
    output
        A folder that mirrors the inputs' names or, for one input file, a file name.
    format
        The format to write, as a suffix such as png or tif. By default the input's own. For RAW, also dng.
    quality
        Of JPEG, WebP, AVIF and HEIC results, from 1 to 100. By default it follows the input's.
    overwrite
        Redo finished files, and replace those that were edited or that varlide did not write. Never an input.
    strip_metadata
        Leave out all that tells where, when or who. The colour profile stays.
    compare
        Also write a before/after picture, OUTPUT.compare.jpg.
    json
        Print one JSON line for each file.
    max_megapixels
        Refuse larger pictures.
    ray
        Spread the files over a Ray cluster: auto, local, or HOST:PORT.
    """
    start = time.perf_counter()
    format_suffix = None if format is None else "." + format.lower().removeprefix(".")
    inputs, destination = expand_wildcards(inputs), Path(output)
    is_file = _names_a_file(inputs, output)
    if format_suffix is not None and format_suffix not in _WRITABLE:
        raise WrongCall(f"--format takes one of {' '.join(sorted(suffix[1:] for suffix in _WRITABLE))}")
    if is_file:
        _check_file(inputs[0], destination, format_suffix)
    else:
        _check_folder(inputs, destination)
    for_dng = (destination.suffix.lower() if is_file else format_suffix) == ".dng"
    options = checked_options(options, model, for_dng)
    settings = Settings(options, model, strip_metadata, max_megapixels, quality)
    request = Request(settings.recipe(), compare, overwrite, may_number=not is_file)
    plan = make_plan(inputs, destination, request, format_suffix)
    if not plan.jobs and not plan.settled:
        raise VarlideError(f"{', '.join(map(str, inputs))}: no pictures or videos found")
    summary, stdout = Summary(plan.not_media, plan.earlier_results), sys.stdout

    def report(outcome: Outcome) -> None:
        summary.add(outcome)
        if json:
            print(outcome.to_json(), file=stdout, flush=True)
        if outcome.error:
            console.print(f"varlide: {outcome.error}")
        elif NUMBERED in outcome.notes:
            console.print(f"varlide: {outcome.input}: its name is taken, so the result is {outcome.output}")

    for outcome in plan.settled:
        report(outcome)
    hide_bar = json and stdout.isatty()  # the lines would tear it
    where = _run(plan.jobs, ray, settings, report, hide_bar) if plan.jobs else None
    for folder in plan.folders:
        remove_leftovers(Path(folder))

    if (
        summary.statuses != {"failed": 1} or plan.not_media or plan.earlier_results
    ):  # a lone failure has had its line
        ending = f" on {where}, saved to {output}" if summary.statuses["restored"] else ""
        console.print("\n".join(summary.lines(time.perf_counter() - start)) + ending)
    return 1 if summary.statuses["failed"] else 0


def _run(
    jobs: list[Job], ray: str | None, settings: Settings, report: Callable[[Outcome], None], hide_bar: bool
) -> str | None:
    """Run the jobs under a progress bar, and say where they ran."""
    from varlide.batch.local import run_locally
    from varlide.batch.worker import Worker

    with progress_bar(hidden=hide_bar) as bar:
        task = bar.add_task("Restoring", total=len(jobs))

        def progress(files_done: float) -> None:
            bar.update(
                task, completed=files_done, description=f"Restoring, {int(files_done)} of {len(jobs)} done"
            )

        worker = Worker(settings)
        if ray:
            from varlide.batch.cluster import run_on_ray

            return run_on_ray(ray, jobs, worker, report, progress)
        run_locally(jobs, worker, report, progress)
        return worker.device


def _names_a_file(inputs: list[Path], output: str) -> bool:
    """Whether `output` is the result itself rather than a folder for results."""
    path = Path(output)
    is_folder = output.endswith(("/", os.sep)) or path.is_dir()
    is_media = formats.is_picture(path) or formats.is_video(path)
    return is_media and not is_folder and len(inputs) == 1 and not inputs[0].is_dir()


def _check_file(source: Path, output: Path, format_suffix: str | None) -> None:
    suffix, is_video = output.suffix.lower(), formats.is_video(source)
    if suffix not in _WRITABLE or formats.is_video(output) != is_video:
        raise WrongCall(f"{output}: a {'video' if is_video else 'picture'} cannot be written as {suffix}")
    if suffix == ".dng" and source.suffix.lower() not in formats.RAW:
        raise WrongCall(f"{source}: only a RAW file can be written as DNG")
    if format_suffix and not any({suffix, format_suffix} <= same for same in ({suffix}, *formats.SYNONYMS)):
        raise WrongCall(f"{output} and --format {format_suffix[1:]} disagree")


def _check_folder(inputs: list[Path], output: Path) -> None:
    if output.exists() and not output.is_dir():
        raise WrongCall(f"{output}: is a file, and these inputs need a folder")
    is_output = [output.is_dir() and path.is_dir() and path.samefile(output) for path in inputs]
    if all(is_output):
        raise WrongCall(f"{output}: is the input folder, and inputs are never overwritten")
    if any(is_output):  # as in a second `varlide restore *`
        console.print(f"varlide: {output} is the output folder, so it is not read")
