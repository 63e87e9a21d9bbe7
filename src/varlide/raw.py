"""Restore a RAW file into a linear DNG, which leaves white balance and tone to an editor."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from varlide.errors import VarlideError
from varlide.media import formats
from varlide.options import Options

if TYPE_CHECKING:
    from varlide.restorer import Restorer


def restore_raw(
    restorer: Restorer,
    source: Path | str,
    target: Path | str,
    options: Options,
    *,
    strip_metadata: bool = False,
    max_megapixels: float = formats.MAX_MEGAPIXELS,
    progress: Callable[[float], None] | None = None,
) -> list[str]:
    """Denoise and deblur `source` into the DNG `target`, with `progress(share)`. Returns its notes."""
    from varlide.media.atomic import check_not_an_input
    from varlide.media.dng import read_linear, write_dng
    from varlide.media.picture import Picture
    from varlide.pages import restore_pages

    if Path(target).suffix.lower() != ".dng":
        raise VarlideError(f"{target}: a DNG's name must end in .dng")
    options = dng_options(options)
    pages: list[Picture] = [read_linear(Path(source), max_megapixels=max_megapixels)]
    check_not_an_input(Path(target), pages[0].origins)
    restore_pages(restorer, pages, options, progress or (lambda share: None))
    return list(write_dng(pages[0], Path(target), strip_metadata=strip_metadata))


def dng_options(options: Options) -> Options:
    """The options with no change of tone. Raises if they ask for one."""
    neutral = Options("off", options.denoise, options.deblur)
    asked = [
        "--" + name.replace("_", "-")
        for name, value in asdict(options).items()
        if value not in (getattr(neutral, name), "auto", 0)
    ]
    if asked:
        raise VarlideError(f"a DNG leaves tone and colour to the editor, so it takes no {' or '.join(asked)}")
    return neutral
