import importlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from tiny import photos, planes, tiny_chain

from varlide.errors import VarlideError
from varlide.evaluation.metrics import psnr
from varlide.models.weights import load_chain


@pytest.fixture
def claims(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module("paper_claims")


@pytest.fixture
def folder(tmp_path):
    for name, divisor in (("low", 6), ("ref", 1)):
        (tmp_path / name).mkdir()
        for index, photo in enumerate(photos()):
            Image.fromarray(photo // divisor).save(tmp_path / name / f"{index}.png")
    return tmp_path


def test_the_experiment_in_miniature(claims, folder, monkeypatch):
    runs, train_runs, chain = {}, claims.train_runs, tiny_chain().requires_grad_(False)
    monkeypatch.setattr(claims, "train_runs", lambda *call: runs.update(train_runs(*call)) or runs)
    sizes = ["--seeds", "1", "--steps", "2", "--side", "64", "--training", "2", "--held-out", "1"]
    lines = claims.compare(claims.parse([str(folder / "ref"), str(folder), *sizes]), chain).splitlines()
    cells = {row: figures for row, *figures in (line.strip("|").split("|") for line in lines[2:])}
    assert list(cells) == list(runs) and {len(figures) for figures in cells.values()} == {4}
    assert "nan" not in "".join(lines) and float(cells["No Θ_v: 8 steps"][2].split("±")[0]) != 0

    before, after = chain.backbone.state_dict(), runs["All parts"].backbone.backbone.state_dict()
    assert [name for name in before if not before[name].equal(after[name])] == ["transformer.mix_logit"]
    assert runs["λ = 0"].backbone.backbone.transformer.mix == 0
    torch.manual_seed(0)
    untrained = claims.paper_vgpm(chain.config.vgpm_width, theta_b=True)
    assert not any(map(torch.equal, untrained.parameters(), runs["All parts"].vgpm.parameters(), strict=True))


@pytest.mark.parametrize("removed", [None, "psi_i", "theta_v", "v"])
def test_the_curves_depend_on_just_the_parts_that_are_left(claims, removed):
    vicm = claims.PaperVicm(16, claims.CurveParts(**{removed: False} if removed else {}))
    first, second = (planes(photo[:64, :64]) for photo in photos()[:2])
    curves = vicm(torch.cat([first, second, first]), torch.tensor([0.2, 0.2, 0.8]))
    lift, steps = curves.tone.lift, curves.steps
    assert steps[0].item() == pytest.approx(steps[1].item())
    assert lift[0].allclose(lift[1], atol=1e-6) == (removed == "psi_i")
    assert lift[0].allclose(lift[2], atol=1e-6) == (removed in ("theta_v", "v"))


@torch.no_grad()
def test_the_backbone_removes_noise_and_leaves_blur(claims):
    sharp = planes(photos()[0][:128, 64:192])
    blurred = sum(sharp.roll(offset, 3) for offset in range(-4, 5)) / 9
    backbone = claims.DenoisingBackbone(load_chain(), sharp)
    noisy = blurred + 0.03 * torch.randn(blurred.shape, generator=torch.Generator().manual_seed(0))
    result = backbone(noisy)
    assert psnr(result, blurred) > psnr(noisy, blurred) + 3
    assert psnr(result, sharp) < psnr(blurred, sharp) + 0.1


def test_the_error_counts_seeds_and_pictures(claims):
    by_seed, by_picture = np.array([[-3.0], [3.0]]), np.array([-4.0, 4.0])
    whole = np.full((2, 2, 2), 20.0)
    rows = {"All parts": whole, "Other": whole + 1 + (by_seed + by_picture)[..., None]}
    assert claims.table([("set", rows)]).splitlines()[2:] == [
        "|All parts|20.00|20.00|",
        "|Other|+1.00±5.00|+1.00±5.00|",
    ]


def test_unfit_folders_are_named(claims, folder):
    with pytest.raises(VarlideError, match="ref: holds 3 photos"):
        claims.compare(claims.parse([str(folder / "ref")]), SimpleNamespace())
    with pytest.raises(VarlideError, match="low: has no references"):
        claims.real(folder / "low", None, 128)
    with pytest.raises(VarlideError, match=r"0\.png: must be"):
        claims.real(folder, None, 512)
