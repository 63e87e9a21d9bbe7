"""The tone stage: what a whole picture's white balance, curves, shadows and highlights become."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from varlide.engine.source import Source
from varlide.engine.view import View
from varlide.models.chain import Chain
from varlide.models.vicm import overview_of
from varlide.ops.bilateral import surroundings
from varlide.ops.colour import peak
from varlide.ops.curves import linear_step
from varlide.ops.local_tone import Grading, LocalTone, black_point, local_tone
from varlide.ops.subject import detail_weights, subject_of, weighted_mean
from varlide.ops.tiling import halve
from varlide.ops.tone import Tone, apply_tone
from varlide.ops.tracing import known_true
from varlide.ops.white_balance import balance_matrix, balanced, illuminant
from varlide.options import Options

MOST_AUTO_SHADOWS = 0.75
MOST_TRIM = math.log(64)
SOLVER_STEPS = 4


def scores_of(assessor: Callable[[Tensor], Tensor], view: Tensor) -> Tensor:
    """N×2: the visibility of the subject, and the blur of the whole."""
    return torch.stack([assessor(subject_of(overview_of(view)))[:, 0], assessor(view)[:, 1]], dim=1)


def choose_tone(
    chain: Chain,
    view: View,
    visibility: Tensor,
    options: Options,
    previous: LocalTone | None = None,
    inertia: float = 0.0,
) -> LocalTone:
    """The grading keeps the share `inertia` of the `previous` frame's. Its grid fits this frame alone."""
    overview, sample, balance = overview_of(view.pixels), view.pixels[..., 2::4, 2::4], None
    if options.white_balance:
        balance = balance_matrix(illuminant(halve(overview)), options.white_balance)
        if previous is not None and previous.balance is not None:
            balance = balance.lerp(previous.balance, inertia)
        overview, sample = balanced(overview, balance), balanced(sample, balance)

    curves = chain.vicm(overview, visibility).tone
    # The map of a stretched view does not line up with the picture.
    rows = torch.where(view.stretched, curves.rows.mean((2, 3), keepdim=True), curves.rows)
    grading = _automatic(curves._replace(rows=rows), overview, visibility[:, None, None, None])
    if options.exposure == "off":
        grading = grading._replace(curves=grading.curves.faded(0.0), shadows=0 * grading.shadows)
    if options.shadows != "auto":
        grading = grading._replace(shadows=torch.full_like(grading.shadows, options.shadows))

    fit = partial(local_tone, around=surroundings(peak(halve(overview)), view.stretched), sample=sample)
    if not isinstance(options.exposure, str):
        grading = _aimed(grading, lambda trial: fit(trial).mean, _mean(sample), options.exposure)
    if previous is not None:
        grading = grading.lerp(previous.grading, inertia)
    return fit(grading)._replace(balance=balance, ev=options.ev)


def _mean(pictures: Tensor) -> Tensor:
    return pictures.mean((1, 2, 3), keepdim=True)


def _automatic(curves: Tone, overview: Tensor, visibility: Tensor) -> Grading:
    """VICM goes by the whole frame, so a black sky has it lift too far and a bright one too little."""
    thumbnail, subject = halve(overview), detail_weights(overview)
    before, after = peak(thumbnail), peak(apply_tone(thumbnail, curves))

    # In a dark subject even the brightest parts need the whole lift; in a visible one they do not.
    lit = linear_step(visibility, 0.22, 0.42)
    burning = linear_step(after, 0.85, 0.95) * linear_step(before, 0.85, 0.65)
    excess = lit * linear_step(weighted_mean(burning, subject).maximum(_mean(burning)), 0.01, 0.15)
    strength = 1 - 0.4 * excess

    # Backlight: much of the subject stays dark, and much of the frame is bright. A night lacks the second.
    dark = weighted_mean(linear_step(before.lerp(after, strength), 0.28, 0.12), subject)
    backlit = linear_step(dark, 0.25, 0.45) * linear_step(_mean(linear_step(before, 0.45, 0.65)), 0.1, 0.22)
    shadows = MOST_AUTO_SHADOWS * backlit * linear_step(visibility, 0.8, 0.68)
    protection = 0.08 + 0.17 * lit + 0.3 * excess
    return Grading(curves.faded(strength), shadows, protection, black_point(before))


def _aimed(grading: Grading, mean_of: Callable[[Grading], Tensor], own: Tensor, wanted: float) -> Grading:
    """`grading` with its curves trimmed towards the `wanted` mean, as far as the highlights allow."""
    automatic, rise = mean_of(grading), wanted / (own + 1e-4) - 1
    # Protection gives way to the user, unless it is high because a lit subject would burn.
    relief = 0.75 * linear_step(wanted - automatic, 0, 0.25) * linear_step(grading.protection, 0.5, 0.3)
    grading = grading._replace(protection=grading.protection * (1 - relief))

    def trimmed(log_gain: Tensor) -> Grading:
        gain = log_gain.exp()
        # Coupling caps saturated colours at high gains, and darkens them with a step.
        coupling = grading.curves.coupling * rise.minimum(1.5 - gain / 2).clamp(0, 1)
        return grading._replace(curves=grading.curves.trimmed(gain)._replace(coupling=coupling))

    def lack(mean: Tensor) -> Tensor:
        return math.log(wanted / (1 - wanted)) - mean.logit(1e-4)

    # The secant method. A trim shifts every level's logit alike, so the slope is at most 1.
    log_gain, error, slope = torch.zeros_like(own), lack(automatic), torch.full_like(own, 0.8)
    for _ in range(SOLVER_STEPS):
        tried = (log_gain + error / slope).clamp(-MOST_TRIM, MOST_TRIM)
        left = lack(mean_of(trimmed(tried)))
        slope = (((error - left).abs() + 1e-4) / ((tried - log_gain).abs() + 1e-4)).clamp(0.05, 1.0)
        log_gain, error = tried, left
    return trimmed((log_gain + error / slope).clamp(-MOST_TRIM, MOST_TRIM))


def toned(source: Source, tone: LocalTone) -> Source:
    """The picture with its tones, which are applied to each piece as it is read."""
    if known_true(tone.changes_nothing()):
        return Source(source.whole, lambda box: source.read(box).clone())
    return Source(source.whole, lambda box: apply_tone(source.read(box), tone, box, source.whole))
