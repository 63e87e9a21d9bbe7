"""Dark pictures for `paper_claims.py`, with all that is worked out once for each."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageOps
from scenes import spoil
from torch import Tensor
from torch.nn import functional

from varlide.errors import VarlideError
from varlide.evaluation.datasets import find_dataset
from varlide.evaluation.levels import channels_first, unit_planes
from varlide.media.picture import rgb_bytes
from varlide.media.pictures import read_picture
from varlide.models.assessor import VIEW, Student
from varlide.ops.tiling import Box

OVERVIEW = 64


class Pair(NamedTuple):
    """The whole picture decides the curves. Its middle, `box`, is restored."""

    overview: Tensor
    scores: Tensor
    box: Box
    whole: Box
    dark: Tensor
    reference: Tensor


def _read(path: Path) -> np.ndarray:
    return rgb_bytes(read_picture(path).pixels)


@torch.no_grad()
def _pair(dark: np.ndarray, reference: np.ndarray, student: Student, side: int) -> Pair:
    picture = unit_planes(channels_first(dark))
    whole, view = Box.of(picture), functional.interpolate(picture, VIEW, mode="bilinear", antialias=True)
    box = Box.at((whole.width - side) // 2, (whole.height - side) // 2, side, side)
    middles = (unit_planes(box.cut(channels_first(pixels))) for pixels in (dark, reference))
    return Pair(functional.avg_pool2d(view, VIEW // OVERVIEW), student(view), box, whole, *middles)


def synthetic(paths: Sequence[Path], student: Student, size: int, side: int, seed: int) -> list[Pair]:
    """Photos cut to squares of `size`, 2 to 8 stops darker, shaken by up to 20 px and noisy."""
    chance, pairs = np.random.default_rng(seed), []
    for path in paths:
        photo = np.array(ImageOps.fit(Image.fromarray(_read(path)), (size, size)))
        stops, shake, noise, degrees = chance.uniform([2, 0, 0.5, 0], [8, 20, 2, 180])
        pairs.append(_pair(spoil(photo, stops, shake, noise, degrees), photo, student, side))
    return pairs


def real(folder: Path, student: Student, side: int) -> list[Pair]:
    pairs = []
    for case in find_dataset(folder).cases:
        if not case.reference:
            raise VarlideError(f"{folder}: has no references")
        dark, reference = _read(case.input), _read(case.reference)
        if dark.shape != reference.shape or min(dark.shape[:2]) < side:
            raise VarlideError(f"{case.input}: must be as large as its reference, and {side} px at least")
        pairs.append(_pair(dark, reference, student, side))
    return pairs
