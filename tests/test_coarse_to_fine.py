"""The pyramid's tiles, on a small grid and with a long motion in only a part of the picture."""

import numpy as np
import torch
from tiny import CPU, tiny_chain

from varlide import Options, Restorer
from varlide.engine import grid, pyramid


def test_a_region_equals_the_whole_and_costs_only_the_coarse_tiles_under_it(monkeypatch):
    def long_on_the_left(_estimator, logits):
        columns = logits.shape[3]
        return (torch.arange(columns) < columns / 4).float().expand_as(logits[:, :1])

    monkeypatch.setattr(grid, "TILE", 128)
    monkeypatch.setattr(pyramid, "MIN_LEVEL_SIDE", 16)
    monkeypatch.setattr(pyramid, "_long_motion_weight", long_on_the_left)
    restorer, options, passes = Restorer(tiny_chain(), CPU), Options("off"), []
    restorer.chain.backbone.register_forward_hook(lambda *_: passes.append(1))
    pixels = np.random.default_rng(0).random((70, 1000, 3), np.float32)
    analysis = restorer.analyse(pixels, options)
    whole = restorer.render(pixels, analysis, options)
    assert len(analysis.levels) == 3

    for left, expected_passes in ((10, 3), (900, 1)):
        passes.clear()
        region = restorer.render(pixels, analysis, options, (left, 5, 60, 60))
        assert np.array_equal(region, whole[5:65, left : left + 60])
        assert len(passes) == expected_passes

    del analysis.levels[1:]
    changed = restorer.render(pixels, analysis, options) != whole
    assert changed[:, :128].mean() > 0.5 and not changed[:, 512:].any()
