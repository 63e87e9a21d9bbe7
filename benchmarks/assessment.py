"""Rank correlations of the student and its teacher with the truth and with each other, on held-out photos.

    python benchmarks/assessment.py PHOTOS LABELS [--weights FILE]

PHOTOS is the folder that the student was trained from. LABELS caches the teacher's scores: the
`labels` folder of that training run, or a new one.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from scipy.stats import spearmanr
from torch.nn import functional

from varlide.media.formats import find_pictures
from varlide.models.assessor import VIEW
from varlide.models.weights import load_chain
from varlide.training.corpus import read_small
from varlide.training.pretraining import split
from varlide.training.stages.labels import Labeller
from varlide.training.stages.student import Distillation


def correlation(first, second):
    """Spearman's, with a 90% bootstrap interval."""
    draws = np.random.default_rng(0).integers(len(first), size=(1000, len(first)))
    low, high = np.quantile([spearmanr(first[draw], second[draw])[0] for draw in draws], [0.05, 0.95])
    return f"{spearmanr(first, second)[0]:.2f} ({low:.2f} to {high:.2f})"


def print_row(name, first, second):
    cells = (correlation(*pair) for pair in zip(np.asarray(first).T, np.asarray(second).T, strict=True))
    print(f"| {name} | {len(first)} | {' | '.join(cells)} |", flush=True)


def resized(views, side):
    return functional.interpolate(views, (side, side), mode="bilinear", antialias=True)


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--weights", type=Path)
    parser.add_argument("--crops", type=int, default=24, help="views that the teacher also scores cropped")
    arguments, recipe, cpu = parser.parse_args(), Distillation(), torch.device("cpu")

    photos = [read_small(path) for path in find_pictures(arguments.photos)]
    held_out = split(photos, cpu).held_out
    labeller = Labeller(recipe.teacher, arguments.labels)
    views, teacher, truth = labeller.label(held_out, recipe.held_out_labels)
    views, student = views / 255, load_chain(arguments.weights).student
    scores = student(views)

    drift = (student(resized(views, 128)) - scores)[:, 0].abs().max()
    print(f"{len(views)} degraded crops of {len(held_out.photos)} held-out photos.")
    print(f"The student's visibility moves by at most {drift:.3f} on a 128 px view.\n")
    print("| Rank correlation | Views | Visibility | Blur |\n|---|---|---|---|")
    print_row("VLM with the truth", teacher, truth)
    print_row("Student with the truth", scores, truth)
    print_row("Student with the VLM", scores, teacher)

    def scored(top, left, side):
        crops = resized(views[: arguments.crops, :, top : top + side, left : left + side], VIEW)
        cache = arguments.labels / f"crops-{len(crops)}-{crops.double().sum():.0f}.npy"
        if not cache.exists():
            np.save(cache, labeller.teacher(cpu)(crops).numpy())
        return np.load(cache)

    few, half = slice(arguments.crops), VIEW // 2
    print_row("VLM with itself, cropped to three quarters", teacher[few], scored(0, 0, VIEW * 3 // 4))
    print_row("VLM with itself, on opposite quadrants", scored(0, 0, half), scored(half, half, half))
    print_row("Student with the VLM on those views", scores[few], teacher[few])


if __name__ == "__main__":
    main()
