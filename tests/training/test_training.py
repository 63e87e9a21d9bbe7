import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from tiny import SMALL_VALIDATION, corpus, reference_free, tiny_chain
from torch.utils._python_dispatch import TorchDispatchMode

from varlide import Restorer
from varlide.cli.main import run
from varlide.models.precision import Precision
from varlide.models.weights import load_chain, save_chain
from varlide.training import pretraining
from varlide.training.adapt.adaptation import plan
from varlide.training.loop import Schedule, fit, start_accelerator, validate
from varlide.training.settings import Adapting
from varlide.training.stages.backbone import BackboneStage, PooledBackboneStage
from varlide.training.stages.blender import BlenderStage
from varlide.training.stages.blur import BlurStage
from varlide.training.stages.contrast import ContrastStage
from varlide.training.stages.denoiser import ColourStage, DenoiserStage
from varlide.training.stages.exposure import ExposureStage
from varlide.training.stages.judge import JudgeStage
from varlide.training.stages.phase import PhaseStage
from varlide.training.stages.tokenizer import TokenizerStage

STAGES = {
    "tokenizer": (lambda chain: TokenizerStage(chain, corpus(), 8), "backbone.tokenizer."),
    "exposure": (lambda chain: ExposureStage(chain, corpus(), 16), ("vicm.est", "vicm.shape", "vicm.theta")),
    "contrast": (lambda chain: ContrastStage(chain, corpus(), 4), "vicm.second."),
    "blur": (lambda chain: BlurStage(chain, corpus(), 2, 64), "blur."),
    "backbone": (lambda chain: BackboneStage(chain, corpus(), 2, 64, False), "backbone."),
    "joint": (lambda chain: BackboneStage(chain, corpus(), 2, 64, True), ("blur.", "backbone.")),
    "pooled": (lambda chain: PooledBackboneStage(chain, corpus(), 2, 64), "backbone."),
    "denoiser": (lambda chain: DenoiserStage(chain, corpus(), 4, 64), "denoiser."),
    "colour": (lambda chain: ColourStage(chain, corpus(), 4, 64), "colour."),
    "judge": (lambda chain: JudgeStage(chain, corpus(), 12, 64), "judge."),
    "blender": (lambda chain: BlenderStage(chain, corpus(), 2, 64), "blender."),
    "phase": (lambda chain: PhaseStage(chain, corpus(), 2, 64), "vgpm."),
    "reference-free": (reference_free, ("vicm.", "vgpm.", "backbone.transformer.mix_logit")),
}
NEAR_THEIR_TARGET = STAGES.keys() - {"tokenizer", "exposure", "blur", "reference-free"}
"""These start at the identity, which 20 steps cannot beat on new pictures. They must fit one batch."""


@pytest.mark.parametrize("stage", STAGES)
def test_a_tiny_run_lowers_the_loss_and_moves_only_its_own_part(stage, tmp_path):
    make, own = STAGES[stage]
    chain = tiny_chain()
    objective = make(chain)
    if stage in NEAR_THEIR_TARGET:
        with torch.no_grad():
            batch = objective.batch(validation=False)
        objective.batch = lambda validation: batch
    before, weights = validate(objective, 2)["loss"], {k: v.clone() for k, v in chain.state_dict().items()}
    fit(objective, Schedule(3e-3, steps=20, validation_batches=1), tmp_path, start_accelerator("cpu"))
    # VGPM starts so far out on a sigmoid's tail that 20 steps show only the direction.
    assert validate(objective, 2)["loss"] < (1 if stage == "phase" else 0.98) * before
    moved = [name for name, value in chain.state_dict().items() if not torch.equal(value, weights[name])]
    assert moved and all(name.startswith(own) for name in moved)
    assert (tmp_path / "validation.jpg").exists() == (stage != "judge")  # which makes no pictures


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, function, _types, args=(), kwargs=None):
        self.names.add(function.overloadpacket.__name__)
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("stage", ["joint", "denoiser", "phase"])
def test_a_step_that_a_cuda_graph_replays_reads_no_value_and_copies_nothing_from_the_host(stage):
    objective = STAGES[stage][0](tiny_chain())
    objective.precision = Precision()  # a GPU never runs in int8
    assert objective.replayable
    for _ in range(2):  # the first step may fill caches
        with Operations() as seen:
            with torch.no_grad():
                batch = objective.batch(validation=False)
            objective(batch).loss.backward()
    assert "convolution" in seen.names
    assert not seen.names & {"_local_scalar_dense", "lift_fresh", "nonzero"}


