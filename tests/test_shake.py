"""With the shipped weights, what is sharp stays as it is and what is shaken is undone."""

import numpy as np
import pytest
from drawn import as_photo, convolved, disc, hook, shapes
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from skimage import data
from tiny import decibels

from varlide import Options, Restorer
from varlide.engine import blending, shake
from varlide.engine.analysis import BEYOND_REPAIR
from varlide.engine.hand_path import HandPath

OFF = Options("off")
PHOTO = data.astronaut()


@pytest.fixture(scope="module")
def restorer():
    return Restorer.load(device="cpu")


def restored(restorer, pixels):
    analysis = restorer.analyse(pixels, OFF)
    return restorer.render(pixels, analysis, OFF), analysis


def grid_text_and_bokeh():
    """3 MP, with the softness of a lens."""
    picture = Image.fromarray(convolved(shapes(2000, 1500), disc(14)).astype(np.uint8))
    draw = ImageDraw.Draw(picture)
    draw.rectangle((0, 0, 1100, 1500), (205, 200, 190))
    for at in range(0, 1100, 44):
        draw.line((at, 0, at, 750), (70, 70, 70), 4)
        draw.line((0, at * 0.68, 1100, at * 0.68), (70, 70, 70), 4)
    for top in range(780, 1480, 36):
        draw.text((20, top), "Illimitable minimum 1101 " * 4, (30, 30, 30), ImageFont.load_default(23))
    return convolved(np.array(picture), disc(1))


def test_a_large_sharp_grid_text_and_bokeh_are_denoised_and_no_more(restorer):
    scene = grid_text_and_bokeh()
    photo = as_photo(scene, 4)
    result, analysis = restored(restorer, photo)
    assert (analysis.shake.description, analysis.scores.blur) == ("no shake", 0)
    assert analysis.deblurred is None
    for part in (np.s_[:750, :1100], np.s_[750:, :1100], np.s_[:, 1100:]):
        assert decibels(result[part], scene[part]) > decibels(photo[part], scene[part]) + 3


def test_a_hooked_shake_is_named_and_undone(restorer):
    photo = as_photo(convolved(PHOTO, hook(21)))
    result, analysis = restored(restorer, photo)
    assert 15 < analysis.shake.length < 28
    assert analysis.shake.description == f"shake of about {round(analysis.shake.length)} px"
    assert decibels(result, PHOTO) > decibels(photo, PHOTO) + 5
    assert not analysis.notes


def test_a_failed_fit_costs_nothing(restorer, monkeypatch):
    photo = as_photo(convolved(PHOTO, np.eye(15) / 15))
    fit_path = blending.fit_path

    def mirrored(*arguments):
        path = fit_path(*arguments)
        return HandPath(path.psfs.flip(3), path.factor)

    monkeypatch.setattr(blending, "fit_path", mirrored)
    misled = restorer(photo, exposure="off")
    monkeypatch.setattr(
        "varlide.engine.deblurring.blend", lambda _chain, _precision, candidates, _: candidates.sharp
    )
    assert decibels(misled, PHOTO) > decibels(restorer(photo, exposure="off"), PHOTO) - 0.3


def test_a_large_photo_is_deblurred_at_a_smaller_size_and_any_region_alike(restorer, monkeypatch):
    monkeypatch.setattr(shake, "JUDGED_PIXELS", 300**2)
    monkeypatch.setattr("varlide.engine.grid.TILE", 512)
    scene = np.array(Image.fromarray(PHOTO).resize((1021, 1019), Image.Resampling.LANCZOS))
    photo = as_photo(convolved(scene, hook(35)), 2)
    result, analysis = restored(restorer, photo)
    assert analysis.deblurred.factor == 2
    assert decibels(result, scene) > decibels(photo, scene) + 4
    assert np.array_equal(
        restorer.render(photo, analysis, OFF, (450, 470, 130, 90)), result[470:560, 450:580]
    )


