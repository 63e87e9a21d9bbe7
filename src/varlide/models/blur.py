"""The blur estimate, and the deconvolved view that it gives the backbone."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from varlide.models.layers import Residual, conv, near_zero_init
from varlide.models.precision import Precision
from varlide.ops.colour import luma
from varlide.ops.deconvolution import (
    CELL,
    REACH,
    SKIRT,
    WINDOW,
    blur_evidence,
    candidate_motions,
    filter_cells,
    motion_responses,
    wiener_change,
)
from varlide.ops.fourier import frequencies
from varlide.ops.tiling import Box

ESTIMATE_CONTEXT = 4
"""How many cells away a pixel can change a cell's motion estimate."""
FILTER_CONTEXT = 2
"""How many cells away a pixel can change a cell's deconvolution, given the estimates."""

PEDESTAL = 0.4
LAGS = (REACH + SKIRT + 1, 2 * REACH + SKIRT + 1)
COARSE = (16, LAGS[0] // 4, LAGS[1] // 4)


class BlurField(NamedTuple):
    correction: Tensor
    """What deconvolution adds to the half-size picture: three RGB planes from a mild Wiener filter,
    then one luma plane from a strong one."""
    embedding: Tensor
    """N×C×rows×columns: each cell's blur, as the backbone reads it."""
    axis: Tensor
    """N×2×rows×columns: each cell's likeliest motion in pixels, with its angle doubled."""

    def cut(self, cells: Box) -> BlurField:
        return BlurField(
            cells.enlarged(CELL).cut(self.correction), cells.cut(self.embedding), cells.cut(self.axis)
        )


def _posterior(logits: Tensor) -> Tensor:
    """N×rows×columns×candidates. Its far tails would reach the subnormal numbers that stall a CPU."""
    logits = logits.permute(0, 2, 3, 1)
    return logits.clamp(min=logits.detach().amax(-1, keepdim=True) - 25).softmax(-1)


class BlurEstimator(nn.Module):
    """Predicts a distribution over straight motions for each cell, from its cepstra and its neighbours'.

    Curved shake, defocus and two motions in one cell all come out as mixtures.
    """

    responses: Tensor
    squared_responses: Tensor
    axes: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        flat = COARSE[0] * COARSE[1] * COARSE[2]
        self.places = nn.Parameter(0.1 * torch.randn(1, 16, *LAGS))
        self.fine = conv(4, 16)
        self.middle = nn.Sequential(conv(16, 32, 2), nn.ReLU(), conv(32, 32), nn.ReLU())
        self.coarse = nn.Sequential(conv(32, COARSE[0], 2), nn.Flatten(), nn.Linear(flat, width))
        self.neighbours = nn.ModuleList(nn.Conv2d(width, width, 3) for _ in range(2))
        self.mix = nn.Sequential(nn.Conv2d(width, 2 * width, 1), nn.SiLU(), nn.Conv2d(2 * width, width, 1))
        self.spread = nn.Sequential(
            nn.Linear(width, flat), nn.Unflatten(1, COARSE), nn.ConvTranspose2d(COARSE[0], 32, 2, 2)
        )
        self.up = nn.Sequential(Residual(32), nn.ConvTranspose2d(32, 16, 2, 2))
        self.vote = conv(16, 1)
        self.noise = near_zero_init(nn.Linear(width, 6))
        self.register_buffer("responses", motion_responses(), persistent=False)
        self.register_buffer("squared_responses", self.responses.square(), persistent=False)
        down, across = candidate_motions()
        axes = torch.polar(2 * torch.hypot(down, across), 2 * torch.atan2(down, across))
        self.register_buffer("axes", torch.view_as_real(axes), persistent=False)

    def _classify(self, cepstra: Tensor) -> tuple[Tensor, Tensor]:
        grid = cepstra.shape[:3]
        lags = cepstra.flatten(0, 2).contiguous(memory_format=torch.channels_last)
        fine = self.fine(lags)
        fine = (fine + self.places.to(fine.dtype)).relu_()
        middle = self.middle(fine)
        cells = self.coarse(middle).unflatten(0, grid).permute(0, 3, 1, 2)
        for layer in self.neighbours:
            cells = cells + layer(functional.pad(functional.silu(cells), (1, 1, 1, 1), mode="replicate"))
        cells = cells + self.mix(cells)
        embedding = cells * (cells.float().square().mean(1, keepdim=True) + 1e-6).rsqrt()
        middle = middle + self.spread(embedding.permute(0, 2, 3, 1).flatten(0, 2))
        logits = self.vote((fine + self.up(middle)).relu_())[:, 0, SKIRT:, :-SKIRT]
        return embedding, 3 * logits.flatten(1).unflatten(0, grid).permute(0, 3, 1, 2).float()

    def _filter(self, half: Tensor, mean: Tensor, mean_square: Tensor, embedding: Tensor) -> Tensor:
        down, across = frequencies(WINDOW, WINDOW, half.device)
        radius = (down * down + across * across).sqrt().flatten() * 4
        shapes = torch.stack([0.1 * torch.ones_like(radius), radius, radius**3])
        mild, strong = self.noise(embedding.permute(0, 2, 3, 1)).chunk(2, dim=-1)
        noise = torch.stack([mild - 3, strong - 5.5], dim=1).clamp(-9, 3).exp() @ shapes + 1e-4
        change = wiener_change(mean[:, None], mean_square[:, None], noise) * (radius > 0)
        mild, strong = change.unflatten(-1, (WINDOW, -1)).unbind(1)
        # Blur adds up in linear light. The pedestal keeps a lamp's ringing from swamping the shadows.
        lifted = half + PEDESTAL
        light = lifted.square()
        added = torch.cat([filter_cells(light, mild), filter_cells(luma(light), strong)], dim=1)
        return (added / (2 * torch.cat([lifted, luma(lifted)], dim=1))).clamp(-1, 1)

    def estimate(self, half: Tensor, precision: Precision) -> tuple[Tensor, Tensor]:
        """Each cell's embedding, and its logits over the candidate motions: N×candidates×rows×columns."""
        with torch.no_grad():
            cepstra = blur_evidence(luma(half))
        with precision.fast():
            return self._classify(cepstra)

    def deconvolve(self, half: Tensor, embedding: Tensor, logits: Tensor, precision: Precision) -> BlurField:
        posterior = _posterior(logits)
        with precision.fast():
            mean, mean_square = posterior @ self.responses, posterior @ self.squared_responses
        correction = self._filter(half, mean.float(), mean_square.float(), embedding)
        return BlurField(correction, embedding, self.likeliest(logits))

    def likeliest(self, logits: Tensor) -> Tensor:
        """`BlurField.axis`. Where the distribution has no clear direction, it is short."""
        return (_posterior(2 * logits.detach()) @ self.axes).permute(0, 3, 1, 2)

    def forward(self, half: Tensor, precision: Precision) -> tuple[BlurField, Tensor]:
        """The field and the logits of a toned half-size picture whose sides are multiples of a cell."""
        embedding, logits = self.estimate(half, precision)
        return self.deconvolve(half, embedding, logits, precision), logits

    def probability_longer(self, logits: Tensor, lengths: Sequence[float]) -> Tensor:
        """N×lengths×rows×columns: the probability that a cell's motion exceeds so many pixels."""
        longer = torch.stack([self.axes.norm(dim=1) > length for length in lengths], dim=1)
        return (_posterior(logits) @ longer.float()).permute(0, 3, 1, 2)
