"""Eq. 8-12 on dark pictures alone: the curves, then λ, then the phase.

The paper trains all at once. In stages, only λ needs a gradient through the backbone, which is most
of the cost, and the curves' luck in training does not drown the small effects of the later parts.
"""

import copy
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from paper_claims_data import Pair
from paper_claims_parts import DenoisingBackbone, PaperVicm
from torch import Tensor, nn

from varlide.models.vgpm import Vgpm
from varlide.ops.curves import solve_trim, trim
from varlide.ops.tiling import halve
from varlide.ops.tone import apply_tone
from varlide.training.adapt import losses
from varlide.training.adapt.adaptation import PAPER_EPOCHS, PAPER_HALVINGS
from varlide.training.adapt.reference_free import Recipe

BATCH = 4
BASE_EXPOSURE = 0.45
RATE = 1e-3
FAST_RATE = 3e-2
"""For Θ_v, Θ_b and λ. They have so few weights that a short run would leave them where they start."""
MIX_STEPS = 1 / 5
"""Of the other stages' steps."""


class Toned(NamedTuple):
    pictures: Tensor
    target_means: Tensor
    """The mean that each crop has when its whole picture meets Eq. 8."""


@torch.no_grad()
def in_batches(function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    return torch.cat(list(map(function, *(tensor.split(2 * BATCH) for tensor in inputs), strict=True)))


def paper_loss(result: Tensor, target_means: Tensor, structural: bool = True) -> Tensor:
    """Eq. 12 with the weights of `varlide adapt`, or Eq. 8 alone."""
    loss = losses.exposure_loss(result.mean((1, 2, 3)), target_means)
    if not structural:
        return loss
    structure = losses.phase_structure(result)
    return (
        loss
        + Recipe.entropy * losses.entropy_loss(structure)
        + Recipe.contrast * losses.contrast_loss(structure)
        + Recipe.variation * losses.variation_loss(result)
    )


class Trainer:
    """Takes pairs of one size, and keeps no reference. Under one seed, all runs see the same batches."""

    def __init__(self, pairs: Sequence[Pair], backbone: DenoisingBackbone, steps: int) -> None:
        self.backbone, self.steps, self.boxes = backbone, steps, (pairs[0].box, pairs[0].whole)
        self.overviews = torch.cat([pair.overview for pair in pairs])
        self.visibility, self.blur = torch.cat([pair.scores for pair in pairs]).unbind(1)
        self.dark = torch.cat([pair.dark for pair in pairs])
        # Denoised once at a fit brightness and darkened again, a crop stands in for the backbone.
        gain = solve_trim(self.overviews, BASE_EXPOSURE)
        self.denoised = trim(in_batches(backbone, trim(self.dark, gain)).clamp(0, 1), 1 / gain)

    def _fit(self, module: nn.Module, loss: Callable[[Tensor], Tensor], steps: int) -> None:
        groups: dict[float, list[Tensor]] = {RATE: [], FAST_RATE: []}
        for name, weight in module.named_parameters():
            if weight.requires_grad:
                groups[FAST_RATE if "theta" in name or "mix_logit" in name else RATE].append(weight)
        # Ψ_p starts at F ≈ 1e-4, where its gradients are below the usual epsilon.
        optimiser = torch.optim.AdamW(
            [{"params": group, "lr": rate} for rate, group in groups.items()], eps=1e-14, fused=True
        )
        halvings = [steps * epoch // PAPER_EPOCHS for epoch in PAPER_HALVINGS]
        schedule = torch.optim.lr_scheduler.MultiStepLR(optimiser, halvings, 0.5)
        for chosen in torch.randint(len(self.dark), (steps, BATCH)):
            optimiser.zero_grad()
            loss(chosen).backward()
            optimiser.step()
            schedule.step()

    def _tone(self, vicm: PaperVicm, crops: Tensor, chosen: Tensor | slice) -> Toned:
        curves = vicm(self.overviews[chosen], self.visibility[chosen])
        toned = apply_tone(crops[chosen], curves.tone, *self.boxes)
        whole_means = apply_tone(halve(self.overviews[chosen]), curves.tone).mean((1, 2, 3))
        return Toned(toned, BASE_EXPOSURE + curves.exposure_offset + toned.mean((1, 2, 3)) - whole_means)

    @torch.no_grad()
    def toned(self, vicm: PaperVicm) -> Toned:
        return self._tone(vicm, self.dark, slice(None))

    def curves(self, vicm: PaperVicm, structural: bool) -> PaperVicm:
        self._fit(
            vicm, lambda chosen: paper_loss(*self._tone(vicm, self.denoised, chosen), structural), self.steps
        )
        return vicm

    def mix(self, toned: Toned) -> DenoisingBackbone:
        backbone = copy.deepcopy(self.backbone)

        def loss(chosen: Tensor) -> Tensor:
            return paper_loss(backbone(toned.pictures[chosen]), toned.target_means[chosen])

        self._fit(backbone, loss, max(1, round(MIX_STEPS * self.steps)))
        return backbone

    def phase(self, vgpm: Vgpm, denoised: Toned) -> Vgpm:
        def loss(chosen: Tensor) -> Tensor:
            result, _turn = vgpm(denoised.pictures[chosen], self.blur[chosen])
            return paper_loss(result, denoised.target_means[chosen])

        self._fit(vgpm, loss, self.steps)
        return vgpm
