"""Files that release 0.1.0 wrote open and go on, also once the product has grown."""

import dataclasses
import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from stored import COMMANDS, PLACEHOLDER, STEPS, STORED, command, network_outputs, write_photos
from tiny import SMALL_VALIDATION, corpus, tiny_chain
from torch import nn

from varlide.cli.main import run
from varlide.errors import VarlideError
from varlide.models import weights
from varlide.models.chain import Chain, ChainConfig
from varlide.models.weights import load_chain, save_chain
from varlide.training.loop import Schedule, fit, start_accelerator
from varlide.training.stages.phase import PhaseStage

RELEASE = STORED / "0.1.0"


@pytest.fixture
def release(tmp_path, monkeypatch):
    """The working folder as 0.1.0 left it."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(RELEASE, tmp_path, dirs_exist_ok=True)
    write_photos()
    for settings in tmp_path.glob("*.run/settings.json"):
        settings.write_text(settings.read_text().replace(PLACEHOLDER, str(Path.cwd())))
        shutil.copy("weights.safetensors", settings.with_name("start.safetensors"))
    yield
    torch.set_flush_denormal(False)


def add_a_part(monkeypatch):
    """What a later release might do: ship a part of its own sizes, and a new tensor in an old part."""

    @dataclasses.dataclass(frozen=True)
    class GrownConfig(ChainConfig):
        extra_width: int = 2

    class Grown(Chain):
        def __init__(self, config):
            super().__init__(config)
            self.extra = nn.Linear(1, config.extra_width)
            self.backbone.extra = nn.Parameter(torch.ones(3))

    def add_the_tensor(_config, tensors):
        tensors["backbone.extra"] = torch.zeros(3)

    shipped = Grown(GrownConfig(**vars(tiny_chain().config), extra_width=5))
    monkeypatch.setitem(weights.MIGRATIONS, weights.FORMAT, add_the_tensor)
    changes = {"FORMAT": weights.FORMAT + 1, "Chain": Grown, "ChainConfig": GrownConfig}
    for name, value in (changes | {"SHIPPED": Path("shipped.safetensors")}).items():
        monkeypatch.setattr(weights, name, value)
    save_chain(shipped, weights.SHIPPED)
    return shipped


def assert_outputs_as_stored(name):
    stored = load_file(RELEASE / "outputs.safetensors")
    outputs = network_outputs(load_chain(Path(f"{name}.safetensors")))
    expected = {key: stored[f"{name}/{key}"] for key in outputs}
    torch.testing.assert_close(outputs, expected, atol=1e-4, rtol=1e-4)


def go_on(name, steps=STEPS, *more):
    return run([*command(name, steps), *(SMALL_VALIDATION if COMMANDS[name][0] == "train" else []), *more])


def logged_steps(folder):
    return [json.loads(line)["step"] for line in Path(folder, "log.jsonl").read_text().splitlines()]


def test_its_networks_give_what_they_gave(release):
    assert_outputs_as_stored("weights")


@pytest.mark.parametrize("name", COMMANDS)
def test_its_runs_resume_with_all_that_they_learnt(release, name):
    assert go_on(name) == 0
    assert not list(Path().rglob("set-aside-*"))
    assert_outputs_as_stored(name)


def test_its_interrupted_run_goes_further_with_its_optimiser(release):
    assert go_on("backbone", STEPS + 1) == 0
    assert logged_steps("backbone.run/backbone") == [1, 2, 3]
    adam = torch.load("backbone.run/backbone/checkpoint.pt")["optimiser"]["adam"]
    assert {state["step"].item() for state in adam.values()} == {STEPS + 1}


def test_a_part_that_a_file_lacks_comes_from_the_shipped_weights(release, monkeypatch):
    shipped = add_a_part(monkeypatch)
    chain = load_chain(Path("weights.safetensors"))
    assert (chain.config.extra_width, chain.config.vicm_width) == (5, 8)
    assert torch.equal(chain.extra.weight, shipped.extra.weight.half().float())
    newer = {
        name for name in chain.state_dict() if name.startswith(("denoiser", "colour", "judge", "blender"))
    }
    assert chain.supplied == {"extra.weight", "extra.bias", "backbone.extra", *newer}
    assert_outputs_as_stored("weights")


def test_its_run_survives_new_parts_and_tensors_and_another_upgrade(release, monkeypatch):
    shipped = add_a_part(monkeypatch)
    assert go_on("backbone") == 0
    assert_outputs_as_stored("backbone")
    assert go_on("backbone", STEPS + 1) == 0
    nn.init.normal_(shipped.extra.weight)
    save_chain(shipped, weights.SHIPPED)
    assert go_on("backbone", STEPS + 1) == 0
    assert logged_steps("backbone.run/backbone") == [1, 2, 3]
    assert not list(Path().rglob("set-aside-*"))


def test_an_option_newer_than_a_run_counts_as_its_default(release, capsys):
    record = Path("contrast.run/settings.json")
    settings = json.loads(record.read_text())
    del settings["seed"]
    record.write_text(json.dumps(settings | {"an_option_that_has_gone": 1}, sort_keys=True))
    assert go_on("contrast", STEPS, "--seed", "1") == 1
    assert "other settings (seed)" in capsys.readouterr().err
    assert go_on("contrast") == 0


def test_its_checkpoint_is_set_aside_if_it_began_from_other_weights(release):
    chain = load_chain(Path("weights.safetensors")).requires_grad_(False)
    chain.vicm.shape.bias += 0.1
    save_chain(chain, Path("contrast.run/start.safetensors"))
    assert go_on("contrast", 1) == 0
    for name in ("checkpoint.pt", "log.jsonl", "validation.jpg"):
        aside = Path("contrast.run/contrast/set-aside-1", name)
        assert aside.read_bytes() == (RELEASE / "contrast.run/contrast" / name).read_bytes()


def one_step(stage, folder, steps=1):
    fit(stage, Schedule(1e-3, steps=steps, validation_batches=0), folder, start_accelerator("cpu"))


def test_no_unusable_checkpoint_is_overwritten(tmp_path, caplog):
    def stage():
        return PhaseStage(tiny_chain(), corpus(), 1, 64)

    path = tmp_path / "checkpoint.pt"
    one_step(stage(), tmp_path)
    good, state = path.read_bytes(), torch.load(path)
    spoilers = {
        "damaged": lambda: path.write_bytes(good[: len(good) // 2]),
        "not one of varlide's": lambda: torch.save([1], path),
        "does not fit": lambda: torch.save(state | {"trained": {"chain.gone": torch.ones(1)}}, path),
    }
    for number, (reason, spoil) in enumerate(spoilers.items(), 1):
        spoil()
        before = path.read_bytes()
        one_step(stage(), tmp_path)
        assert (tmp_path / f"set-aside-{number}/checkpoint.pt").read_bytes() == before
        assert reason in caplog.messages[-1]
    torch.save(state | {"format": 99}, path)
    with pytest.raises(VarlideError, match="newer varlide"):
        one_step(stage(), tmp_path)
    assert torch.load(path)["format"] == 99


def test_a_tensor_that_a_stage_no_longer_trains_keeps_what_it_learnt(tmp_path):
    stages = [PhaseStage(tiny_chain(), corpus(), 1, 64) for _ in range(3)]
    for steps, stage in enumerate(stages, 1):
        stage.chain.vgpm.theta.requires_grad_(steps == 1)
        one_step(stage, tmp_path, steps)
    first, _, last = (stage.chain.vgpm.theta[0].weight for stage in stages)
    assert torch.equal(first, last) and not torch.equal(last, tiny_chain().vgpm.theta[0].weight)
