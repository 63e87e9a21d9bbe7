"""Pre-training from clean photos: the stages in their order, with their usual settings."""

from collections.abc import Sequence

import numpy as np
import torch

from varlide.training.corpus import Corpus
from varlide.training.stages.base import Photos

HELD_OUT_EVERY = 40


def split(photos: Sequence[np.ndarray], device: torch.device) -> Photos:
    """Hold out one photo in HELD_OUT_EVERY. A single photo has to serve both ends."""
    training = [photo for index, photo in enumerate(photos) if index % HELD_OUT_EVERY]
    return Photos(Corpus(training or photos, device), Corpus(photos[::HELD_OUT_EVERY], device))