def test_a_moving_subject_is_deblurred_before_a_background_that_stays(restorer):
    scene, subject = np.tile(data.coffee()[:384], (2, 2, 1)), np.s_[192:576, 384:832]
    scene[subject] = PHOTO[:384, :448]
    photo = scene.copy()
    photo[subject] = as_photo(convolved(scene, np.eye(13) / 13))[subject]
    result, analysis = restored(restorer, photo)
    assert analysis.shake.description == "no shake, but a moving subject"
    assert decibels(result[subject], scene[subject]) > decibels(photo[subject], scene[subject]) + 1.5
    assert np.array_equal(result[:, :192], restorer(photo, exposure="off", deblur=0)[:, :192])


def test_missed_focus_is_sharpened(restorer):
    photo = as_photo(convolved(PHOTO, disc(4)))
    result, analysis = restored(restorer, photo)
    assert analysis.shake.soft.item() == 1
    assert decibels(result, PHOTO) > decibels(photo, PHOTO) + 1.5


def test_a_shake_that_is_still_there_afterwards_is_only_denoised_and_noted(restorer, monkeypatch):
    photo = as_photo(convolved(convolved(PHOTO, np.eye(31) / 31), disc(3)))
    assert not restored(restorer, photo)[1].notes
    monkeypatch.setattr(
        "varlide.engine.deblurring.blend", lambda _chain, _precision, candidates, _: candidates.toned
    )
    result, analysis = restored(restorer, photo)
    assert analysis.notes == [BEYOND_REPAIR]
    assert np.array_equal(result, restorer(photo, exposure="off", deblur=0))


def test_in_a_clip_the_decision_rises_at_once_and_falls_slowly(restorer):
    sharp = PHOTO[:256, :384]
    analysis, decisions = None, []
    for frame in (sharp, as_photo(convolved(sharp, np.eye(9) / 9)), *[sharp] * 4):
        analysis = restorer.analyse(frame, OFF, analysis, 0.9)
        decisions.append(analysis.shake.shaken.item())
    assert decisions == [0, 1, 0.75, 0.5, 0.25, 0]


def test_half_the_denoising_leaves_a_colourless_grain(restorer):
    photo = as_photo(np.full((128, 128, 3), 120.0), 8)
    before, after = (picture - 120.0 for picture in (photo, restorer(photo, exposure="off", denoise=0.5)))
    assert after.std(2).mean() < before.std(2).mean() / 5
    grain = [(picture @ (0.299, 0.587, 0.114)).std() for picture in (before, after)]
    assert grain[1] == pytest.approx(grain[0] / 2, rel=0.25)


@pytest.mark.parametrize(("spread", "size"), [(30, 1.1), (10, 0)])
def test_strong_grey_grain_is_halved_and_not_wiped_out(restorer, spread, size):
    grain = np.random.default_rng(0).normal(0, spread, (256, 256, 1))
    grain = ndimage.gaussian_filter(grain, (size, size, 0))
    photo = as_photo(np.add(grain, (150, 120, 100)), 0)
    result = restorer(photo, exposure="off")
    assert 0.45 < result[..., 1].std() / photo[..., 1].std() < 0.75
    assert np.corrcoef(result[..., 1].ravel(), photo[..., 1].ravel())[0, 1] > 0.9


def test_a_picture_with_no_noise_keeps_its_pixels_whatever_the_denoiser_says():
    restorer, tiles = Restorer.load(device="cpu"), PHOTO[::32, ::32].repeat(16, 0).repeat(16, 1)
    restorer.chain.denoiser.unet.head.bias.fill_(1)
    assert np.abs(restorer(tiles, exposure="off", deblur=0).astype(int) - tiles).max() <= 3


def test_blotches_go_from_lifted_shadows_and_their_colour_stays(restorer, monkeypatch):
    blotches = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 14, (384, 384, 3)), (4, 4, 0))
    photo = as_photo(np.add(blotches, (10, 7, 5)), 0.7)

    def colour():
        result = restorer(photo, exposure=0.3).astype(float)
        return result[..., 0] - result[..., 2]

    cleaned = colour()
    monkeypatch.setattr("varlide.engine.denoising.COLOUR_GAINS", (98, 99))
    left = colour()
    assert cleaned.std() < left.std() * 2 / 3
    assert cleaned.mean() == pytest.approx(left.mean(), rel=0.1)
