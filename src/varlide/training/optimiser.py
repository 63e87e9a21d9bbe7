"""Muon for weight matrices and AdamW for the rest, in a form that a CUDA graph can replay.

torch.optim.Muon takes no convolutions, and orthogonalises one matrix at a time.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from varlide.models.precision import Precision

MOMENTUM = 0.95
MATRIX_DECAY = 0.08


def orthogonalise(matrices: Tensor) -> Tensor:
    """Bring every singular value of each matrix near 1 (Jordan et al.'s Newton-Schulz iteration)."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    halved = Precision.best_for(x.device).numbers == "bfloat16"
    x = (x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(torch.bfloat16 if halved else x.dtype)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return (x.mT if tall else x).to(matrices.dtype)


class Optimiser:
    """One rate serves both methods: Muon's updates are scaled to the usual size of Adam's."""

    def __init__(self, model: nn.Module, muon: bool) -> None:
        self.parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        by_shape = defaultdict(list)
        for layer in model.modules():
            if muon and isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d):
                weight = layer.weight
                if weight.requires_grad and min(len(weight), weight[0].numel()) >= 16:
                    by_shape[weight.shape].append(weight)
        self.groups = list(by_shape.values())
        self.momenta = [torch.zeros_like(torch.stack(group).flatten(2)) for group in self.groups]
        matrices = {weight for group in self.groups for weight in group}
        others = [parameter for parameter in self.parameters if parameter not in matrices]
        self.rate = torch.zeros((), device=others[0].device)
        # A VGPM at the identity has gradients far under the usual epsilon, and must still learn.
        self.adam = torch.optim.AdamW(
            others,
            self.rate,
            betas=(0.9, 0.99),
            eps=1e-18,
            weight_decay=0.01,
            fused=True,
            capturable=self.rate.is_cuda,
        )

    @torch.no_grad()
    def step(self) -> None:
        # One bad batch must not end a long run: fused Adam skips a step for which this is set.
        norm = nn.utils.clip_grad_norm_(self.parameters, 1.0)
        self.adam.found_inf = (~norm.isfinite()).float()  # type: ignore[attr-defined]
        self.adam.step()
        for group, momentum in zip(self.groups, self.momenta, strict=True):
            gradient = torch.stack([weight.grad for weight in group]).flatten(2)  # type: ignore[misc]
            gradient.nan_to_num_(0, 0, 0)
            momentum.lerp_(gradient, 1 - MOMENTUM)
            update = orthogonalise(gradient.lerp_(momentum, MOMENTUM)) * (
                0.2 * max(momentum.shape[1:]) ** 0.5
            )
            weights = torch.stack(group)
            weights -= self.rate * update.reshape(weights.shape).add(weights, alpha=MATRIX_DECAY)
            torch._foreach_copy_(group, weights.unbind())

    def state_dict(self) -> dict[str, Any]:
        return {"adam": self.adam.state_dict()["state"], "momenta": self.momenta}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.adam.load_state_dict(
            {"state": state["adam"], "param_groups": self.adam.state_dict()["param_groups"]}
        )
        self.adam.param_groups[0]["lr"] = self.rate
        for momentum, saved in zip(self.momenta, state["momenta"], strict=True):
            momentum.copy_(saved)
