"""The decision: one judgement of whether a whole picture is blurred, where and by how much."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from varlide.engine.motion import Motion, estimate_motion
from varlide.models.chain import Chain
from varlide.models.judge import cell_features
from varlide.models.precision import Precision
from varlide.ops.colour import luma
from varlide.ops.curves import linear_step
from varlide.ops.focus import sharpest_edge_width
from varlide.ops.tiling import Box

JUDGED_PIXELS = 1600 * 1200
"""A larger picture is halved until it fits. At its own size, a lens's softness passes for motion."""
MOST_ODDS = 4.0
"""No cell counts for more, either way, in the mean log odds of the picture."""
SHAKEN_ODDS = (-0.3, 0.2)
CERTAIN_ODDS = (2.0, 6.0)
MOVING_ODDS = (4.6, 5.0)
SOFT_EDGES = (2.8, 3.2)
"""Each pair is where deblurring begins, and where it is full."""
HALF_SCORE_LENGTH = 12.0
RELEASE = 0.25
"""In a clip, how far the decision may fall from one frame to the next."""


class Shake(NamedTuple):
    factor: int
    """How many times smaller the picture was judged."""
    motion: Motion
    lengths: Tensor
    """N: the typical motion, in the full-size picture's pixels."""
    shaken: Tensor
    soft: Tensor
    """N each, from 0 to 1: whether the camera moved, and whether even the sharpest part is out of focus."""
    moving: Tensor
    """N×1×rows×columns, by cell, from 0 to 1: whether something certainly moved there."""
    certainty: Tensor
    """By cell: how far to trust a shake. A doubtful one is undone in part, in case it is none."""

    @property
    def strength(self) -> Tensor:
        """By cell: how far it is deblurred."""
        shaken, soft = self.shaken[:, None, None, None], self.soft[:, None, None, None]
        return (shaken * self.certainty).maximum(soft).maximum(self.moving)

    @property
    def score(self) -> Tensor:
        """N: the blur score b."""
        length = self.lengths / self.factor
        return (self.shaken * length / (length + HALF_SCORE_LENGTH)).maximum(self.soft / 4)

    @property
    def length(self) -> float:
        """The first picture's shake in pixels, or 0."""
        return self.lengths[0].item() if self.shaken[0] > 0 else 0.0

    @property
    def description(self) -> str:
        if self.shaken[0] > 0 and (self.length >= 2 * self.factor or self.soft[0] == 0):
            return f"shake of about {max(1, round(self.length))} px"
        if self.soft[0] > 0:
            return "no shake, but missed focus"
        return "no shake, but a moving subject" if self.moving[0].any() else "no shake"


def judged_factor(whole: Box) -> int:
    factor = 1
    while whole.width * whole.height > JUDGED_PIXELS * factor**2:
        factor *= 2
    return factor


def judge_shake(
    chain: Chain, precision: Precision, picture: Tensor, factor: int, previous: Shake | None = None
) -> Shake:
    """From the toned picture, `factor` times smaller. A clip's `previous` frame keeps the decision steady."""
    motion = estimate_motion(chain.blur, precision, picture)
    odds = chain.judge(cell_features(chain.blur, luma(motion.half), motion.logits))
    # A cell that shows nothing has even odds, so a small sharp subject outweighs a wide soft background.
    overall = odds.clamp(-MOST_ODDS, MOST_ODDS).mean((1, 2, 3), keepdim=True)
    shaken = linear_step(overall.flatten(), *SHAKEN_ODDS)
    nearby = functional.avg_pool2d(odds, 3, 1, 1, count_include_pad=False)
    certainty = 0.6 + 0.4 * linear_step(nearby + overall, *CERTAIN_ODDS)
    soft = linear_step(sharpest_edge_width(luma(picture)), *SOFT_EDGES)
    # False motion can be very sure of itself, but seldom over a wide area.
    agreed = functional.avg_pool2d(odds.clamp(max=1.5 * MOST_ODDS), 5, 1, 2)
    moving = functional.max_pool2d(linear_step(agreed, *MOVING_ODDS), 9, 1, 4) * linear_step(odds, -1, 1)
    if previous is not None and previous.moving.shape == moving.shape:
        last = previous.shaken, previous.soft, previous.moving
        shaken, soft, moving = (
            now.maximum(before - RELEASE) for now, before in zip((shaken, soft, moving), last, strict=True)
        )
    lengths = _weighted_median(chain.blur.likeliest(motion.logits).norm(dim=1), odds.clamp(0.01, MOST_ODDS))
    return Shake(factor, motion, factor * lengths, shaken, soft, moving, certainty)


def _weighted_median(values: Tensor, weights: Tensor) -> Tensor:
    ordered, order = values.flatten(1).sort()
    ranks = weights.flatten(1).gather(1, order).cumsum(1)
    return torch.where(2 * ranks >= ranks[:, -1:], ordered, ordered[:, -1:]).amin(1)
