"""`varlide merge`: a burst of shots or a short clip in, one photo out."""

import time
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from varlide.batch.record import Entry, File, Mark, Record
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

MERGED = "merged"
"""The recipe by which a folder's record knows a result of this command."""


def merge(
    frames: list[Path],
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    base: Path | None = None,
    quality: Quality = None,
    overwrite: Switch = False,
    strip_metadata: Switch = False,
    max_megapixels: Positive = formats.MAX_MEGAPIXELS,
    options: OptionFlags = DEFAULT_OPTIONS,
    model: ModelFlags = DEFAULT_MODEL,
) -> None:
    """Make one clean photo from a hand-held burst or a short clip.

    Parameters
    ----------
    frames
        2 to 64 shots of one scene, a folder of them, or one clip.
    output
        The picture to write, in the format of its suffix. For RAW shots, also a DNG.
    base
        The shot whose view and metadata the result has. By default the sharpest.
    quality
        Of a JPEG, WebP, AVIF or HEIC result, from 1 to 100. By default it follows the base's.
    overwrite
        Replace the output if it exists. Never an input.
    strip_metadata
        Leave out all that tells where, when or who. The colour profile stays.
    max_megapixels
        Refuse larger frames.
    """
    start = time.perf_counter()
    if base and base.is_dir():
        raise WrongCall(f"{base}: --base takes one shot, not a folder")
    sources = _sources([*expand_wildcards(frames), *([base] if base else [])])
    # An earlier result is no shot, unless it is the base or such results are all there is.
    sources = [path for path in sources if not _is_merged(path) or (base and path.samefile(base))] or sources
    if output.suffix.lower() not in formats.WRITABLE_PICTURES | {".dng"} or output.is_dir():
        raise WrongCall(f"{output}: the output must be a picture's name, such as merged.jpg")
    if any(map(formats.is_video, sources)) and (base or len(sources) > 1):
        raise WrongCall("merge either pictures, or one clip without --base")
    if output.suffix.lower() == ".dng" and any(path.suffix.lower() not in formats.RAW for path in sources):
        raise WrongCall(f"{output}: only RAW shots can be merged into a DNG")
    checked_options(options, model, for_dng=output.suffix.lower() == ".dng")
    if output.exists() and not overwrite:
        raise VarlideError(f"{output}: exists already, and --overwrite would replace it")
    from varlide.bursts import merge_files
    from varlide.restorer import Restorer

    with progress_bar() as bar:
        task = bar.add_task("Merging", total=1)
        report = merge_files(
            Restorer.load(**asdict(model)),
            sources,
            output,
            options,
            base=[path.samefile(base) for path in sources].index(True) if base else None,
            strip_metadata=strip_metadata,
            quality=quality,
            max_megapixels=max_megapixels,
            progress=lambda share: bar.update(task, completed=share),
        )
    # No one file is its source, so `restore` never takes it for its own to replace.
    entry = Entry(output.name, output.name, MERGED, Mark(0, "", ""), File(output).mark())
    Record(output.parent).add(entry)
    for note in report.notes:
        console.print(f"varlide: {note}")
    seconds = time.perf_counter() - start
    console.print(f"{report.used} frames merged onto {report.base} in {seconds:.1f} s, saved to {output}")


def _is_merged(path: Path) -> bool:
    entries = Record(path.parent).entries(path.name)
    return any(entry.recipe == MERGED and File(path).matches(entry.result) for entry in entries)


def _sources(paths: list[Path]) -> list[Path]:
    """Each file once. A frame that came twice would count double, noise and all."""
    files: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise VarlideError(f"{path}: no such file or folder")
        # Subfolders hold other bursts, or results.
        inside = (
            (file for file in formats.find_pictures(path) if file.parent == path) if path.is_dir() else [path]
        )
        for file in inside:
            files.setdefault(file.resolve(), file)
    return list(files.values())
