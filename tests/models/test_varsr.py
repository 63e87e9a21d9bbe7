"""VARSR's mathematics, on a tiny model."""

import math

import pytest
import torch
from varsr_kit import tiny_varsr

from varlide.models.varsr.backbone import match_colour, windows
from varlide.models.varsr.config import Sampling
from varlide.models.varsr.refiner import RESIDUAL_SCALE, STEPS, Refiner, schedule
from varlide.ops.tiling import Box


@pytest.fixture
def model():
    return tiny_varsr()


def noise(*shape):
    return torch.rand(*shape, generator=torch.Generator().manual_seed(1))


@pytest.mark.parametrize("guidance", [0.0, 6.0])
def test_guidance_rises_from_nothing_to_full_strength_over_the_scales(model, guidance):
    model.sampling = Sampling(guidance)
    model.classes.mul_(20)
    prediction, _ = model.predict(noise(1, 3, 64, 64), torch.Generator())
    tokens = []
    for (good, poor), strength in zip(prediction.logits, (0, guidance / 2, guidance), strict=True):
        tokens.append((good + strength * (good - poor)).argmax(-1)[None])
    assert torch.equal(tokens[-1][0], prediction.logits[-1][0].argmax(-1)) == (guidance == 0)
    torch.testing.assert_close(prediction.sums[-1], model.quantiser.sums(tokens)[-1].expand(2, -1, -1))


@pytest.mark.parametrize("top_k", [1, 8])
def test_the_seed_alone_decides_the_result(model, top_k):
    pictures, before = noise(2, 3, 64, 64), torch.get_rng_state()
    model.sampling = Sampling(top_k=top_k)
    alone = model(pictures[1:]).sharp
    torch.testing.assert_close(model(pictures).sharp[1:], alone)
    assert torch.equal(torch.get_rng_state(), before)
    model.sampling = Sampling(top_k=top_k, seed=1)
    assert (model(pictures[1:]).sharp - alone).abs().mean() > 0.01


def test_tokens_are_drawn_from_the_likeliest_codes(model):
    model.sampling = Sampling(guidance=0, top_k=3)
    prediction, codes = model.predict(noise(1, 3, 64, 64), torch.Generator().manual_seed(0))
    logits = prediction.logits[-1][0]
    chosen = logits.gather(-1, model.quantiser.distances(codes[0]).argmin(-1, keepdim=True))
    assert set((logits > chosen).sum(-1).tolist()) == {0, 1, 2}


def test_the_schedule_is_ten_even_steps_of_the_cosine():
    times, signals = zip(*schedule(), strict=True)
    assert times == tuple(range(0, 1000, 111))
    curve = [math.cos(((time + 1) / 1000 + 0.008) / 1.008 * math.pi / 2) ** 2 for time in (-1, *times)]
    assert signals[:-1] == pytest.approx([value / curve[0] for value in curve[1:-1]])
    assert 0 < signals[-1] < 1e-8


@pytest.mark.parametrize("variance", [-1.0, 1.0])
def test_sampling_follows_the_forward_process_when_the_noise_is_known(variance):
    """With the smaller variance, each step is the exact posterior, so it keeps the true marginals."""
    clean, signal_at, spreads = torch.tensor([0.5, -0.8]).double(), dict(schedule()), []

    class Oracle(Refiner):
        def predict(self, noisy, time, embedded):
            signal = signal_at[time]
            found = (noisy - math.sqrt(signal) * clean) / math.sqrt(1 - signal)
            spreads.append(found.square().mean().sqrt().item())
            return found.expand(2, -1, -1), torch.full_like(found, variance).expand(2, -1, -1)

    draws = torch.randn(STEPS, 1, 20000, 2, generator=torch.Generator().manual_seed(0)).double()
    residual = Oracle(2, 4, 4, 1)(torch.zeros(2, 20000, 4), 6.0, draws)
    torch.testing.assert_close(residual, (RESIDUAL_SCALE * clean).expand_as(residual))
    if variance < 0:
        assert spreads == pytest.approx([1] * STEPS, abs=0.02)
    else:
        assert min(spreads[2:]) > 1.02


def test_windows_overlap_and_end_flush():
    corners = [box.enlarged(16)[:2] for box in windows(Box(0, 0, 70, 40), 32)]
    assert corners == [(x, y) for y in (0, 128) for x in (0, 384, 608)]
    assert windows(Box(0, 0, 56, 32), 32) == [Box(0, 0, 32, 32), Box(24, 0, 56, 32)]


def test_windows_that_agree_blend_into_the_same_latent(model):
    picture = noise(1, 4, 96, 144)
    model._window_latent = lambda window, _chance: window[..., ::16, ::16]
    torch.testing.assert_close(model.latent(picture), picture[..., ::16, ::16])


def test_the_colour_fix_takes_each_channels_mean_and_spread():
    wanted = noise(2, 3, 20, 30) * torch.tensor([0.2, 0.5, 1.0]).view(3, 1, 1)
    fixed = match_colour(wanted.flip(0, 1) * 0.7 + 0.2, wanted)
    torch.testing.assert_close(fixed.mean((2, 3)), wanted.mean((2, 3)))
    torch.testing.assert_close(fixed.std((2, 3)), wanted.std((2, 3)), rtol=0.01, atol=0)


@pytest.mark.parametrize("size", [(1, 1), (30, 100), (81, 65)])
def test_any_size_comes_back_with_its_colour(model, size):
    picture = 0.3 + 0.2 * noise(1, 3, *size)
    sharp = model(picture).sharp
    assert sharp.shape == picture.shape
    torch.testing.assert_close(sharp.mean((2, 3)), picture.mean((2, 3)), atol=1e-3, rtol=0)


def test_it_runs_in_mixed_precision(model):
    with torch.autocast("cpu", torch.bfloat16):
        sharp = model(noise(1, 3, 64, 64)).sharp
    assert sharp.dtype == torch.float32
    assert sharp.isfinite().all()


def test_the_autoencoder_has_a_stride_of_sixteen(model):
    latent = model.autoencoder.encode(noise(1, 3, 32, 48))
    assert latent.shape == (1, 4, 2, 3)
    assert model.autoencoder.decode(latent).shape == (1, 3, 32, 48)
