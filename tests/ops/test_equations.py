import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny import CPU, photos, planes

from varlide.evaluation.metrics import psnr
from varlide.models.precision import Precision
from varlide.models.streaks import TAPS, tap_grid
from varlide.models.vgpm import Vgpm
from varlide.models.vicm import Vicm, overview_of
from varlide.ops import deconvolution, fourier, int8, rope
from varlide.ops.colour import raised
from varlide.ops.curves import STEPS, iterate, solve_trim, trim
from varlide.ops.phase import phase_change, turn
from varlide.ops.statistics import STATISTICS, tone_statistics
from varlide.ops.tiling import Box, by_tiles, double, from_windows, tiles, to_windows
from varlide.ops.tone import Tone, apply_tone, ramp
from varlide.training.adapt import losses

quick = settings(max_examples=20, deadline=None, derandomize=True)
seeds = st.integers(0, 2**31)


def rand(seed, *shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed))


@quick
@given(seeds, st.integers(0, STEPS))
def test_a_whole_count_of_steps_is_equation_1_cut_by_equation_2(seed, count):
    values, maps = rand(seed, 1, 3, 4, 4), 2 * rand(seed + 1, 1, STEPS, 3, 4, 4) - 1
    expected = values
    for step in range(count):
        expected = expected + maps[:, step] * expected * (1 - expected)
    result = iterate(values, maps, torch.tensor([float(count)]))
    torch.testing.assert_close(result, expected)
    assert 0 <= result.min() <= result.max() <= 1


def test_zero_curves_are_the_identity_and_the_count_has_a_gradient():
    values, count = rand(0, 1, 3, 4, 4), torch.tensor([2.5], requires_grad=True)
    assert torch.equal(iterate(values, torch.zeros(1, STEPS, 3, 4, 4), count), values)
    iterate(values, torch.full((1, STEPS, 3, 4, 4), 0.5), count).sum().backward()
    assert count.grad > 0


@quick
@given(seeds, st.floats(0.05, 0.7))
def test_the_trim_reaches_the_mean_it_is_solved_for(seed, mean):
    picture = rand(seed, 2, 3, 16, 16) * 0.2
    assert trim(picture, solve_trim(picture, mean)).mean((1, 2, 3)).tolist() == pytest.approx(
        [mean] * 2, abs=2e-3
    )


@settings(quick, max_examples=5)
@given(seeds)
def test_any_vicm_keeps_black_white_grey_and_the_order_of_tones(seed):
    torch.manual_seed(seed)
    vicm = Vicm(16, 16).requires_grad_(False)
    vicm.shape.weight.normal_(0, 3)
    vicm.second.layers[-1].weight.normal_(0, 3)
    grey = rand(seed, 1, 1, 40, 40).expand(-1, 3, -1, -1) * 0.1
    tone = vicm(overview_of(grey), torch.tensor([0.3]), steps=torch.tensor([6.0])).tone
    curves = tone.lift + ramp(CPU)
    assert curves.diff().min() >= -1e-6
    assert tone.lift[..., [0, -1]].abs().max() < 1e-6
    assert apply_tone(grey, tone).std(1).max() < 1e-4


def test_no_steps_change_no_pixel_and_a_part_is_toned_like_the_whole():
    torch.manual_seed(0)
    vicm, picture = Vicm(16, 16).requires_grad_(False), planes(photos()[1])
    vicm.estimator.maps.weight.normal_()
    still, lifted = (vicm(overview_of(picture), torch.ones(1), torch.tensor([n])).tone for n in (0.0, 4.0))
    assert torch.equal(apply_tone(picture, still), picture)
    box = Box(31, 17, 200, 90)
    part = apply_tone(box.cut(picture), lifted, box, Box.of(picture))
    torch.testing.assert_close(part, box.cut(apply_tone(picture, lifted)))


def one_curve(gain, coupling):
    levels, one = ramp(CPU), torch.ones(1, 1, 1, 1)
    return Tone(
        (trim(levels, torch.tensor(gain)) - levels) * torch.ones(1, 3, 2, 1), 0 * one, one, coupling * one
    )


@quick
@given(seeds, st.floats(0.3, 12))
def test_coupling_runs_from_a_curve_per_channel_to_one_that_keeps_hues(seed, gain):
    picture = rand(seed, 1, 3, 8, 8)
    apart = apply_tone(picture, one_curve(gain, 0))
    torch.testing.assert_close(apart, trim(picture, torch.tensor(gain)), atol=1e-3, rtol=0)
    dark = (picture + 0.5) / (8 * max(gain, 1))
    gains = [apply_tone(dark, one_curve(gain, coupling)) / dark for coupling in (0, 1)]
    assert gains[1].std(1).max() <= 0.25 * gains[0].std(1).max() + 1e-4


