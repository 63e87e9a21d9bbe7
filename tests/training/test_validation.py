import json
import subprocess
import sys
from pathlib import Path

import torch
from tiny import SMALL_VALIDATION, corpus, tiny_chain

from varlide.cli.main import run
from varlide.engine import coarse_to_fine, denoising, shake
from varlide.models.weights import load_chain
from varlide.training.settings import Training
from varlide.training.validation import SHAKES, RenderedValidation


def test_the_largest_picture_and_its_shake_call_for_every_level():
    side, coarsest = Training().validation_side, 2 ** (coarse_to_fine.MAX_LEVELS - 1)
    smaller, share = SHAKES[-1]
    assert side / smaller / coarsest >= coarse_to_fine.MIN_LEVEL_SIDE
    assert share * side / smaller / coarsest > coarse_to_fine.LONG_MOTION
    assert (side / smaller) ** 2 > shake.JUDGED_PIXELS


def test_it_sees_a_fault_that_lies_in_the_renderer_alone(monkeypatch):
    validation, chain = RenderedValidation(corpus().held_out, 256), load_chain()
    sound = validation(chain)
    assert sound["unshaken_gain"] > 0 and sound["shaken_gain"] > 0
    assert all(parameter.requires_grad for parameter in chain.parameters())
    pad = denoising.pad_to_multiple
    monkeypatch.setattr(denoising, "pad_to_multiple", lambda *call: pad(*call).roll(1, 3))
    assert validation(chain)["unshaken_gain"] < -3


def test_a_chain_that_blows_up_does_not_end_its_training(caplog):
    chain = tiny_chain().requires_grad_(False)
    chain.denoiser.unet.head.bias.fill_(torch.nan)
    assert RenderedValidation(corpus().held_out, 64)(chain) == {}
    assert "not finite" in caplog.text


def test_train_logs_both_gains(folder):
    assert run(["train", *folder, *SMALL_VALIDATION, "--stage", "phase", "--steps", "1"]) == 0
    assert {"shaken_gain", "unshaken_gain"} < json.loads(
        Path("trained.run/phase/log.jsonl").read_text()
    ).keys()


def test_training_from_arrays_needs_no_codec():
    script = """
import sys, varlide.training.pretraining, varlide.training.validation
assert not {"pyvips", "simplejpeg", "av", "rawpy", "pillow_heif"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
