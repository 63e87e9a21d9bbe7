"""Training runs that an earlier release began go on in this one."""

import dataclasses
import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from tiny import corpus, reference_free, save_in_format

from varlide.cli.main import run
from varlide.models.chain import Chain
from varlide.models.weights import load_chain
from varlide.training import pretraining
from varlide.training.loop import Schedule, fit, start_accelerator
from varlide.training.migration import FIRST, FIRST_TOKENIZER
from varlide.training.settings import Training
from varlide.training.stages.backbone import ThriftyBackboneStage
from varlide.training.stages.exposure import ExposureStage
from varlide.training.stages.tokenizer import TokenizerStage


def test_a_run_begun_in_format_1_keeps_its_checkpoint(folder, capsys):
    save_in_format(1, Path("tiny.safetensors"))
    command = ["train", *folder, "--stage", "exposure", "--steps"]
    assert run([*command, "1"]) == 0
    save_in_format(1, Path("trained.run/start.safetensors"))
    assert run([*command, "1"]) == 0
    assert len(Path("trained.run/exposure/log.jsonl").read_text().splitlines()) == 1
    assert run(["train", *folder, "--stage", "contrast", "-o", "other.safetensors"]) == 1
    assert "no second opinion" in capsys.readouterr().err


def step_with_no_start(objective, checkpoint, muon=True):
    schedule = Schedule(1e-3, steps=1, muon=muon, validation_batches=0)
    fit(objective, schedule, checkpoint.parent, start_accelerator("cpu"))
    torch.save({key: value for key, value in torch.load(checkpoint).items() if key != "start"}, checkpoint)


def run_with_no_start(objective, stage, scratch=False):
    """Leave one step's run as the first release did, and return the command that goes on with it."""
    settings = dataclasses.asdict(Training(stage=stage, side=64, batch=1)) | {"minutes": None}
    identity = settings | {"photos": str(Path("photos").resolve()), "start": "scratch" if scratch else None}
    checkpoint = Path(f"trained.run/{stage}/checkpoint.pt")
    step_with_no_start(objective, checkpoint)
    Path("trained.run/settings.json").write_text(json.dumps(identity, indent=1))
    sizes = ["--side", "64", "--batch", "1", "--steps", "1", "--device", "cpu"]
    return ["train", "photos", "--stage", stage, *sizes, *["--scratch"] * scratch]


@pytest.mark.parametrize("scratch", [False, True])
def test_a_backbone_run_that_kept_no_start_goes_on(folder, scratch):
    torch.manual_seed(0)
    first = Chain(FIRST)
    if not scratch:
        first.backbone.tokenizer.load_state_dict(load_file(FIRST_TOKENIZER))
    assert run(run_with_no_start(ThriftyBackboneStage(first, corpus(), 1, 64), "backbone", scratch)) == 0
    resumed, learnt = (chain.backbone.half() for chain in (load_chain(Path("trained.safetensors")), first))
    torch.testing.assert_close(resumed.state_dict(), learnt.state_dict(), atol=0, rtol=0)


def test_a_tokenizer_run_that_kept_no_start_is_set_aside(folder):
    first = Chain(FIRST)
    assert run(run_with_no_start(TokenizerStage(first, corpus(), 1), "tokenizer")) == 0
    assert Path("trained.run/colour-tokenizer/checkpoint.pt").exists()
    assert not load_chain(Path("trained.safetensors")).config.backbone.colour_tokens


@pytest.mark.parametrize("scratch", [False, True])
@pytest.mark.parametrize("stage", ["exposure", "reference-free"])
def test_a_run_of_the_curves_that_kept_no_start_goes_on(folder, stage, scratch):
    first = Chain(FIRST)
    objective = ExposureStage(first, corpus(), 1) if stage == "exposure" else reference_free(first)
    assert run(run_with_no_start(objective, stage, scratch)) == 0
    resumed = load_chain(Path("trained.safetensors")).vicm
    assert torch.equal(resumed.shape.weight.half(), first.vicm.shape.weight.half())


def test_an_adaptation_that_kept_no_start_goes_on(folder):
    command = ["adapt", "photos", "--preset", "paper", "--side", "64", "--batch", "1", "--steps", "1"]
    assert run(command) == 0
    first = Chain(FIRST)
    for name in ("start.safetensors", "checkpoint.pt"):
        Path("adapted.run", name).unlink()
    step_with_no_start(reference_free(first), Path("adapted.run/checkpoint.pt"), muon=False)
    assert run([*command, "--seed", "1"]) == 1
    assert not Path("adapted.run/start.safetensors").exists()
    assert run(command) == 0
    resumed = load_chain(Path("adapted.safetensors")).vicm
    assert torch.equal(resumed.shape.weight.half(), first.vicm.shape.weight.half())


@pytest.mark.parametrize(("version", "rate"), [(2, 1e-3), (3, 5e-5)])
def test_a_run_from_earlier_shipped_weights_keeps_its_rate(folder, monkeypatch, version, rate):
    rates = []
    monkeypatch.setattr(pretraining, "fit", lambda _, schedule, *rest: rates.append(schedule.rate))
    command = ["train", "photos", "--stage", "backbone", "--device", "cpu"]
    assert run(command) == 0
    torch.save({"start": 0}, "trained.run/checkpoint.pt")
    save_in_format(version, Path("trained.run/start.safetensors"))
    assert run(command) == 0
    assert rates == [5e-5, rate]
