"""The share of a backbone step that goes into making its batch, on this machine's device."""

import argparse
from collections import Counter
from pathlib import Path

import torch
from speed import now

from varlide.devices import pick_device
from varlide.media.formats import find_pictures
from varlide.models.weights import load_chain
from varlide.training.corpus import read_small
from varlide.training.optimiser import Optimiser
from varlide.training.pretraining import objective_for, split
from varlide.training.settings import Training

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("photos", type=Path)
parser.add_argument("--steps", type=int, default=27, help="on a CPU, 27 steps use up one set of pictures")
arguments, device = parser.parse_args(), pick_device(None)
torch.set_flush_denormal(True)
photos = split([read_small(path) for path in find_pictures(arguments.photos)[:200]], device)
stage = objective_for("backbone", load_chain(), photos, Training()).to(
    device, memory_format=torch.channels_last
)
optimiser, spent = Optimiser(stage, muon=True), Counter()

with torch.no_grad():
    # A pool renews faster until it is full.
    for _ in range(240 if device.type == "cpu" else 3):
        stage.batch(validation=False)
for _ in range(arguments.steps):
    start = now()
    with torch.no_grad():
        batch = stage.batch(validation=False)
    made = now()
    stage.zero_grad()
    stage(batch).loss.backward()
    optimiser.step()
    spent.update(batch=made - start, step=now() - start)
print(f"{spent['step'] / arguments.steps:.3f} s a step, {spent['batch'] / spent['step']:.0%} for its batch")
