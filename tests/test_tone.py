"""What the tone stage promises: with any weights, with the shipped ones, and of each control."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage
from skimage import data
from tiny import CPU, decibels, planes, tiny_chain

from varlide import Options, Restorer
from varlide.ops.colour import linear_to_srgb, srgb_to_linear
from varlide.ops.local_tone import LEAST_HEADROOM
from varlide.ops.tiling import Box
from varlide.ops.tone import apply_tone

PHOTO = data.astronaut()[:384:2, 64:448:2].astype(np.float32) / 255
DARK = PHOTO / 5
SKY, SKYLINE = 0.75, 120
STONE = np.dstack([data.gravel()[:192, :192].astype(np.float32) / 255] * 3)
TUNGSTEN, SODIUM = (1.0, 0.45, 0.12), (1.0, 0.25, 0.0)


@pytest.fixture(scope="module")
def shipped():
    return Restorer.load(device="cpu")


@pytest.fixture(scope="module", params=range(3))
def wild(request):
    """Random curves, at full strength."""
    chain = tiny_chain(request.param).requires_grad_(False)
    chain.vicm.shape.weight.normal_(0, 3)
    chain.vicm.estimator.maps.weight.normal_()
    chain.vicm.theta[-1].bias.fill_(5)
    return Restorer(chain, CPU)


def toned(restorer, picture, **controls):
    return restorer(picture, denoise=0, deblur=0, **controls)


def floodlit():
    night = PHOTO / 40
    night[64:128, 48:144] = 0.3 + 0.6 * STONE[:64, :96]
    return night


def backlit():
    scene = np.full((192, 256, 3), SKY, np.float32)
    scene[SKYLINE:] = np.tile(STONE / 5, (1, 2, 1))[SKYLINE:, :256]
    scene[40:, 96:160] = STONE[40:, :64] / 5
    return scene


def lit_by(light, picture):
    linear = srgb_to_linear(torch.from_numpy(picture)) * torch.tensor(light)
    return linear_to_srgb(linear).numpy()


def colourfulness(picture):
    return np.ptp(picture.mean((0, 1))) / picture.mean()


@pytest.mark.parametrize("controls", [{}, {"exposure": 0.9}, {"shadows": 1}, {"exposure": 0.6, "shadows": 1}])
@pytest.mark.parametrize("scene", [floodlit, backlit])
def test_no_weights_can_burn_a_pixel_or_move_black_or_white(wild, scene, controls):
    picture = scene()
    picture[:2, :2], picture[-2:, -2:] = 1, 0
    result = toned(wild, picture, **controls)
    assert (1 - result.max(2) >= LEAST_HEADROOM * (1 - picture.max(2)) - 2e-3).all()
    assert result[:2, :2].min() > 0.998 and result[-2:, -2:].max() < 1e-6


def test_no_weights_can_change_a_well_exposed_colour(wild):
    picture = np.concatenate([DARK, DARK, PHOTO])
    result, exposed = toned(wild, picture, exposure=0.5), picture.max(2) > 0.5
    before, after = (pixels[exposed] / pixels[exposed].max(1, keepdims=True) for pixels in (picture, result))
    assert np.abs(after - before).max() < 1e-4


@pytest.mark.parametrize("controls", [{}, {"shadows": 1}, {"exposure": 0.7, "ev": -2}])
def test_no_weights_can_reverse_the_greys_of_a_place(wild, controls):
    tone = wild.analyse(backlit(), Options(**controls)).tone
    results = [apply_tone(torch.full((1, 3, 12, 16), level), tone) for level in np.linspace(0, 1, 52)]
    assert torch.cat(results).amax(1).diff(dim=0).min() > -1e-4


@pytest.mark.parametrize("controls", [{}, {"exposure": "off", "shadows": 0.7, "ev": 1}, {"shadows": 0.7}])
def test_the_shortcuts_give_the_pixels_of_an_exported_graph(shipped, monkeypatch, controls):
    tone, picture = shipped.analyse(DARK, Options(**controls)).tone, planes(255 * DARK)
    quick = apply_tone(picture, tone)
    monkeypatch.setattr("varlide.ops.local_tone.known_true", lambda _flag: False)
    torch.testing.assert_close(quick, tone.apply(picture, Box.of(picture), Box.of(picture)))


def test_a_region_is_toned_like_the_whole(shipped):
    options = Options(denoise=0, deblur=0, ev=0.5, shadows=1, white_balance=1)
    tone, picture, box = shipped.analyse(DARK, options).tone, planes(255 * DARK), Box(31, 17, 150, 90)
    part = apply_tone(box.cut(picture), tone, box, Box.of(picture))
    torch.testing.assert_close(part, box.cut(apply_tone(picture, tone)))


def test_a_floodlit_subject_keeps_its_texture_while_the_night_rises(shipped):
    picture = floodlit()
    result = toned(shipped, picture)
    assert result[64:128, 48:144].std() > 0.6 * picture[64:128, 48:144].std()
    assert 2 * picture[:40].mean() < result[:40].mean() < 0.2


def test_a_backlit_subject_rises_with_its_contrast_and_without_a_halo(shipped):
    picture = backlit()
    result = toned(shipped, picture)
    before, after = picture[130:], result[130:]
    assert after.mean() > 1.8 * before.mean()
    assert after.std() / after.mean() > 0.7 * before.std() / before.mean()
    sky = result[picture == SKY]
    assert np.ptp(sky) < 2 / 255 and sky.mean() == pytest.approx(SKY, abs=0.04)


def test_visibility_describes_the_subject_and_not_the_mean(shipped):
    assert floodlit().mean() < backlit().mean() / 3
    assert shipped.assess(floodlit()).visibility > shipped.assess(backlit()).visibility + 0.1


def test_exposure_off_lifts_shadows_only_when_asked(shipped):
    picture = backlit()
    assert shipped.analyse(picture, Options("off")).tone.changes_nothing()
    assert toned(shipped, picture, exposure="off", shadows=0.5)[130:].mean() > 1.4 * picture[130:].mean()


def test_a_mean_out_of_reach_leaves_a_warm_light_its_hue_and_texture(shipped):
    picture = lit_by(SODIUM, STONE * 0.7)
    result = toned(shipped, picture, exposure=0.6)
    assert picture.mean() < result.mean() < 0.45
    red, green, _ = result.mean((0, 1))
    assert 0.45 < green / red < 0.6  # the light's is 0.49, and yellow's is 1
    assert result[..., 0].std() > 0.5 * picture[..., 0].std()


@pytest.mark.parametrize(
    ("control", "values"),
    [("ev", np.linspace(-3, 3, 13)), ("shadows", np.linspace(0, 1, 6)), ("exposure", np.arange(1, 7) / 10)],
)
def test_a_control_brightens_every_pixel_in_small_steps(shipped, control, values):
    picture = backlit() if control == "shadows" else DARK
    results = [toned(shipped, picture, **{control: value}).max(2) for value in values]
    for darker, brighter in pairwise(results):
        assert (brighter - darker).min() > -1e-3
        assert 0.005 < (brighter - darker).mean() < 0.13


@pytest.mark.parametrize("ev", [-3, -1, 1])
def test_ev_counts_stops_of_light(shipped, ev):
    before, after = (
        srgb_to_linear(torch.from_numpy(picture.max(2)))
        for picture in (DARK, toned(shipped, DARK, exposure="off", ev=ev))
    )
    assert (after.sum() / before.sum()).log2().item() == pytest.approx(ev, abs=0.05)


@pytest.mark.parametrize("light", [TUNGSTEN, SODIUM])
def test_white_balance_takes_out_a_light_step_by_step_and_spares_lamps(shipped, light):
    street = lit_by(light, STONE * 0.7)
    street[:8, :8] = 1
    results = [toned(shipped, street, exposure="off", white_balance=share) for share in (0, 0.3, 0.6, 1)]
    casts = [colourfulness(result) for result in results]
    assert casts == sorted(casts, reverse=True) and casts[0] > 0.5 and casts[-1] < 0.05
    assert results[-1][:8, :8].min() > 0.999


@pytest.mark.parametrize("picture", [STONE, 0 * STONE, 0 * STONE + 1])
def test_white_balance_leaves_grey_alone(shipped, picture):
    assert decibels(255 * toned(shipped, picture, exposure="off", white_balance=1), 255 * picture) > 60


def test_inertia_holds_the_last_frames_grading(shipped):
    options = Options(white_balance=1)
    last, frame = shipped.analyse(backlit(), options), lit_by(TUNGSTEN, DARK)
    held, free = (shipped.analyse(frame, options, last, inertia).tone for inertia in (0.9, 0))
    assert free.shadows == 0 and held.shadows.item() == pytest.approx(0.9 * last.tone.shadows.item())
    torch.testing.assert_close(held.balance, free.balance.lerp(last.tone.balance, 0.9))


def real_levels(shipped, path):
    """The brightest channel before and after, without its noise."""
    picture = np.asarray(Image.open(path).convert("RGB"), np.float32) / 255
    return (ndimage.gaussian_filter(pixels.max(2), 2) for pixels in (picture, shipped(picture)))


@pytest.mark.parametrize("name", ["dicm26.jpg", "dicm01.jpg"])
def test_a_real_monument_does_not_burn(shared, shipped, name):
    before, after = real_levels(shipped, shared / "data/check/floodlit/low" / name)
    dark = before <= np.quantile(before, 1 / 3)
    assert np.mean((before < 0.8) & (after > 0.97)) < 0.001
    assert after[dark].mean() > 2 * before[dark].mean()


def test_a_real_backlit_church_rises_under_its_own_sky(shared, shipped):
    before, after = real_levels(shipped, shared / "data/check/backlit/low/dicm04.jpg")
    dark, bright = before <= np.quantile(before, 1 / 3), before >= np.quantile(before, 0.8)
    assert after[dark].mean() > 1.5 * before[dark].mean()
    assert after[bright].mean() == pytest.approx(before[bright].mean(), abs=0.04)