@quick
@given(st.floats(0.3, 40), st.floats(0, 1), st.integers(0, 2), st.floats(0, 1))
def test_a_coloured_light_keeps_its_gradation_at_any_coupling(gain, coupling, channel, paleness):
    colour = torch.full((1, 3, 1, 1), paleness).index_fill(1, torch.tensor(channel), 1)
    lifted = apply_tone(colour * torch.linspace(0, 1, 33), one_curve(gain, coupling))[0, channel, 0]
    assert lifted.diff().min() >= -1e-4 and lifted[16] < 1
    assert lifted[[0, -1]].tolist() == pytest.approx([0, 1], abs=2e-3)


@quick
@given(seeds, st.integers(1, 12), st.integers(1, 6))
def test_the_transforms_by_matrices_equal_the_fft(seed, height, half):
    picture = rand(seed, 2, height, 2 * half)
    spectrum = torch.fft.rfft2(picture)
    real, imaginary = fourier.dft2(picture, half + 1)
    torch.testing.assert_close(torch.complex(real, imaginary), spectrum, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(fourier.inverse_dft2(real, imaginary), picture, atol=1e-4, rtol=1e-4)


@quick
@given(seeds)
def test_phase_steps_give_a_real_picture_with_the_same_amplitudes(seed):
    real, imaginary = fourier.rfft2(rand(seed, 1, 1, 12, 16))
    phase, maps = imaginary.atan2(real), rand(seed + 1, 1, STEPS, 1, 12, 9)
    assert not phase_change(phase, 0 * maps, torch.tensor([8.0])).any()
    assert not phase_change(phase, maps, torch.tensor([0.0])).any()
    turned = turn(real, imaginary, phase_change(phase, maps, torch.tensor([8.0])))
    assert not torch.allclose(turned[0], real, atol=0.1)
    # Only a conjugate-symmetric spectrum survives the way through a real picture.
    torch.testing.assert_close(fourier.rfft2(fourier.irfft2(*turned)), turned, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(torch.hypot(*turned), torch.hypot(real, imaginary))


def test_vgpm_starts_at_the_identity_and_keeps_the_mean():
    torch.manual_seed(0)
    picture, vgpm = planes(photos()[0]), Vgpm(8).requires_grad_(False)
    assert psnr(vgpm(picture, torch.ones(1))[0], picture) > 55
    vgpm.estimator.maps.bias += 6
    changed = vgpm(picture, torch.ones(1))[0]
    assert psnr(changed, picture) < 40
    assert changed.mean() == pytest.approx(picture.mean().item(), abs=1e-5)


def test_spatial_rope_depends_on_the_offset_alone_and_agrees_across_scales():
    query, key = rand(0, 2, 1, 1, 1, 16).expand(-1, -1, 64, -1, -1)
    fine = rope.spatial_rotation(8, 8, 16, 100.0, CPU)
    scores = rope.rotate(query, fine)[0, :, 0] @ rope.rotate(key, fine)[0, :, 0].T
    assert scores[0, 10] == pytest.approx(scores[27, 37].item(), abs=1e-5)
    assert scores[0, 10] != pytest.approx(scores[0, 17].item(), abs=1e-3)
    coarse = rope.spatial_rotation(4, 8, 16, 100.0, CPU)
    torch.testing.assert_close(coarse.unflatten(0, (4, 4)), fine.unflatten(0, (8, 8))[::2, ::2])


def test_frequency_rope_turns_by_the_fourier_phase():
    tokens = rand(0, 2, 16, 8) * 100
    phase = torch.fft.fft2(tokens.mean(-1).reshape(2, 4, 4)).angle().flatten(1)
    expected = torch.stack([phase.cos(), phase.sin()], dim=-1)[:, :, None]
    torch.testing.assert_close(rope.frequency_rotation(tokens), expected, atol=1e-3, rtol=0)
    assert rope.frequency_rotation(0 * tokens)[..., 0].min() > 0.999


def horizontal_blur(picture, length):
    reach = length // 2
    return sum(picture.roll(x, 3) / (1 + (abs(x) == reach)) for x in range(-reach, reach + 1)) / length


def test_the_true_motion_shows_in_the_cepstrum_and_its_wiener_filter_sharpens():
    sharp = planes(photos()[0])
    blurred = horizontal_blur(sharp, 10)
    cepstrum = deconvolution.blur_evidence(blurred.mean(1, keepdim=True))[0, :, :, 2].mean((0, 1))
    assert cepstrum[deconvolution.SKIRT, deconvolution.REACH + 3 :].argmin() + 3 == 10
    kernel = deconvolution.motion_responses()[deconvolution.REACH + 10].reshape(deconvolution.WINDOW, -1)
    change = deconvolution.wiener_change(kernel, kernel**2, torch.tensor(0.01)).expand(1, 8, 8, -1, -1)
    assert psnr(blurred + deconvolution.filter_cells(blurred, change), sharp) > psnr(blurred, sharp) + 3


@pytest.mark.parametrize("degrees", [0, 30, 90, 135])
def test_taps_lie_along_the_motion(degrees):
    angle = math.radians(degrees)
    axis = 20 * torch.tensor([math.cos(2 * angle), math.sin(2 * angle)]).reshape(1, 2, 1, 1)
    grid = tap_grid(axis, 8, 16, stride=4).reshape(2, len(TAPS), 8, 16, 2)
    across, down = (grid[0, -1, 3, 5] - grid[1, -1, 3, 5]) / 2 * torch.tensor([16, 8]) * 4 / 2
    assert abs(across * math.cos(angle) + down * math.sin(angle)) == pytest.approx(20, abs=1e-3)


@quick
@given(st.integers(1, 700), st.integers(1, 700))
def test_tiles_cover_each_pixel_once(width, height):
    whole, cover = Box(0, 0, width, height), torch.zeros(1, 1, height, width)
    for tile in tiles(whole, 192, 64):
        assert tile.left % 64 == tile.top % 64 == 0 and max(tile.width, tile.height) <= 192
        tile.cut(cover).add_(1)
    assert (cover == 1).all()
    picture = rand(0, 1, 1, 2 * height, 2 * width)
    assert torch.equal(by_tiles(whole, 100, lambda box: [box.enlarged(2).cut(picture)])[0], picture)


@pytest.mark.skipif(Precision.without_bfloat16().numbers != "int8", reason="needs AVX2")
@quick
@given(seeds, st.integers(1, 40), st.integers(1, 40))
def test_int8_is_exact_on_whole_numbers_even_the_largest(seed, rows, columns):
    features = (rand(seed, 1, 32, rows, columns) * 600 - 100).clamp(-54, 200).round()
    features[0, :2, 0, 0] = torch.tensor([-54, 200])
    weight, bias = (rand(1, 5, 32, 3, 3) * 300 - 100).clamp(-64, 64).round(), rand(2, 5)
    expected = torch.nn.functional.conv2d(features, weight, bias, padding=1)
    torch.testing.assert_close(int8.convolve(features, weight, bias), expected, atol=1, rtol=0)
    torch.testing.assert_close(int8.convolve(0 * features, weight, bias)[0, :, 0, 0], bias)


@pytest.mark.skipif(Precision.without_bfloat16().numbers != "int8", reason="needs AVX2")
@quick
@given(seeds, st.integers(1, 40))
def test_an_int8_linear_layer_is_exact_on_whole_numbers_at_each_rows_own_scale(seed, count):
    rows = (rand(seed, 2, count, 48) * 600 - 200).clamp(-127, 127).round()
    rows[..., 0] = -127
    scales = 10 ** (4 * rand(seed, 2, count, 1) - 2)
    weight, bias = (rand(1, 5, 48) * 300 - 100).clamp(-64, 64).round(), rand(2, 5)
    layer = int8.linear_map(weight, bias)
    torch.testing.assert_close((layer(rows * scales) - bias) / scales, rows @ weight.T, atol=0.1, rtol=1e-5)
    torch.testing.assert_close(layer(0 * rows)[0, 0], bias)


@quick
@given(seeds, st.floats(0.1, 4))
def test_raising_is_a_power_down_to_zero(seed, exponent):
    values = (rand(seed, 99) * 9 - 1).clamp(min=0)
    torch.testing.assert_close(raised(values, exponent), values**exponent)


@quick
@given(seeds)
def test_tone_statistics_ignore_mirroring_and_are_finite_on_flat_pictures(seed):
    picture = rand(seed, 2, 3, 32, 32) * rand(seed, 2, 3, 32, 1)
    torch.testing.assert_close(tone_statistics(picture.flip(3)), tone_statistics(picture), atol=1e-3, rtol=0)
    flat = tone_statistics(rand(seed, 4, 3, 1, 1).round().expand(-1, -1, 32, 32))
    assert flat.shape == (4, STATISTICS) and flat.isfinite().all()


@quick
@given(seeds, st.integers(1, 9), st.integers(1, 9))
def test_doubling_is_bicubic(seed, rows, columns):
    picture = rand(seed, 2, 3, rows, columns)
    expected = torch.nn.functional.interpolate(picture, scale_factor=2, mode="bicubic")
    torch.testing.assert_close(double(picture), expected)


def test_windows_come_back_as_they_were():
    features = rand(0, 2, 5, 8, 12)
    assert torch.equal(to_windows(features, 4)[1].T.reshape(5, 4, 4), features[0, :, :4, 4:8])
    assert torch.equal(from_windows(to_windows(features, 4), 8, 12), features)


def test_the_structure_losses_have_their_known_values():
    structure = losses.phase_structure(rand(0, 1, 3, 32, 48))
    assert structure.square().mean() == pytest.approx(1, abs=1e-3)
    bins = torch.linspace(0, losses.STRUCTURE_RANGE, losses.BINS).reshape(1, 1, 4, 8)
    assert losses.entropy_loss(bins) == pytest.approx(math.log(losses.BINS), abs=1e-4)
    assert losses.entropy_loss(0 * bins) == pytest.approx(0, abs=1e-4)
    patches = structure.reshape(4, 8, 4, 12).var((1, 3), correction=0)
    assert losses.contrast_loss(structure) == pytest.approx(-patches.mean().item(), abs=1e-5)
    assert losses.variation_loss(torch.arange(5.0).expand(1, 3, 4, 5)) == 1
