"""The deconvolved candidate of a shaken picture, and the choice among the candidates."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from varlide.engine.denoising import CONTEXT
from varlide.engine.grid import by_grid
from varlide.engine.hand_path import fit_path
from varlide.models.blender import mixed, weights_of, with_less_denoised
from varlide.models.chain import Chain
from varlide.models.precision import Precision
from varlide.ops.colour import luma
from varlide.ops.nonblind import Deconvolved, deconvolve, near_lamps
from varlide.ops.tiling import Box, enlarged, halve, pad_to_multiple, reduced

MAJORITY, STEEPNESS, MOST_FAVOUR = 0.61, 35.0, 1.0
"""How the share of the vote becomes a bias on the deconvolved picture's logit."""
AGAINST_GHOSTS = 0.5
"""Taken off the denoised picture's score. Hedging with it leaves a ghost of the blur."""


class Candidates(NamedTuple):
    toned: Tensor
    denoised: Tensor
    sharp: Tensor
    """The backbone's result."""

    def each(self) -> Iterator[Candidates]:
        return map(Candidates, *(batch.split(1) for batch in self), strict=True)


def deconvolved(
    one: Candidates, length: float, blur_score: float, guess: Tensor | None = None
) -> Deconvolved:
    """Fit one picture's path and undo it. The fit starts from `guess`, or else from the backbone's result."""
    trust = 1 - 0.9 * near_lamps(one.denoised, length / 2)
    path = fit_path(
        luma(one.denoised), luma(one.sharp if guess is None else guess), trust, length, blur_score
    )
    toned, denoised, sharp = (reduced(picture, path.factor) for picture in one)
    result, whole = deconvolve(toned, denoised, sharp, path.psfs), Box.of(one.toned)
    picture, unexplained = (whole.cut(enlarged(part, path.factor)) for part in result[:2])
    evidence = functional.interpolate(result.evidence, scale_factor=path.factor)
    return Deconvolved(picture, unexplained, whole.shrunk(4).cut(evidence))


def stacked(parts: Iterable[Deconvolved]) -> Deconvolved:
    return Deconvolved(*map(torch.cat, zip(*parts, strict=True)))


def blend(chain: Chain, precision: Precision, candidates: Candidates, by_path: Deconvolved) -> Tensor:
    def choose(half_size: Box) -> Tensor:
        box = half_size.enlarged(2)
        *own, picture, unexplained = (
            pad_to_multiple(box.cut(part), 4) for part in (*candidates, *by_path[:2])
        )
        with precision.fast():
            return chain.blender(*own, Deconvolved(picture, unexplained, box.shrunk(4).cut(by_path.evidence)))

    choice = by_grid(Box.of(candidates.toned).shrunk(2), CONTEXT // 2, choose)
    # A path is mostly right or wrong for the whole picture, so the places where it matters vote on it.
    stake = halve(luma(by_path.picture - candidates.sharp).abs_())
    support = (weights_of(choice)[:, 2:] * stake).sum((2, 3), keepdim=True) / (
        stake.sum((2, 3), keepdim=True) + 1e-6
    )
    bias = (STEEPNESS * (support - MAJORITY)).clamp(-10.0, MOST_FAVOUR)
    choice = with_less_denoised(choice, AGAINST_GHOSTS)
    return mixed(choice, candidates.denoised, candidates.sharp, by_path.picture, bias)