def test_the_papers_losses_alone_reach_each_of_the_five_groups():
    chain = tiny_chain()
    objective = reference_free(chain)
    objective.recipe = dataclasses.replace(objective.recipe, fidelity=0, tone_anchor=0, colour=0)
    objective(objective.batch(validation=False)).loss.backward()
    for group in (chain.vicm.estimator, chain.vicm.theta, chain.vgpm.estimator, chain.vgpm.theta):
        assert all(parameter.grad.abs().sum() > 0 for parameter in group.parameters())
    assert chain.backbone.transformer.mix_logit.grad != 0
    assert chain.backbone.head.weight.grad is None


@pytest.mark.parametrize("processes", [1, 2])
def test_the_papers_preset_halves_its_rate_at_the_papers_epochs(processes):
    recipe, schedule = plan(Adapting(preset="paper"), photos=80, processes=processes)
    per_epoch = 80 // (recipe.count * processes)
    rates = [schedule.rate_at(schedule.progress(epoch * per_epoch, 0)) for epoch in range(200)]
    assert (recipe.side, recipe.base_exposure, rates[0], schedule.steps) == (512, 0.45, 1e-4, 200 * per_epoch)
    assert [epoch for epoch in range(1, 200) if rates[epoch] == rates[epoch - 1] / 2] == [100, 150, 180, 190]


def test_a_run_goes_on_from_its_checkpoint(tmp_path):
    def stop_at_third_step(_done, figures):
        if figures.get("step") == 3:
            raise KeyboardInterrupt

    schedule = Schedule(3e-3, steps=5, checkpoint_seconds=0, validation_batches=1)
    first, second, third = (TokenizerStage(tiny_chain(), corpus(), 4) for _ in range(3))
    with pytest.raises(KeyboardInterrupt):
        fit(first, schedule, tmp_path, start_accelerator("cpu"), stop_at_third_step)
    fit(second, dataclasses.replace(schedule, steps=3), tmp_path, start_accelerator("cpu"))
    torch.testing.assert_close(second.state_dict(), first.state_dict(), atol=0, rtol=0)
    fit(third, schedule, tmp_path, start_accelerator("cpu"))
    log = [json.loads(line) for line in (tmp_path / "log.jsonl").read_text().splitlines()]
    assert [line["step"] for line in log] == [1, 2, 3, 4, 5]


def test_a_checkpoint_does_not_undo_what_an_earlier_stage_has_learnt_since(tmp_path):
    schedule, further = Schedule(1e-5, steps=1, validation_batches=1), tiny_chain(seed=1)
    fit(TokenizerStage(tiny_chain(), corpus(), 2), schedule, tmp_path, start_accelerator("cpu"))
    superseded = (tmp_path / "checkpoint.pt").read_bytes()
    learnt = further.backbone.tokenizer.encoder[0].weight.clone()
    fit(TokenizerStage(further, corpus(), 2), schedule, tmp_path, start_accelerator("cpu"))
    torch.testing.assert_close(further.backbone.tokenizer.encoder[0].weight, learnt, atol=1e-4, rtol=0)
    assert (tmp_path / "set-aside-1/checkpoint.pt").read_bytes() == superseded


def test_train_writes_weights_and_loses_none(folder, capsys):
    command = [
        "train",
        *folder,
        *SMALL_VALIDATION,
        "--stage",
        "reference-free",
        "--steps",
        "2",
        "--rate",
        "0.01",
    ]
    assert run([*command, "-o", "tiny.safetensors"]) == 1
    assert "exists already" in capsys.readouterr().err
    assert run(command) == 0
    before, after = (load_chain(Path(f"{name}.safetensors")).vicm for name in ("tiny", "trained"))
    assert not torch.equal(before.shape.weight, after.shape.weight)
    assert not after.camera.any()
    assert run([*command, "--seed", "1"]) == 1
    assert "other settings" in capsys.readouterr().err


def test_a_run_goes_on_from_its_own_start_when_those_weights_are_replaced(folder):
    command = ["train", *folder, *SMALL_VALIDATION, "--stage", "tokenizer", "--steps"]
    start = load_chain(Path("tiny.safetensors"))
    assert run([*command, "1"]) == 0
    save_chain(tiny_chain(seed=1), Path("tiny.safetensors"))
    assert run([*command, "2"]) == 0
    assert torch.equal(load_chain(Path("trained.safetensors")).vicm.shape.weight, start.vicm.shape.weight)


