"""Layers that several networks share."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from varlide.models.precision import int8_wanted
from varlide.ops import int8

# With no normalisation, which is slow on a CPU, small branches keep deep stacks stable.
BRANCH_SCALE = 0.3


class _QuantisableConv(nn.Conv2d):
    """A 3×3 convolution that may run in int8."""

    def forward(self, features: Tensor) -> Tensor:
        if self.bias is not None and int8_wanted():
            return int8.convolve(features, self.weight, self.bias)
        return super().forward(features)


class _Int8Linear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        bias = torch.zeros(layer.out_features) if layer.bias is None else layer.bias
        self.multiply = int8.linear_map(layer.weight, bias.detach())

    def forward(self, rows: Tensor) -> Tensor:
        return self.multiply(rows)


@torch.no_grad()
def quantise_linears(model: nn.Module) -> None:
    """Replace every linear layer by one in int8, which runs on a CPU with no gradients."""
    for name, layer in list(model.named_modules()):
        if isinstance(layer, nn.Linear):
            model.set_submodule(name, _Int8Linear(layer))


def conv(inputs: int, outputs: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, stride, padding=1)


def near_zero_init[Layer: nn.Module](layer: Layer) -> Layer:
    """Initialise an output layer near zero, so that its stage starts near the identity."""
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter.mul_(0.01)
    return layer


class Residual(nn.Module):
    """Two dense 3×3 convolutions. A gate lets the block switch filters by place, as deblurring needs."""

    def __init__(self, width: int, gated: bool = False, quantisable: bool = False) -> None:
        super().__init__()
        kind = _QuantisableConv if quantisable else nn.Conv2d
        self.first = kind(width, width, 3, padding=1)
        self.gate = nn.Conv2d(width, width, 1) if gated else None
        self.second = kind(width, width, 3, padding=1)
        nn.init.kaiming_normal_(self.first.weight)

    def forward(self, features: Tensor) -> Tensor:
        hidden = self.first(features)
        hidden = hidden.relu_() if self.gate is None else hidden * self.gate(features).sigmoid_()
        return torch.add(features, self.second(hidden), alpha=BRANCH_SCALE)


def stack(width: int, depth: int, gated: bool, quantisable: bool) -> nn.Sequential:
    return nn.Sequential(*(Residual(width, gated, quantisable) for _ in range(depth)))


class MapEstimator(nn.Module):
    """The architecture of Ψ_I and Ψ_p: from a small view to a summary and maps a quarter its size."""

    def __init__(self, inputs: int, scalars: int, width: int, maps: int) -> None:
        super().__init__()
        self.local = nn.Sequential(
            conv(inputs, width // 2, 2), nn.SiLU(), conv(width // 2, width, 2), Residual(width)
        )
        self.wide = nn.Sequential(conv(width, width, 2), Residual(width), conv(width, width, 2), nn.SiLU())
        self.summary_size = 4 * width
        self.summarise = nn.Sequential(
            nn.Linear(3 * width + scalars, self.summary_size),
            nn.SiLU(),
            nn.Linear(self.summary_size, self.summary_size),
            nn.SiLU(),
        )
        self.steer = nn.Linear(self.summary_size, width)
        self.maps = near_zero_init(nn.Conv2d(width, maps, 1))

    def forward(self, view: Tensor, scalars: Tensor) -> tuple[Tensor, Tensor]:
        local = self.local(view)
        wide = self.wide(local)
        pooled = [local.relu().mean((2, 3)), wide.mean((2, 3)), wide.amax((2, 3))]
        summary = self.summarise(torch.cat([*pooled, scalars], dim=1))
        return summary, self.maps(functional.silu(local + self.steer(summary)[..., None, None]))
