"""VARSR between VICM and VGPM: restoring, scoring and adapting."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from varsr_kit import TINY, tiny_varsr, write_checkpoints

from varlide.cli.main import run
from varlide.engine.grid import TILE
from varlide.engine.source import Source
from varlide.errors import VarlideError
from varlide.models.varsr import checkpoint
from varlide.models.weights import load_chain, save_chain
from varlide.options import Options
from varlide.restorer import Restorer
from varlide.training.adapt.reference_free import Recipe, ReferenceFree

VARSR = ["--backbone", "varsr", "--varsr-folder", "checkpoints", "--device", "cpu"]


@pytest.fixture
def restorer(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "PUBLISHED", TINY)
    monkeypatch.chdir(tmp_path)
    write_checkpoints(tiny_varsr(), Path("checkpoints"))
    return Restorer.load(backbone="varsr", varsr_folder="checkpoints", device="cpu")


def dark(seed=0, size=(64, 64)):
    return np.random.default_rng(seed).integers(10, 30, (*size, 3), np.uint8)


def write_photos(count, size=(64, 64)):
    Path("dark").mkdir()
    for seed in range(count):
        Image.fromarray(dark(seed, size)).save(f"dark/{seed}.png")


def test_restore_and_eval_run_it(restorer):
    write_photos(1, (50, 90))
    assert run(["restore", "dark", *VARSR]) == 0
    result, pixels = np.asarray(Image.open("restored/0.png")), dark(0, (50, 90))
    assert np.array_equal(result, restorer(pixels))
    toned = restorer(pixels, denoise=0, deblur=0)
    assert result.mean() == pytest.approx(toned.mean(), abs=2)
    assert np.abs(result - toned.astype(float)).mean() > 2
    assert run(["eval", "dark", "--references", "restored", *VARSR]) == 0
    assert json.loads(Path("evaluation/scores.json").read_text())["pictures"][0]["psnr"] == 100


def test_strengths_fade_the_result_together_or_not_at_all(restorer):
    pixels = dark().astype(np.float32) / 255
    none, half, full = (restorer(pixels, denoise=share, deblur=share) for share in (0, 0.5, 1))
    assert np.abs(half - (none + full) / 2).max() < 1e-3
    with pytest.raises(VarlideError, match="the same strength"):
        restorer(pixels, deblur=0.5)


def test_tiles_that_disagree_leave_no_seam(restorer):
    def by_tile(picture, _blur):
        return SimpleNamespace(sharp=picture * 0 + picture.mean())

    restorer.chain.backbone.forward = by_tile
    restorer.chain.vgpm.forward = lambda picture, _blur: (picture, None)
    pixels = np.tile(np.linspace(0.2, 0.6, TILE + 70, dtype=np.float32)[None, :, None], (9, 1, 3))
    options = Options("off")
    analysis = restorer.analyse(pixels, options)
    result = restorer.render(pixels, analysis, options)
    assert result[0, -1, 0] - result[0, 0, 0] > 0.15
    assert np.abs(np.diff(result, axis=1)).max() < 0.002
    assert np.array_equal(restorer.render(pixels, analysis, options, (500, 2, 70, 5)), result[2:7, 500:570])


def test_gradients_reach_the_five_trained_groups_and_nothing_else(restorer):
    chain = restorer.chain
    pictures = [lambda seed=seed: Source.of_pixels(dark(seed), restorer.device) for seed in range(2)]
    objective = ReferenceFree(chain, chain.student, pictures, pictures, Recipe(64, 2, 2, base_exposure=0.45))
    with torch.no_grad():
        batch = objective.batch(validation=False)
    objective(batch).loss.backward()
    gradients = {name: value.grad for name, value in chain.named_parameters() if value.grad is not None}
    assert all(gradient.isfinite().all() for gradient in gradients.values())
    for group in ("vicm.estimator", "vicm.theta", "vgpm.estimator", "vgpm.theta", "backbone.transformer.mix"):
        assert any(gradient.any() for name, gradient in gradients.items() if name.startswith(group)), group
    assert [name for name in gradients if not name.startswith(("vicm", "vgpm"))] == [
        "backbone.transformer.mix_logit"
    ]


def test_adapting_trains_the_stages_around_it(restorer):
    pytest.importorskip("accelerate")
    write_photos(8)
    assert (
        run(["adapt", "dark", "--preset", "paper", "--steps", "3", "--side", "64", "--batch", "1", *VARSR])
        == 0
    )
    adapted = load_chain(Path("adapted.safetensors"), "varsr", Path("checkpoints")).state_dict()
    start = restorer.chain.state_dict()
    changed = {name.partition(".")[0] for name in start if not torch.equal(start[name], adapted[name])}
    assert changed - {"backbone"} == {"vicm", "vgpm"}
    assert all(
        torch.equal(tensor, adapted[name]) for name, tensor in restorer.chain.external_tensors().items()
    )


def test_a_weights_file_holds_lambda_and_none_of_varsr(restorer):
    path = Path("adapted.safetensors")
    restorer.chain.backbone.transformer.mix_logit.fill_(-2)
    save_chain(restorer.chain, path)
    assert [name for name in load_file(path) if name.startswith("backbone")] == [
        "backbone.transformer.mix_logit"
    ]
    assert load_chain(path, "varsr", Path("checkpoints")).backbone.transformer.mix_logit == -2
    with pytest.raises(VarlideError, match="only with --backbone varsr"):
        Restorer.load(path)


def test_a_folder_without_the_backbone_is_a_wrong_call(capsys):
    assert run(["restore", "dark", "--varsr-folder", "checkpoints"]) == 2
    assert "needs --backbone varsr" in capsys.readouterr().err


def test_the_default_path_imports_none_of_it():
    script = (
        "import sys, numpy, varlide; varlide.restore(numpy.ones((8, 8, 3), 'uint8')); print(*sys.modules)"
    )
    modules = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert "varlide.models.compact" in modules
    assert "varsr" not in modules
