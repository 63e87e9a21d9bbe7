"""The paper's training on dark pictures alone: Ψ_I, Θ_v, Ψ_p, Θ_b and λ under Eq. 8-12."""

import copy
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from varlide.engine.analysis import Assessor
from varlide.engine.source import Source
from varlide.engine.view import view_of
from varlide.models.chain import Chain
from varlide.models.precision import Precision
from varlide.models.vicm import overview_of
from varlide.ops.colour import luma
from varlide.ops.tiling import Box, pad_to_multiple
from varlide.ops.tone import Tone, apply_tone
from varlide.training.adapt import losses
from varlide.training.objective import Objective, StepResult

TYPICAL_WARMTH = 0.033
"""How much stronger red's edges are than green's, and green's than blue's, in the training photos."""
CAST_TOLERANCE = 0.02
CACHED_CROPS = 24
MAX_CACHED_PIXELS = 80_000_000
"""A gigabyte. A larger set is read again for each crop."""


@dataclass(frozen=True)
class Recipe:
    side: int
    count: int
    overviews: int
    """Whole pictures per step for the terms on tone; the first `count` also give a crop."""
    base_exposure: float | None
    """E of Eq. 8. Without it, each picture's target is what the starting weights make of it."""
    camera_only: bool = False
    """Of VICM, train only the camera's own curves. The rest would overfit a few photos."""
    entropy: float = 0.002
    contrast: float = 0.002
    variation: float = 0.02
    # The remaining terms are not in the paper, where nothing ties the output to the input.
    fidelity: float = 1.0
    tone_anchor: float = 1.0
    colour: float = 0.5


LazySource = Callable[[], Source]
"""Reads a picture when it is needed: a data set need not fit in memory."""


class Crop(NamedTuple):
    pixels: Tensor
    box: Box
    whole: Box


class CachedPicture(NamedTuple):
    """What is kept of a picture, which may take seconds to decode."""

    overview: Tensor
    scores: Tensor
    crops: list[Crop]


class DarkBatch(NamedTuple):
    overviews: Tensor
    scores: Tensor
    crops: list[Crop]


class ReferenceFree(Objective):
    replayable = False

    def __init__(
        self,
        chain: Chain,
        assessor: Assessor,
        training: Sequence[LazySource],
        held_out: Sequence[LazySource],
        recipe: Recipe,
    ) -> None:
        super().__init__()
        self.chain, self.recipe, self.training_set, self.held_out = chain, recipe, training, held_out
        self.anchor = copy.deepcopy(chain.vicm)
        self.precision = Precision.best_for(chain.vicm.camera.device)
        curves = chain.vicm.camera if recipe.camera_only else chain.vicm
        self.train_only(curves, chain.vgpm, chain.backbone.transformer.mix_logit)

        fits = (len(training) + len(held_out)) * CACHED_CROPS * recipe.side**2 <= MAX_CACHED_PIXELS

        @cache
        def cached(picture: LazySource) -> CachedPicture:
            source, generator = picture(), random.Random(0)
            view = view_of(source).pixels
            crops = [self._crop(source, generator) for _ in range(CACHED_CROPS if fits else 0)]
            return CachedPicture(overview_of(view), assessor(view), crops)

        self.cached = cached

    def _crop(self, source: Source, generator: random.Random) -> Crop:
        side, whole = self.recipe.side, source.whole
        left, top = (generator.randint(0, max(0, length - side)) for length in whole[2:])
        box = Box.at(left, top, side, side) & whole
        return Crop(source.read(box), box, whole)

    def batch(self, validation: bool) -> DarkBatch:
        pictures = self.held_out if validation else self.training_set
        generator = random.Random(int(torch.randint(2**31, ())))
        chosen = generator.sample(pictures, min(len(pictures), self.recipe.overviews))
        overviews, scores, kept = zip(*map(self.cached, chosen), strict=True)
        crops = [
            generator.choice(crops) if crops else self._crop(picture(), generator)
            for picture, crops in zip(chosen[: self.recipe.count], kept, strict=False)
        ]
        return DarkBatch(torch.cat(overviews), torch.cat(scores), crops)

    def _restore(self, batch: DarkBatch, tone: Tone) -> tuple[Tensor, Tensor, Tensor]:
        """The crops after VICM, after the backbone and after VGPM."""
        toned = torch.cat(
            [
                pad_to_multiple(
                    apply_tone(pixels, Tone(*(part[[index]] for part in tone)), *boxes), self.recipe.side
                )
                for index, (pixels, *boxes) in enumerate(batch.crops)
            ]
        )
        sharp = self.chain.sharpen(toned, self.precision)
        return toned, sharp, self.chain.vgpm(sharp, batch.scores[: len(sharp), 1])[0]

    def forward(self, batch: DarkBatch) -> StepResult:
        recipe, visibility = self.recipe, batch.scores[:, 0]
        curves = self.chain.vicm(batch.overviews, visibility)
        lit = apply_tone(batch.overviews, curves.tone)
        before = apply_tone(batch.overviews, self.anchor(batch.overviews, visibility).tone)
        toned, sharp, result = self._restore(batch, curves.tone)

        # A crop cannot tell a picture's mean, but it tells what the later stages add to it.
        means = lit.mean((1, 2, 3)) + (result - toned).mean()
        starting_means = before.mean((1, 2, 3))
        target = (
            starting_means if recipe.base_exposure is None else recipe.base_exposure + curves.exposure_offset
        )
        structure = losses.phase_structure(result)
        terms = {
            "exposure": losses.exposure_loss(means, target),
            "entropy": losses.entropy_loss(structure),
            "contrast": losses.contrast_loss(structure),
            "variation": losses.variation_loss(result),
            "fidelity": functional.l1_loss(result, sharp),
            "tone_anchor": _shape_change(lit, before),
            "colour": _cast(lit),
        }
        loss = terms["exposure"] + 0.1 * curves.exposure_offset.square().mean()
        loss = loss + sum(getattr(recipe, name) * term for name, term in terms.items() if name != "exposure")
        return StepResult(loss, terms, (toned, result))


def _cast(pictures: Tensor) -> Tensor:
    """The colour that the pictures' edges share. It varies half as much by scene as their mean does."""
    edges = pictures.diff(dim=2).abs().mean((2, 3)) + pictures.diff(dim=3).abs().mean((2, 3))
    balance = (edges + 1e-3).log().mean(0) + TYPICAL_WARMTH * torch.arange(3, device=pictures.device)
    return functional.softshrink(balance - balance.mean(), CAST_TOLERANCE).abs().mean()


def _shape_change(lit: Tensor, before: Tensor) -> Tensor:
    """What has changed, beyond each picture's exposure and one colour balance for them all."""
    gain = (luma(lit).mean((2, 3), keepdim=True) + 0.01) / (luma(before).mean((2, 3), keepdim=True) + 0.01)
    expected = before * gain
    balance = (lit.mean((0, 2, 3), keepdim=True) + 0.01) / (expected.mean((0, 2, 3), keepdim=True) + 0.01)
    return functional.l1_loss(lit, expected * balance)
