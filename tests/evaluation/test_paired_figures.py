import numpy as np
import pytest
import torch
from scipy import ndimage
from skimage import data

from varlide.evaluation import metrics
from varlide.evaluation.alignment import aligned, displacement
from varlide.evaluation.damage import damaged_percent, detail_band, detail_kept
from varlide.evaluation.likeness import likeness

PHOTO = data.astronaut()[:400, :300]
GRAVEL = np.dstack([data.gravel()[:256, :300]] * 3)


def as_bytes(pixels):
    return pixels.round().clip(0, 255).astype(np.uint8)


def blurred(pixels, sigma):
    return ndimage.gaussian_filter(pixels.astype(float), (sigma, sigma, 0))


@pytest.mark.parametrize("matched", [False, True])
def test_tiles_give_the_figures_of_the_whole(matched):
    spoiled = as_bytes(0.7 * blurred(PHOTO, 1))
    image, reference = (torch.tensor(pixels / 255).permute(2, 0, 1) for pixels in (spoiled, PHOTO))
    image = metrics.match_exposure(image, reference) if matched else image
    expected = metrics.psnr(image, reference).item(), metrics.ssim(image, reference).item()
    assert likeness(spoiled, PHOTO, matched) == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("shift", [(0, 0), (3, -7), (-14.5, 0.3), (0.25, 15)])
def test_a_shift_and_a_gain_cost_next_to_nothing(shift):
    scene = blurred(GRAVEL, 1)
    moved = as_bytes(0.8 * np.dstack([ndimage.shift(scene[..., 0], shift, mode="nearest")] * 3))
    assert displacement(moved, as_bytes(scene), 16) == pytest.approx(shift, abs=0.06)
    psnr, ssim = likeness(*aligned(moved, as_bytes(scene)), match_exposure=True)
    assert psnr > 48 and ssim > 0.998


def test_aligning_forgives_no_blur():
    soft = as_bytes(blurred(GRAVEL, 2))
    assert likeness(*aligned(soft, GRAVEL), True)[0] == pytest.approx(
        likeness(soft, GRAVEL, True)[0], abs=0.2
    )


def test_detail_is_an_amplitude():
    wanted = detail_band(GRAVEL)
    assert detail_kept(detail_band(as_bytes(GRAVEL / 2 + 40)), wanted) == pytest.approx(0.5, abs=0.002)
    assert detail_kept(detail_band(as_bytes(blurred(GRAVEL, 4))), wanted) < 0.4


def test_only_new_damage_to_textured_blocks_counts():
    reference = GRAVEL.copy()
    reference[100:, 100:] = 128
    wanted = detail_band(reference)

    def damaged(output, source=reference):
        return damaged_percent(detail_band(as_bytes(output)), detail_band(as_bytes(source)), wanted)

    doubled, stained = reference.astype(float), reference.copy()
    doubled[:128, :128] = (doubled + np.roll(doubled, 7, axis=1))[:128, :128] / 2
    stained[160:, 160:] = GRAVEL[160:, 160:]
    assert damaged(doubled) == pytest.approx(100 / 3)
    assert damaged(doubled, source=doubled) == damaged(stained) == 0
    assert damaged(2.0 * reference - blurred(reference, 1.5)) == damaged(reference / 3) == 0
