"""Train the paper's parts by Eq. 8-12 with no references, remove each in turn, and print one table."""

import argparse
import sys
import time
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from paper_claims_data import Pair, real, synthetic
from paper_claims_parts import PRECISION, CurveParts, DenoisingBackbone, PaperVicm, paper_vgpm
from paper_claims_training import Trainer, in_batches
from torch import Tensor

from varlide.errors import VarlideError
from varlide.evaluation.metrics import match_exposure, psnr
from varlide.media.formats import find_pictures
from varlide.models.chain import Chain
from varlide.models.vgpm import Vgpm
from varlide.models.weights import load_chain
from varlide.ops.tone import apply_tone

WHOLE = "All parts"
COLUMNS = ("psnr", "psnr_m")
Backbone = Callable[[Tensor], Tensor]


class Run(NamedTuple):
    vicm: PaperVicm
    backbone: Backbone
    vgpm: Vgpm | None


def train_runs(trainer: Trainer, shipped: Chain, seed: int) -> dict[str, Run]:
    """A row trains its own stage anew, and shares the others with the first row."""

    def vicm(structural: bool = True, **parts: bool) -> PaperVicm:
        torch.manual_seed(seed)
        return trainer.curves(PaperVicm(shipped.config.vicm_width, CurveParts(**parts)), structural)

    def vgpm(theta_b: bool) -> Vgpm:
        torch.manual_seed(seed)
        return trainer.phase(paper_vgpm(shipped.config.vgpm_width, theta_b), denoised)

    curves = vicm()
    toned = trainer.toned(curves)
    backbone = trainer.mix(toned)
    denoised = toned._replace(pictures=in_batches(backbone, toned.pictures))
    whole = Run(curves, backbone, vgpm(theta_b=True))
    return {
        WHOLE: whole,
        "No Ψ_p": whole._replace(vgpm=None),
        "No Θ_b: 8 steps": whole._replace(vgpm=vgpm(theta_b=False)),
        "λ = 0": whole._replace(backbone=backbone.without_frequency_rope()),
        "No Θ_v: 8 steps": whole._replace(vicm=vicm(theta_v=False)),
        "Constant v": whole._replace(vicm=vicm(v=False)),
        "No Ψ_I: shared curves": whole._replace(vicm=vicm(psi_i=False)),
        "No Ψ_I, constant v": whole._replace(vicm=vicm(psi_i=False, v=False)),
        "Curves by Eq. 8 alone": whole._replace(vicm=vicm(structural=False)),
        "Control: supervised deblurring": whole._replace(
            backbone=partial(shipped.sharpen, precision=PRECISION)
        ),
    }


@torch.no_grad()
def score(runs: dict[str, Run], pairs: Sequence[Pair]) -> dict[str, np.ndarray]:
    """Pictures×COLUMNS for each run."""
    references = torch.cat([pair.reference for pair in pairs])
    blur = torch.cat([pair.scores[:, 1] for pair in pairs])

    @lru_cache(1)
    def before_vgpm(vicm: PaperVicm, backbone: Backbone) -> Tensor:
        toned = [
            apply_tone(pair.dark, vicm(pair.overview, pair.scores[:, 0]).tone, pair.box, pair.whole)
            for pair in pairs
        ]
        return in_batches(backbone, torch.cat(toned))

    def figures(vicm: PaperVicm, backbone: Backbone, vgpm: Vgpm | None) -> np.ndarray:
        result = before_vgpm(vicm, backbone)
        result = (in_batches(lambda *batch: vgpm(*batch)[0], result, blur) if vgpm else result).clamp(0, 1)
        matched = match_exposure(result, references)
        return torch.stack([psnr(result, references), psnr(matched, references)], dim=1).numpy()

    return {row: figures(*run) for row, run in runs.items()}


@torch.no_grad()
def learnt(run: Run, pairs: Sequence[Pair]) -> str:
    """Where training left the parts. A part that never moved has not been tested."""
    steps = [run.vicm(pair.overview, pair.scores[:, 0]).steps.item() for pair in pairs]
    turn = np.mean([run.vgpm(pair.reference, pair.scores[:, 1])[1].abs().mean().item() for pair in pairs])
    mix = run.backbone.backbone.transformer.mix.item()
    return f"n_v is {min(steps):.1f} to {max(steps):.1f}, λ {mix:.3f}, and the phase turns by {turn:.1e} rad"


