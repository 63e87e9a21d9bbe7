"""The before/after picture of --compare."""

import numpy as np

from varlide.media.picture import Picture, rgb_bytes, to_depth


def side_by_side(before: Picture, after: Picture) -> Picture:
    """Both at full size: before on the left, or on top for a panorama. It carries no metadata."""
    height, width = before.pixels.shape[:2]
    halves = [to_depth(picture.pixels, np.uint8) for picture in (before, after)]
    if halves[0].shape != halves[1].shape:  # the output's format dropped alpha, or has no grey
        halves = [rgb_bytes(half) for half in halves]
    return Picture(
        np.concatenate(halves, axis=0 if width > 2 * height else 1), before.icc, origins=before.origins
    )
