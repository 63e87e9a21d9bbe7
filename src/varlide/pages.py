"""Restore the pages of a document, or the frames of an animation."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from varlide.media.picture import Picture
from varlide.options import Options

if TYPE_CHECKING:
    from varlide.restorer import Analysis, Restorer

_ANIMATION_INERTIA = 0.8  # an animation's frames share most of their exposure, so that it does not flicker


class Findings(NamedTuple):
    """What a picture's analysis found, as `--json` and `varlide assess` report it."""

    visibility: float
    blur: float
    shake: str

    @staticmethod
    def of(analysis: Analysis) -> Findings:
        visibility, blur = (round(score, 3) for score in analysis.scores)
        return Findings(visibility, blur, analysis.shake.description)


def restore_pages(
    restorer: Restorer, pages: list[Picture], options: Options, progress: Callable[[float], None]
) -> Findings:
    """Replace each page in the list by its result, which frees its pixels. Returns the first's findings."""

    def tile_done(page_number: int, done: int, total: int) -> None:
        progress((page_number + done / total) / len(pages))

    analysis, findings = None, []
    for number, page in enumerate(pages):
        if analysis is not None and page.duration:
            analysis = restorer.analyse(page.pixels, options, analysis, _ANIMATION_INERTIA)
        else:
            analysis = restorer.analyse(page.pixels, options)
        findings.append(Findings.of(analysis))
        pixels = restorer.render(page.pixels, analysis, options, progress=partial(tile_done, number))
        pages[number] = replace(page, pixels=pixels).noting(*analysis.notes)
    return findings[0]