def test_adapt_learns_a_cast_once_a_bad_file_is_gone(folder, capsys):
    for path in Path("photos").iterdir():
        Image.fromarray((np.array(Image.open(path)) * [0.6, 1.3, 1]).astype(np.uint8)).save(path)
    Path("photos/5.jpg").write_text("no picture")
    command = ["adapt", *folder, "--steps", "5"]
    assert run(command) == 1
    assert "5.jpg" in capsys.readouterr().err
    Path("photos/5.jpg").unlink()
    assert run(command) == 0
    photo = np.array(Image.open("photos/0.png")) / 255
    before, after = (Restorer.load(f"{name}.safetensors")(photo).mean((0, 1)) for name in ("tiny", "adapted"))
    assert after[0] / after[1] > before[0] / before[1]


def test_adapt_resumes_inside_its_folder_of_photos(folder, monkeypatch):
    monkeypatch.chdir("photos")
    command = [
        "adapt",
        ".",
        "--weights",
        "../tiny.safetensors",
        *folder[3:],
        "--preset",
        "paper",
        "--steps",
        "1",
    ]
    assert run(command) == 0
    assert Path("adapted.run/validation.jpg").exists()
    shutil.copytree(".", "restored", ignore=shutil.ignore_patterns("adapted*"))
    assert run(command) == 0


def test_the_papers_tables_on_a_miniature_of_its_data(folder):
    for part in ("train/low_blur_noise", "test/low_blur_noise", "test/high_sharp_scaled"):
        shutil.copytree("photos", f"LOLBlur/{part}/0012")
    shutil.copytree("photos", "Real-LOLBlur/scene")
    adapting = ["--preset", "paper", "--steps", "2", "--rate", "0.01", "-o", "paper.safetensors"]
    assert run(["adapt", "LOLBlur/train/low_blur_noise", *folder[1:], *adapting]) == 0

    def means(data, weights):
        assert run(["eval", data, "--weights", f"{weights}.safetensors"]) == 0
        return json.loads(Path("evaluation/scores.json").read_text())["summary"]

    paired, real = means("LOLBlur", "paper"), means("Real-LOLBlur", "paper")
    assert "psnr" in paired and "psnr" not in real
    assert real["mean"] == paired["mean"] != means("LOLBlur", "tiny")["mean"]


def test_all_stages_run_in_order_and_share_the_minutes(folder, monkeypatch):
    ran = []
    monkeypatch.setattr(pretraining, "train_student", lambda *call: ran.append(("student", call[5].truth)))
    monkeypatch.setattr(
        pretraining, "fit", lambda _, schedule, path, *rest: ran.append((path.name, schedule))
    )
    assert run(["train", *folder, *SMALL_VALIDATION, "--minutes", "50"]) == 0
    assert [name for name, _ in ran] == list(pretraining.STAGES)
    assert sum(schedule.minutes for _, schedule in ran) == pytest.approx(50)


def test_the_shipped_backbone_goes_on_more_gently_than_a_new_one(folder, monkeypatch):
    rates = []
    monkeypatch.setattr(pretraining, "fit", lambda _, schedule, *rest: rates.append(schedule.rate))
    command = ["train", "photos", "--stage", "backbone", "--device", "cpu", *SMALL_VALIDATION]
    assert run(command) == run([*command, "--scratch", "-o", "new.safetensors"]) == 0
    assert rates[0] < rates[1] / 10


def test_a_run_from_scratch_stops_at_its_minutes(folder):
    assert (
        run(
            [
                "train",
                "photos",
                "--scratch",
                "--stage",
                "tokenizer",
                "--batch",
                "1",
                "--minutes",
                "0.002",
                *SMALL_VALIDATION,
            ]
        )
        == 0
    )
    assert json.loads(Path("trained.run/tokenizer/log.jsonl").read_text())["seconds"] >= 0.12
    assert not torch.equal(
        load_chain(Path("trained.safetensors")).vicm.shape.bias, load_chain().vicm.shape.bias
    )


def test_adapt_refuses_to_write_a_model_that_drifted(folder, capsys):
    assert run(["adapt", *folder, "--steps", "3", "--rate", "0.3"]) == 1
    assert "not safely better" in capsys.readouterr().err
    assert not Path("adapted.safetensors").exists()
