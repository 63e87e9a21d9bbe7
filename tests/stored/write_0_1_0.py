"""How 0.1.0/ was written. Run it with that release's src (commit 1bfedb5) and tests/kits on PYTHONPATH.

Each run's start.safetensors holds the same as weights.safetensors, so only that is kept.
"""

import os
import shutil
import tempfile
from functools import partial
from pathlib import Path
from unittest.mock import patch

import torch
from safetensors.torch import load_file, save_file
from stored import COMMANDS, PLACEHOLDER, STEPS, STORED, command, network_outputs, write_photos

from varlide.cli.main import run
from varlide.models.chain import Chain, ChainConfig
from varlide.models.compact import CompactConfig
from varlide.models.quantiser import QuantiserConfig
from varlide.models.transformer import TransformerConfig
from varlide.models.weights import FORMAT, load_chain, save_chain
from varlide.training import loop, pretraining


@torch.no_grad()
def write_weights():
    torch.manual_seed(0)
    backbone = CompactConfig(
        widths=(8, 8, 8, 16),
        encoder_depths=(1, 1, 1, 1),
        decoder_depths=(1, 1, 1, 1),
        blur_width=4,
        quantiser=QuantiserConfig(codes=16, channels=4, sides=(1, 2, 4), filters=(0, 0, None)),
        transformer=TransformerConfig(width=16, depth=1, heads=2),
    )
    chain = Chain(ChainConfig(vicm_width=8, second_opinion_width=16, vgpm_width=4, backbone=backbone))
    # Layers that start near zero would hide what comes before them.
    for parameter in chain.parameters():
        parameter += 0.02 * torch.randn_like(parameter)
    chain.vgpm.estimator.maps.bias += 4
    save_chain(chain, Path("weights.safetensors"))


def train_until_interrupted(name):
    """As if Ctrl-C came just after a checkpoint."""
    save = loop._Run.save

    def save_then_stop(self):
        figures = save(self)
        if self.step == STEPS:
            raise KeyboardInterrupt
        return figures

    often = partial(loop.Schedule, checkpoint_seconds=0)
    with patch.object(loop._Run, "save", save_then_stop), patch.object(pretraining, "Schedule", often):
        assert run(command(name, steps=50)) == 130


if __name__ == "__main__":
    assert FORMAT == "4"
    target = STORED.resolve() / "0.1.0"
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_photos()
        write_weights()
        shutil.copy("weights.safetensors", target)
        for name, words in COMMANDS.items():
            if words[0] == "train":
                train_until_interrupted(name)
            else:
                assert run(command(name)) == 0
            start, weights = load_file(f"{name}.run/start.safetensors"), load_file("weights.safetensors")
            torch.testing.assert_close(start, weights, atol=0, rtol=0)
            kept = target / f"{name}.run"
            shutil.copytree(kept.name, kept, ignore=shutil.ignore_patterns("start.safetensors"))
            settings = kept / "settings.json"
            settings.write_text(settings.read_text().replace(str(Path.cwd()), PLACEHOLDER))
            # With no steps left, the command only writes what the checkpoint holds.
            assert run(command(name)) == 0
        outputs = {
            f"{name}/{key}": value.contiguous()
            for name in ("weights", *COMMANDS)
            for key, value in network_outputs(load_chain(Path(f"{name}.safetensors"))).items()
        }
        save_file(outputs, target / "outputs.safetensors")
