"""The diffusion refiner: for each token alone, it draws what quantising lost."""

import math
from itertools import accumulate, pairwise
from operator import mul

import torch
from torch import Tensor, nn

from varlide.models.attention import modulate
from varlide.models.varsr.autoencoder import named

TRAINED_STEPS = 1000
STEPS = 10
RESIDUAL_SCALE = 0.6
TIME_FEATURES = 256


def schedule() -> list[tuple[int, float]]:
    """The sampled times, rising, with ᾱ: the share of signal that the cosine schedule leaves at each."""
    curve = [
        math.cos((time / TRAINED_STEPS + 0.008) / 1.008 * math.pi / 2) ** 2
        for time in range(TRAINED_STEPS + 1)
    ]
    signal = list(accumulate((max(after / before, 0.001) for before, after in pairwise(curve)), mul))
    times = (round(step * (TRAINED_STEPS - 1) / (STEPS - 1)) for step in range(STEPS))
    return [(time, signal[time]) for time in times]


def guided(both: Tensor, strength: float) -> Tensor:
    """From a batch of two, made for the good class and the poor one: the first, pushed from the second."""
    good, poor = both.chunk(2)
    return (1 + strength) * good - strength * poor


def _mlp(inputs: int, width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, width))


def _modulation(width: int, count: int) -> nn.Sequential:
    return nn.Sequential(nn.SiLU(), nn.Linear(width, count * width))


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.in_ln, self.mlp = nn.LayerNorm(width, eps=1e-6), _mlp(width, width)
        self.adaLN_modulation = _modulation(width, 3)

    def forward(self, hidden: Tensor, condition: Tensor) -> Tensor:
        shift, scale, gate = self.adaLN_modulation(condition).chunk(3, dim=-1)
        return hidden + gate * self.mlp(self.in_ln(hidden) * (1 + scale) + shift)


class Refiner(nn.Module):
    def __init__(self, channels: int, condition_width: int, width: int, depth: int) -> None:
        super().__init__()
        self.time_embed = named(mlp=_mlp(TIME_FEATURES, width))
        self.cond_embed, self.input_proj = nn.Linear(condition_width, width), nn.Linear(channels, width)
        self.res_blocks = nn.ModuleList(_Block(width) for _ in range(depth))
        self.final_layer = nn.ModuleDict(
            {"adaLN_modulation": _modulation(width, 2), "linear": nn.Linear(width, 2 * channels)}
        )

    def predict(self, noisy: Tensor, time: int, embedded: Tensor) -> tuple[Tensor, ...]:
        """The noise in `noisy`, and where the step's variance lies between its bounds, from -1 to 1."""
        half = TIME_FEATURES // 2
        angles = time * torch.exp(-math.log(10000) * torch.arange(half, device=noisy.device) / half)
        condition = embedded + self.time_embed(torch.cat([angles.cos(), angles.sin()]))
        hidden = self.input_proj(noisy)
        for block in self.res_blocks:
            hidden = block(hidden, condition)
        shift, scale = self.final_layer["adaLN_modulation"](condition).chunk(2, dim=-1)
        return self.final_layer["linear"](modulate(hidden, scale, shift)).chunk(2, dim=-1)

    def forward(self, conditions: Tensor, guidance: float, draws: Tensor) -> Tensor:
        """Ancestral sampling with learnt variance (Nichol and Dhariwal 2021).

        `conditions` is 2×tokens×width, for the good and the poor class. `draws` is STEPS×1×tokens×C of
        standard normal noise. The result is 1×tokens×C.
        """
        embedded, sample = self.cond_embed(conditions), draws[0]

        def estimate(time: int, signal: float) -> tuple[Tensor, Tensor]:
            noise, variance = self.predict(sample, time, embedded)
            clean = math.sqrt(1 / signal) * sample - math.sqrt(1 / signal - 1) * guided(noise, guidance)
            return clean.clamp(-1, 1), (variance[:1] + 1) / 2

        steps = schedule()[::-1]
        for ((time, signal), (_, next_signal)), draw in zip(pairwise(steps), draws[1:], strict=True):
            clean, share = estimate(time, signal)
            beta, still_noisy = 1 - signal / next_signal, (1 - next_signal) / (1 - signal)
            mean = beta * math.sqrt(next_signal) / (1 - signal) * clean
            mean = mean + still_noisy * math.sqrt(1 - beta) * sample
            log_variance = share * math.log(beta) + (1 - share) * math.log(beta * still_noisy)
            sample = mean + (log_variance / 2).exp() * draw
        return RESIDUAL_SCALE * estimate(*steps[-1])[0]
