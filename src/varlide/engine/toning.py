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
from varlide.ops.subject import backlight, detail_weights, subject_of, weighted_mean
from varlide.ops.tiling import halve
from varlide.ops.tone import Tone, apply_tone
from varlide.ops.tracing import known_true
from varlide.ops.white_balance import balance_matrix, balanced, illuminant
from varlide.options import Options

MOST_AUTO_SHADOWS = 0.75
MOST_TRIM = math.log(64)
MOST_EXPOSED_TRIM = math.log(5)
MOST_PEAK_LEAD = 1.1
"""How far, in logits, the mean of the brightest channel may rise above the mean that was asked for."""
SOLVER_STEPS = 4


def scores_of(assessor: Callable[[Tensor, Tensor], Tensor], view: Tensor) -> Tensor:
    """N×2: the visibility of the subject, and the blur of the whole."""
    return assessor(view, subject_of(view, detail_weights(overview_of(view))))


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

    thumbnail, subject = halve(overview), detail_weights(overview)
    curves = chain.vicm(overview, visibility).tone
    # The map of a stretched view does not line up with the picture.
    rows = torch.where(view.stretched, curves.rows.mean((2, 3), keepdim=True), curves.rows)
    grading = _automatic(curves._replace(rows=rows), thumbnail, subject, visibility[:, None, None, None])
    if options.exposure == "off":
        grading = grading._replace(curves=grading.curves.faded(0.0), shadows=0 * grading.shadows)
    if options.shadows != "auto":
        grading = grading._replace(shadows=torch.full_like(grading.shadows, options.shadows))

    around = surroundings(peak(thumbnail), 1 - subject, view.stretched)
    fit = partial(local_tone, around=around, sample=sample.contiguous())
    if not isinstance(options.exposure, str):
        grading = _aimed(grading, fit, options.exposure)
    if previous is not None:
        grading = grading.lerp(previous.grading, inertia)
    return fit(grading)._replace(balance=balance, ev=options.ev)


def _mean(pictures: Tensor) -> Tensor:
    return pictures.mean((1, 2, 3), keepdim=True)


def _automatic(curves: Tone, thumbnail: Tensor, subject: Tensor, visibility: Tensor) -> Grading:
    """VICM goes by the whole frame, so a black sky has it lift too far and a bright one too little."""
    before, after = peak(thumbnail), peak(apply_tone(thumbnail, curves))

    # In a dark subject even the brightest parts need the whole lift; in a visible one they do not.
    lit = linear_step(visibility, 0.22, 0.42)
    burning = linear_step(after, 0.85, 0.95) * linear_step(before, 0.85, 0.65)
    excess = lit * linear_step(weighted_mean(burning, subject).maximum(_mean(burning)), 0.01, 0.15)
    # Strong colours have a low mean, however well they are exposed. Unlike a dim photo, they reach high.
    highlights = linear_step(_mean(linear_step(before, 0.55, 0.7)), 0.01, 0.05)
    good = highlights * linear_step(visibility, 0.48, 0.6) * linear_step(_mean(before), 0.25, 0.33)
    strength = (1 - 0.4 * excess) * (1 - good)

    backlit = backlight(before, before.lerp(after, strength), subject)
    # A photo that is only slightly in need is left exactly as it is.
    shadows = MOST_AUTO_SHADOWS * linear_step(backlit * linear_step(visibility, 0.78, 0.64), 0.2, 0.85)
    protection = 0.08 + 0.17 * lit + 0.3 * excess
    return Grading(curves.faded(strength), shadows, protection, black_point(before))


def _aimed(grading: Grading, fit: Callable[[Grading], LocalTone], wanted: float) -> Grading:
    """`grading` with its curves trimmed towards the `wanted` mean, as far as the highlights allow."""
    automatic, goal = fit(grading), math.log(wanted / (1 - wanted))
    own, result = automatic.sample, automatic.toned_sample()
    # Protection gives way to the user, unless it is high because a lit subject would burn.
    relief = linear_step(wanted - _mean(result), 0, 0.25) * linear_step(grading.protection, 0.5, 0.3)
    curves, protection = grading.curves, grading.protection * (1 - 0.75 * relief)
    # A large trim would press what is already well exposed flat against its ceiling.
    exposed = linear_step(_mean(linear_step(peak(own), 0.3, 0.5)), 0.005, 0.03)
    most = MOST_TRIM + exposed * (min(MOST_EXPOSED_TRIM + max(goal, 0), MOST_TRIM) - MOST_TRIM)
    rise = (wanted / (_mean(own) + 1e-4) - 1).clamp(0, 1)

    def trimmed(log_gain: Tensor) -> Grading:
        # Uncoupled, a large gain turns orange to yellow. Coupled, darkening gives colours a step.
        coupling = (curves.coupling + (1 - curves.coupling) * linear_step(log_gain, 0, 1.5)) * rise
        aimed = curves.trimmed(log_gain.exp())._replace(coupling=coupling)
        return grading._replace(curves=aimed, protection=protection)

    def lack(result: Tensor) -> Tensor:
        # Under a coloured light the mean is low even when one channel has no room left.
        return goal - _mean(result).logit(1e-4).maximum(_mean(peak(result)).logit(1e-4) - MOST_PEAK_LEAD)

    # The secant method. A trim shifts every level's logit alike, so the slope is at most 1.
    log_gain, error, slope = torch.zeros_like(most), lack(result), torch.full_like(most, 0.8)
    for _ in range(SOLVER_STEPS):
        tried = (log_gain + error / slope).clamp(min=-MOST_TRIM).minimum(most)
        left = lack(fit(trimmed(tried)).toned_sample())
        slope = (((error - left).abs() + 1e-4) / ((tried - log_gain).abs() + 1e-4)).clamp(0.05, 1.0)
        log_gain, error = tried, left
    return trimmed((log_gain + error / slope).clamp(min=-MOST_TRIM).minimum(most))


def toned(source: Source, tone: LocalTone) -> Source:
    """The picture with its tones, which are applied to each piece as it is read."""
    if known_true(tone.changes_nothing()):
        return Source(source.whole, lambda box: source.read(box).clone())
    return Source(source.whole, lambda box: apply_tone(source.read(box), tone, box, source.whole))
