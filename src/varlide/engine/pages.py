"""Restore the pages of a document, or the frames of an animation."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from varlide.media.picture import Picture
from varlide.options import Options

if TYPE_CHECKING:
    from varlide.models.assessor import Scores
    from varlide.restorer import Restorer

_ANIMATION_INERTIA = 0.8  # an animation's frames share most of their exposure, so that it does not flicker


def restore_pages(
    restorer: "Restorer", pages: list[Picture], options: Options, progress: Callable[[float], None]
) -> "Scores":
    """Replace each page in the list by its result, which frees its pixels. Returns the first's scores."""

    def tile_done(page_number: int, done: int, total: int) -> None:
        progress((page_number + done / total) / len(pages))

    analysis, scores = None, []
    for number, page in enumerate(pages):
        if analysis is not None and page.duration:
            analysis = restorer.analyse(page.pixels, options, analysis, _ANIMATION_INERTIA)
        else:
            analysis = restorer.analyse(page.pixels, options)
        scores.append(analysis.scores)
        pixels = restorer.render(page.pixels, analysis, options, progress=partial(tile_done, number))
        pages[number] = replace(page, pixels=pixels)
    return scores[0]
