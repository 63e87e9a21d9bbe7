"""What users expect of the shipped weights, on photos that they were not trained on."""

import numpy as np
import pytest
from scipy import ndimage
from skimage import data
from tiny import decibels

from varlide import Restorer, restore
from varlide.models.precision import Precision

PHOTO = data.astronaut()[:384, 64:448]


def rounded(values):
    return values.round().clip(0, 255).astype(np.uint8)


def darkened(photo, stops):
    return rounded(photo * 2 ** (-stops / 2.2))


def noisy(photo, spread):
    return rounded(photo + np.random.default_rng(0).normal(0, spread, photo.shape))


def shaken(photo, length):
    return rounded(ndimage.uniform_filter1d((photo / 255) ** 2.2, length, axis=1).clip(0) ** (1 / 2.2) * 255)


def test_a_good_photo_stays_as_it_is():
    assert np.array_equal(restore(PHOTO, denoise=0, deblur=0), PHOTO)
    assert decibels(restore(PHOTO), PHOTO) > 35


def test_a_scene_comes_out_alike_however_dark_it_was():
    dim, dark = (restore(darkened(PHOTO, stops), denoise=0, deblur=0) for stops in (2, 5))
    assert 0.3 < dark.mean() / 255 < 0.5
    assert decibels(dim, dark) > 24


@pytest.mark.parametrize(("stops", "hidden"), [(0, 0), (5, 0), (5, 255)])
def test_transparent_pixels_have_no_say_in_the_exposure(stops, hidden):
    subject, cut_out = darkened(PHOTO, stops), np.full((600, 900, 4), (hidden, hidden, hidden, 0), np.uint8)
    cut_out[100:484, 300:684] = np.dstack([subject, np.full((384, 384), 255)])
    alone, within = (restore(picture, denoise=0, deblur=0) for picture in (subject, cut_out))
    assert within[100:484, 300:684, :3].mean() == pytest.approx(alone.mean(), abs=8)


@pytest.mark.parametrize(("stops", "black"), [(0, 0), (0, 16), (5, 0)])
@pytest.mark.parametrize("bars", [(0, 400), (120, 0), (60, 90)])
def test_black_bars_have_no_say_in_the_exposure(stops, black, bars):
    subject, (above, beside) = darkened(PHOTO, stops), bars
    framed = np.pad(subject, ((above, above), (beside, beside), (0, 0)), constant_values=black)
    alone, within = (restore(picture, denoise=0, deblur=0) for picture in (subject, framed))
    assert within[above : above + 384, beside : beside + 384].mean() == pytest.approx(alone.mean(), abs=8)


def test_a_sharp_subject_keeps_its_soft_background():
    portrait = rounded(ndimage.gaussian_filter(data.coffee()[:384, :384] / 1.0, (4, 4, 0)))
    portrait[96:288, 96:288] = PHOTO[:192, 64:256]
    assert decibels(restore(portrait), portrait) > 36


def test_pure_noise_gets_no_pattern():
    result = restore(np.random.default_rng(0).integers(256, size=(128, 128, 3), dtype=np.uint8)).mean(2)
    period = result.reshape(16, 8, 16, 8).mean((0, 2))
    assert period.std() < 1.5 * result.std() / 16 + 0.5


def test_noise_alone_is_removed_and_deblurring_alone_keeps_it():
    spoiled = noisy(PHOTO, 12)
    assert decibels(restore(spoiled, deblur=0), PHOTO) > decibels(spoiled, PHOTO) + 4
    assert decibels(restore(spoiled, denoise=0), spoiled) > 36


def test_blur_alone_is_removed_and_denoising_alone_keeps_it():
    spoiled = shaken(PHOTO, 15)
    assert decibels(restore(spoiled), PHOTO) > decibels(spoiled, PHOTO) + 2
    assert decibels(restore(spoiled, deblur=0), spoiled) > 38


def test_the_decoder_reads_the_tokens():
    """Other tokens give another picture. How much worse it is, benchmarks/ablation.py measures."""
    restorer, spoiled = Restorer.load(device="cpu"), noisy(shaken(PHOTO, 11)[:128, :256], 6)
    restorer.precision = Precision()
    transformer, own = restorer.chain.backbone.transformer, restorer(spoiled)
    predict = transformer.forward

    def with_tokens_moved(windows):
        def forced(*inputs):
            tokens = [logits.argmax(-1).roll(windows, 0) for logits in predict(*inputs).logits]
            return transformer.forced(*inputs[:3], tokens)

        transformer.forward = forced
        return restorer(spoiled)

    assert decibels(with_tokens_moved(0), own) > 70
    assert decibels(with_tokens_moved(1), own) < 55


def test_a_shake_too_long_for_the_finest_level_is_removed():
    large = PHOTO.repeat(3, 0).repeat(3, 1)[:768, :1024]
    spoiled = noisy(shaken(large, 61), 2)
    assert decibels(restore(spoiled), large) > decibels(spoiled, large) + 1.5


@pytest.mark.parametrize("fast", [Precision("cpu", "bfloat16"), Precision.without_bfloat16()])
def test_each_number_format_agrees_with_float32(fast, monkeypatch):
    # The fitted path is float32 in all of them, and turns the least difference into another PSF.
    monkeypatch.setattr("varlide.engine.deblurring.SMALLEST_FIT", 1000)
    restorer, spoiled, results = Restorer.load(device="cpu"), noisy(shaken(PHOTO, 11)[:128, :192] / 4, 1), []
    for precision in (Precision(), fast):
        restorer.precision = precision
        results.append(restorer(spoiled))
    assert decibels(*results) > 45
    assert np.array_equal(*results) == (fast.numbers == "float32")


@pytest.mark.parametrize("stops", [4, 7])
def test_a_lit_window_does_not_keep_a_room_dark(stops):
    room = darkened(data.coffee(), stops)
    with_window = room.copy()
    with_window[30:70, 40:90] = 255
    alone, lit = (restore(picture, denoise=0, deblur=0)[100:].mean() for picture in (room, with_window))
    assert lit == pytest.approx(alone, rel=0.2)


def test_sharp_tiles_are_not_taken_for_motion():
    tiles = rounded(np.random.default_rng(0).uniform(0, 230, (8, 8, 3))).repeat(32, 0).repeat(32, 1)
    assert decibels(restore(tiles, exposure="off"), tiles) > 40


@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 255, 255), (33, 25, 23), (200, 30, 30)])
def test_a_flat_colour_stays_flat(colour):
    result = restore(np.full((150, 200, 3), colour, np.uint8))
    assert result.std((0, 1)).max() < 1.5
    if len(set(colour)) == 1:
        assert np.abs(result.mean((0, 1)) - colour).max() < 2


def test_a_dark_noisy_grey_stays_grey_and_gets_cleaner():
    ramp = np.linspace(4, 40, 256)[None, :, None] * np.ones((128, 1, 3))
    result, lifted = restore(noisy(ramp, 2)), restore(noisy(ramp, 2), denoise=0, deblur=0)
    assert np.ptp(result.mean((0, 1))) < 3
    assert result.std(0).mean() < lifted.std(0).mean() / 3


def test_a_star_field_keeps_its_stars_and_its_dark_sky():
    sky = np.zeros((256, 256))
    sky[16::32, 16::32] = np.linspace(300, 1400, 64).reshape(8, 8)
    result = restore(noisy(ndimage.gaussian_filter(sky, 1)[..., None] + [4, 4, 6], 1.5)).mean(2)
    assert ndimage.label(result > np.median(result) + 25)[1] == 64
    assert np.median(result) < 25  # a dark room would be lifted to about 90
