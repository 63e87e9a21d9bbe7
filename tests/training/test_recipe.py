"""The two recipes in miniature: one step of each stage, on tiny networks."""

import json
from pathlib import Path

import pytest
import torch
from PIL import Image
from tiny import SMALL_VALIDATION, photos, tiny_chain

from varlide.models.weights import load_chain
from varlide.training import pretraining

MINIATURE = ["--steps", "1", "--side", "64", "--batch", "1", "--device", "cpu", *SMALL_VALIDATION]


@pytest.fixture
def recipe(folder, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "scripts")
    import recipe

    Image.fromarray(photos()[1]).resize((1400, 600)).save("photos/large.jpg")
    monkeypatch.setattr(recipe, "load_chain", tiny_chain)
    monkeypatch.setattr("varlide.models.chain.ChainConfig", lambda: tiny_chain().config)
    # The student needs a VLM, and has tests of its own.
    monkeypatch.setattr(pretraining, "train_student", lambda *_: None)
    return recipe


def test_from_nothing_every_stage_runs_and_a_second_call_repeats_none(recipe):
    def steps():
        logs = sorted(Path("work").glob("*.run/*/log.jsonl"))
        return [(log.parent.name, json.loads(line)["step"]) for log in logs for line in log.open()]

    assert recipe.main(["scratch", "photos", "work", *MINIATURE]) == 0
    first, weights = steps(), load_chain(Path("work/weights.safetensors")).state_dict()
    assert sorted(first) == sorted(
        (stage, 1) for stage in [*pretraining.STAGES, "judge"] if stage != "student"
    )
    assert len(list(Path("work/corpus/own-size").iterdir())) == 2
    assert recipe.main(["scratch", "photos", "work", *MINIATURE]) == 0
    assert steps() == first
    torch.testing.assert_close(load_chain(Path("work/weights.safetensors")).state_dict(), weights)


def test_the_shipped_recipe_trains_the_newer_networks_and_no_other(recipe):
    assert recipe.main(["shipped", "photos", "work", *MINIATURE, "--rate", "0.1"]) == 0
    start, end = (load_chain(Path(f"work/{name}.safetensors")).state_dict() for name in ("0", "weights"))
    moved = {name.partition(".")[0] for name in start if not torch.equal(start[name], end[name])}
    assert moved == set(recipe.NEWER_THAN_0_1_0)
