"""The square view on which a whole picture is assessed, without black bars or transparent parts."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from varlide.engine.source import Source
from varlide.models.assessor import VIEW
from varlide.ops.tiling import Box, by_tiles, halve

PIECE = 1280
"""The side of the pieces in which whole-picture work is done."""
MAX_BAR_LEVEL = 17 / 255
"""Video's black is 16."""
THINNEST_BAR, THICKEST_BAR = VIEW // 100, VIEW * 45 // 100


class View(NamedTuple):
    pixels: Tensor
    stretched: Tensor
    """N×1×1×1: whether a part was left out, so that the view is not aligned with the picture."""


def halved(source: Source) -> Tensor:
    def piece(box: Box) -> list[Tensor]:
        return [halve(source.read(box.enlarged(2) & source.whole))]

    return by_tiles(source.whole.shrunk(2), PIECE // 2, piece)[0]


def _without_holes(view: Tensor, alpha: np.ndarray) -> Tensor:
    """The view's visible pixels, stretched to fill it."""
    middles = (np.arange(VIEW) + 0.5) / VIEW
    visible = alpha[np.ix_(*((middles * length).astype(int) for length in alpha.shape))] > 0
    if not visible.any():
        return view
    rows = visible.sum(1).cumsum().searchsorted(middles * visible.sum())
    columns = np.stack([counts.searchsorted(middles * counts[-1]) for counts in visible[rows].cumsum(1)])
    return view[:, :, rows[:, None], columns]


def _bar(content: Tensor) -> Tensor:
    """N×1: how many of N×VIEW lines are blank at both ends. Bars come in pairs; a black sky does not."""
    blank = ((content + content.flip(1)).cumsum(1) == 0).sum(1, keepdim=True)
    return torch.where((blank >= THINNEST_BAR) & (blank <= THICKEST_BAR), blank + 2, 0)


def _without_bars(view: Tensor) -> View:
    """Black bars round a picture would pass for darkness, and have it overexposed."""
    corner = view[..., :1, :1]
    # In a very dark picture, one level is detail.
    tolerance = (view.mean((1, 2, 3), keepdim=True) / 20).clamp(max=1.5 / 255)
    content = ((view - corner).abs() > tolerance).float().amax(1) + (corner.amax(1) > MAX_BAR_LEVEL)
    above, beside = _bar(content.amax(2)), _bar(content.amax(1))
    lines = torch.arange(VIEW, device=view.device)
    rows, columns = (bar + lines * (VIEW - 2 * bar) // VIEW for bar in (above, beside))
    view = view.gather(2, rows[:, None, :, None].expand_as(view))
    view = view.gather(3, columns[:, None, None].expand_as(view))
    return View(view, (above + beside)[..., None, None] > 0)


def view_of(source: Source, half: Tensor | None = None) -> View:
    """The picture as an assessor and VICM see it. `half` saves halving a large one again."""
    if source.whole.width * source.whole.height <= PIECE**2:
        picture = source.read(source.whole)
    else:
        picture = halved(source) if half is None else half
    view = functional.interpolate(picture, (VIEW, VIEW), mode="bilinear", antialias=True)
    if source.alpha is None:
        return _without_bars(view)
    return View(_without_holes(view, source.alpha), view.new_ones(1, 1, 1, 1, dtype=torch.bool))
