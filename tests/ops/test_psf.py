"""PSFs, their estimation and deconvolution, by their identities and on drawn scenes."""

import numpy as np
import pytest
import torch
from drawn import convolved, disc, hook, shapes
from tiny import CPU, planes

from varlide.engine.hand_path import fit_path, steps_for
from varlide.engine.shake import SOFT_EDGES
from varlide.evaluation.metrics import psnr
from varlide.ops import regions
from varlide.ops.colour import luma
from varlide.ops.focus import sharpest_edge_width
from varlide.ops.noise import noise_deviation, noise_map, noise_profile
from varlide.ops.nonblind import deconvolve
from varlide.ops.psf import (
    RADIUS,
    gradient_power,
    gradients,
    gradients_adjoint,
    identity_psf,
    made_periodic,
    psf_length,
    rescaled,
    transfer,
)
from varlide.ops.regions import Regions


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def as_psf(kernel):
    return torch.from_numpy(np.pad(kernel, RADIUS - len(kernel) // 2)).float()[None, None]


def test_the_gradient_has_its_adjoint_and_its_power():
    grey, field = torch.randn(2, 1, 12, 20), torch.randn(2, 2, 12, 20)
    assert (gradients(grey) * field).sum().isclose((grey * gradients_adjoint(field)).sum(), atol=1e-3)
    filtered = torch.fft.irfft2(torch.fft.rfft2(grey) * gradient_power(12, 20, CPU))
    torch.testing.assert_close(gradients_adjoint(gradients(grey)), filtered, atol=1e-4, rtol=0)


def test_a_transfer_function_convolves_and_moves_nothing():
    psf, point = as_psf(hook(21)), torch.zeros(1, 1, 128, 160)
    point[..., 64, 80] = 1
    for moved in (psf, psf.roll((3, -2), (2, 3))):
        response = torch.fft.irfft2(torch.fft.rfft2(point) * transfer(moved, 128, 160))
        torch.testing.assert_close(response[..., 33:96, 49:112], psf, atol=1e-3, rtol=0)


def test_a_psfs_length_is_a_lines_and_scales_with_it():
    line = torch.zeros(1, 1, 63, 63)
    line[..., RADIUS, 21:42] = 1 / 21
    assert psf_length(line).item() == pytest.approx(21, abs=0.1)
    assert psf_length(rescaled(line, 2)).item() == pytest.approx(42, abs=0.5)
    assert psf_length(identity_psf(1, CPU)).item() == 0


def test_a_periodic_picture_keeps_its_pixels_and_has_no_step():
    ramp = torch.linspace(0, 1, 100).expand(1, 1, 90, 100)
    periodic = made_periodic(ramp, 32)
    assert torch.equal(periodic[..., :90, :100], ramp)
    assert gradients(periodic).abs().max() < 0.06


def test_regions_join_into_the_picture_that_they_were_cut_from():
    picture = torch.rand(1, 2, 500, 1001)
    parts = Regions.of(picture)
    assert len(parts.boxes) == 6
    torch.testing.assert_close(parts.joined(parts.faded(box).cut(picture) for box in parts.boxes), picture)


def test_a_known_psf_is_undone_and_a_clipped_lamp_does_not_ring():
    scene = shapes(256, 256) / 255
    scene[120:126, 120:126] = 40
    sharp, blurred = (
        planes(255 * picture.clip(0, 1)).float() for picture in (scene, convolved(scene, hook(21)))
    )
    lamp = (..., slice(110, 136), slice(110, 136))
    guess = blurred.clone()
    guess[..., 90:156, 90:156] = sharp[..., 90:156, 90:156]
    result = deconvolve(blurred, blurred, guess, as_psf(hook(21))).picture
    assert psnr(result, sharp) > psnr(blurred, sharp) + 6
    assert psnr(result[lamp], sharp[lamp]) > psnr(blurred[lamp], sharp[lamp]) + 10


def fitted(sharp, blurred, length):
    """From a guess that has lost all detail finer than 9 px."""
    grey, guess = (luma(planes(picture).float()) for picture in (blurred, convolved(sharp, disc(4))))
    return fit_path(grey, guess, torch.ones_like(grey), length, 0.6)


def fitted_gain(sharp, blurred, length):
    path = fitted(sharp, blurred, length)
    sharp, blurred = planes(sharp).float(), planes(blurred).float()
    assert path.factor == 1
    result = deconvolve(blurred, blurred, blurred, path.psfs).picture
    return (psnr(result, sharp) - psnr(blurred, sharp)).item()


def test_a_hooked_path_is_found_from_a_rough_guess():
    scene = shapes(320, 320)
    assert fitted_gain(scene, convolved(scene, hook(21)), 18) > 6


def test_regions_undo_a_path_that_changes_across_the_picture(monkeypatch):
    scene, across = shapes(1340, 256), np.linspace(0, 1, 1340)[None, :, None]
    blurred = sum(
        convolved(scene, hook(length)) * (np.round(2 * across) == at)
        for at, length in enumerate((13, 17, 21))
    )
    by_region = fitted_gain(scene, blurred, 15)
    monkeypatch.setattr(regions, "SIDE", 2000)
    assert by_region > fitted_gain(scene, blurred, 15) + 0.5


def test_a_path_too_long_for_a_psf_is_fitted_at_half_the_size():
    scene = shapes(640, 640)
    assert fitted(scene, convolved(scene, hook(61)), 70).factor == 2


def test_the_blur_score_sets_the_steps():
    assert [steps_for(score) for score in (0.1, 0.5, 0.9)] == [2, 3, 4]


@pytest.mark.parametrize("deviation", [0.01, 0.04])
def test_noise_is_measured_in_the_flat_parts(deviation):
    picture = torch.full((1, 3, 256, 256), 0.4) + deviation * torch.randn(1, 1, 256, 256)
    picture[..., :128, :] += 0.1 * torch.randn(1, 1, 128, 256)
    finest = noise_map(noise_profile(picture), torch.full((1, 1, 1, 1), 0.4))[0, 0].div(2).exp()
    assert finest.item() == pytest.approx(deviation, rel=0.1)
    assert noise_deviation(luma(picture)).item() == pytest.approx(deviation, rel=0.1)


def test_focus_goes_by_the_sharpest_part():
    scene, soft = shapes(320, 320), convolved(shapes(320, 320), np.full((7, 7), 1 / 49))
    subject = np.concatenate([scene[:96], soft[96:]])
    widths = [
        sharpest_edge_width(luma(planes(picture).float())).item()
        for picture in (scene, subject, soft, 0 * soft)
    ]
    assert widths[0] < 2.2 and widths[1] < 2.5 and widths[2] > SOFT_EDGES[1] and widths[3] == 0
