"""The backbone's pyramid, on a small grid and with a long motion in only a part of the picture."""

import torch
from tiny import tiny_chain

from varlide.engine import coarse_to_fine, grid
from varlide.engine.motion import estimate_motion
from varlide.models.precision import Precision


@torch.no_grad()
def test_coarser_levels_change_only_where_the_motion_is_long(monkeypatch):
    def long_on_the_left(_estimator, logits):
        columns = logits.shape[3]
        return (torch.arange(columns) < columns / 4).float().expand_as(logits[:, :1])

    monkeypatch.setattr(grid, "TILE", 128)
    monkeypatch.setattr(coarse_to_fine, "MIN_LEVEL_SIDE", 16)
    monkeypatch.setattr(coarse_to_fine, "_long_motion_weight", long_on_the_left)
    chain, picture = tiny_chain(), torch.rand(1, 3, 70, 1000)
    motion = estimate_motion(chain.blur, Precision(), picture)
    levels = coarse_to_fine.build_pyramid(chain.blur, Precision(), picture, motion)
    assert len(levels) == 3
    whole, alone = (
        coarse_to_fine.sharpen(chain, Precision(), used, torch.ones(1)) for used in (levels, levels[:1])
    )
    changed = (whole != alone).float()
    assert changed[..., :128].mean() > 0.5 and not changed[..., 576:].any()
