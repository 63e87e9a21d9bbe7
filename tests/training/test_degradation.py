import io

import numpy as np
import pytest
import torch
from PIL import Image
from tiny import CPU, photos, planes

from varlide.evaluation.metrics import psnr
from varlide.models.tokenizer import token_target
from varlide.ops.tiling import double, halve
from varlide.training.chance import BatchRng, seeded
from varlide.training.corpus import Corpus
from varlide.training.degrade import SCENE_MARGIN, degrade, shake_in_daylight
from varlide.training.degrade.camera import Response
from varlide.training.degrade.codecs import through_h264, through_jpeg
from varlide.training.degrade.motion import shake
from varlide.training.degrade.paths import draw_paths
from varlide.training.degrade.scene import with_signs
from varlide.training.degrade.sensor import jpeg


def draw(seed, count=4):
    with seeded(seed, CPU):
        return degrade(Corpus(photos(), CPU).crops(count, 32 + 2 * SCENE_MARGIN))


def test_a_seed_repeats_a_batch_and_leaves_other_draws_alone():
    state = torch.get_rng_state()
    assert torch.equal(draw(1).observed, draw(1).observed)
    assert not torch.equal(draw(1).observed, draw(2).observed)
    assert torch.equal(torch.get_rng_state(), state)


def test_each_fault_is_sometimes_there_and_sometimes_not():
    batch = draw(0, 200)
    assert all(part.isfinite().all() for part in batch)
    assert 0 <= batch.observed.min() <= batch.observed.max() <= 1
    noisy, blurred = psnr(batch.observed, batch.blurred) < 55, psnr(batch.blurred, batch.sharp) < 70
    dark = psnr(batch.sharp, batch.bright) < 70
    rounded = ((batch.observed * 255).round() - batch.observed * 255).abs().amax((1, 2, 3)) < 1e-3
    for fault in (noisy, blurred, dark, rounded):
        assert 0.4 < fault.float().mean() < 0.97
    assert (~noisy & ~blurred & ~dark).any()


def test_signs_light_up_parts_of_every_fourth_scene():
    with seeded(0, CPU):
        lit = with_signs(torch.zeros(16, 3, 256, 256), torch.ones(16, 3, 256, 256)).amax(1) > 0
    shares = lit.float().mean((1, 2))
    assert shares.nonzero().flatten().tolist() == [1, 5, 9, 13]
    assert shares.max() < 0.8


def test_a_description_tells_noise_from_blur():
    sharp = planes(photos()[0])
    soft, grain = double(halve(sharp)), torch.randn(sharp.shape, generator=torch.manual_seed(0))

    def finest_noise_and_loss(observed, blurred):
        return token_target(observed, blurred, sharp)[0, [7, 11]].mean((1, 2))

    clean = finest_noise_and_loss(sharp, sharp)
    faint, strong = (finest_noise_and_loss(sharp + spread * grain, sharp) for spread in (0.02, 0.08))
    assert strong[0] - faint[0] == pytest.approx(np.log(16) / 4, abs=0.01)
    assert strong[1] == clean[1]
    assert (finest_noise_and_loss(soft, soft) > clean + 0.5).tolist() == [False, True]


def test_a_camera_curve_undoes_itself():
    with seeded(0, CPU):
        response, pixels = Response.draw(BatchRng(32, CPU)), torch.rand(32, 3, 4, 4)
    torch.testing.assert_close(response.encode(response.decode(pixels)), pixels, atol=1e-4, rtol=0)


def test_a_point_is_smeared_about_its_own_place_along_the_stated_motion():
    scene = torch.zeros(1, 3, 129 + 2 * SCENE_MARGIN, 129 + 2 * SCENE_MARGIN)
    scene[..., 64 + SCENE_MARGIN, 64 + SCENE_MARGIN] = 1
    places = torch.stack(torch.meshgrid(*[torch.arange(-64.0, 65)] * 2, indexing="xy")).flatten(1)
    offsets, ratios = [], []
    for seed in range(20):
        with seeded(seed, CPU):
            _, blurred, motion, _ = shake(scene, share=1)
        weights, stated = blurred[0, 0].flatten(), motion[0, :, 64, 64]
        offsets.append((places @ weights).norm())
        ratios.append((12 * (stated @ places).square() @ weights).sqrt() / stated.square().sum())
    assert np.median(offsets) < 0.3
    assert np.median(ratios) == pytest.approx(1, abs=0.05)


def test_a_points_smear_is_the_stated_psf():
    scene = torch.zeros(8, 3, 96 + 2 * SCENE_MARGIN, 96 + 2 * SCENE_MARGIN)
    scene[..., 48 + SCENE_MARGIN, 48 + SCENE_MARGIN] = 1
    with seeded(0, CPU):
        _, blurred, _, psf = shake(scene, share=1, hand_share=1)
    assert (blurred[:, :1, 17:80, 17:80] - psf).abs().sum((1, 2, 3)).median() < 0.2


def test_hands_curve_and_dwell_where_pans_do_not():
    def bend_and_dwell(hand_share):
        with seeded(0, CPU):
            path = draw_paths(BatchRng(200, CPU), hand_share)
        spreads = torch.linalg.svdvals(path.points * path.weights.sqrt()[..., None])
        torch.testing.assert_close(
            (path.points * path.weights[..., None]).sum(1), torch.zeros(200, 2), atol=1e-3, rtol=0
        )
        return (spreads[:, 1] / spreads[:, 0]).median(), (
            path.weights.amax(1) * path.weights.shape[1]
        ).median()

    hands, pans = bend_and_dwell(1), bend_and_dwell(0)
    assert hands[0] > 0.15 > 0.05 > pans[0] and hands[1] > 3 > pans[1]


def test_a_daylight_shake_keeps_the_brightness_and_loses_detail():
    with seeded(0, CPU):
        batch = shake_in_daylight(Corpus(photos(), CPU).crops(8, 96 + 2 * SCENE_MARGIN))
    torch.testing.assert_close(batch.blurred.mean(), batch.sharp.mean(), atol=0.01, rtol=0)
    assert batch.blurred.diff().abs().mean() < 0.7 * batch.sharp.diff().abs().mean()


@pytest.mark.parametrize("through", [through_jpeg, through_h264])
def test_a_harsher_encoder_harms_a_dark_picture_more(through):
    dark = photos()[0] // 8
    mild, harsh = (psnr(planes(through(dark, harshness)), planes(dark)) for harshness in (0, 1))
    assert mild - 2 > harsh > 30


@pytest.mark.parametrize("quality", [40, 85])
def test_jpeg_harms_a_photo_about_as_much_as_a_real_encoder(quality):
    photo, file = photos()[0], io.BytesIO()
    Image.fromarray(photo).save(file, "JPEG", quality=quality)
    ours = psnr(jpeg(planes(photo), torch.full((1, 1, 1, 1), float(quality))), planes(photo))
    assert ours.item() == pytest.approx(psnr(planes(Image.open(file)), planes(photo)).item(), abs=1.5)


def test_crops_come_from_one_photo_each_in_proportion_to_its_area():
    small, large = np.full((10, 10, 3), 51, np.uint8), np.full((30, 30, 3), 255, np.uint8)
    with seeded(0, CPU):
        crops = Corpus([small, large], CPU).crops(500, 16)
    assert torch.equal(crops.amin((1, 2, 3)), crops.amax((1, 2, 3)))
    assert (crops[:, 0, 0, 0] == 1).float().mean() == pytest.approx(0.9, abs=0.04)