def standard_error(changes: np.ndarray) -> float:
    """Of the mean of seeds×pictures, were both drawn anew. Their interaction counts twice, to be safe."""
    means = [changes.mean(axis) for axis in (0, 1)]
    return float(np.sqrt(sum(each.var(ddof=1) / len(each) for each in means if len(each) > 1)))


def table(sets: Sequence[tuple[str, dict[str, np.ndarray]]]) -> str:
    """From each set's seeds×pictures×COLUMNS by row: the first row in dB, the others as changes from it."""

    def cell(rows: dict[str, np.ndarray], row: str, column: int) -> str:
        if row == WHOLE:
            return f"{rows[row][..., column].mean():.2f}"
        changes = (rows[row] - rows[WHOLE])[..., column]
        return f"{changes.mean():+z.2f}±{standard_error(changes):.2f}"

    heads = ["Run", *(f"{name} {column}" for name, _ in sets for column in COLUMNS)]
    body = [
        [row, *(cell(rows, row, column) for _, rows in sets for column in range(len(COLUMNS)))]
        for row in sets[0][1]
    ]
    return "\n".join(f"|{'|'.join(cells)}|" for cells in (heads, ["---"] * len(heads), *body))


def compare(arguments: argparse.Namespace, shipped: Chain) -> str:
    side, paths = arguments.side, find_pictures(arguments.photos)
    if len(paths) < (needed := arguments.training + arguments.held_out):
        raise VarlideError(f"{arguments.photos}: holds {len(paths)} photos, and {needed} are needed")
    chosen = [paths[index] for index in np.random.default_rng(0).permutation(len(paths))[:needed]]
    sets = [(folder.name, real(folder, shipped.student, 2 * side)) for folder in arguments.sets]
    training = synthetic(chosen[: arguments.training], shipped.student, 3 * side, side, seed=0)
    held_out = synthetic(chosen[arguments.training :], shipped.student, 3 * side, 2 * side, seed=1)
    sets.insert(0, ("synthetic", held_out))
    backbone = DenoisingBackbone(shipped, torch.cat([pair.reference for pair in training[:16]]))
    trainer, scored = Trainer(training, backbone, arguments.steps), [[] for _ in sets]
    for seed in range(arguments.seeds):
        runs = train_runs(trainer, shipped, seed)
        for seeds, (_, pairs) in zip(scored, sets, strict=True):
            seeds.append(score(runs, pairs))
        so_far = table(
            [
                (name, {row: np.stack([rows[row] for rows in seeds]) for row in runs})
                for seeds, (name, _) in zip(scored, sets, strict=True)
            ]
        )
        print(f"Seed {seed}: {learnt(runs[WHOLE], held_out)}.", file=sys.stderr)
        print(f"After {time.process_time() / 60:.1f} CPU-minutes:\n{so_far}", file=sys.stderr, flush=True)
    return so_far


def parse(words: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("photos", type=Path, help="a folder of clean photos, to be darkened and shaken")
    parser.add_argument(
        "sets", type=Path, nargs="*", help="folders that `varlide eval` reads, with references"
    )
    parser.add_argument(
        "--weights", type=Path, help="for the backbone and the scores, if not the shipped ones"
    )
    parser.add_argument("--seeds", type=int, default=3, help="runs of each row")
    parser.add_argument("--steps", type=int, default=200, help="of each training")
    parser.add_argument(
        "--side", type=int, default=128, choices=(64, 128, 256, 512), help="of a training crop"
    )
    parser.add_argument("--training", type=int, default=160, help="photos to train on")
    parser.add_argument("--held-out", type=int, default=24, help="photos to score on")
    arguments = parser.parse_args(words)
    if min(arguments.seeds, arguments.steps, arguments.training, arguments.held_out) < 1:
        parser.error("every count must be 1 or more")
    return arguments


if __name__ == "__main__":
    arguments = parse()
    try:
        print(compare(arguments, load_chain(arguments.weights).requires_grad_(False)))
    except VarlideError as error:
        raise SystemExit(str(error)) from error
