"""Measure `varlide adapt` on a synthetic camera unlike the training data.

The camera has a steeper tone curve and a green cast. A third of the photos are kept out as test pairs.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from scenes import spoil

from varlide import Restorer
from varlide.cli.main import run
from varlide.evaluation.datasets import find_dataset
from varlide.evaluation.scoring import evaluate_dataset
from varlide.media.formats import find_pictures
from varlide.media.picture import rgb_bytes
from varlide.media.pictures import read_picture


def shoot(photo: np.ndarray, chance: np.random.Generator) -> np.ndarray:
    seen = 255 * (photo / 255) ** 1.2 * [0.8, 1.0, 0.82]
    stops, shake, degrees = chance.uniform([2.5, 0, 0], [5, 12, 180])
    return spoil(seen.round().astype(np.uint8), stops, shake, degrees=degrees)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of 12 or more clean photos")
    chance = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for part in ("own", "test/low", "test/ref"):
            (folder / part).mkdir(parents=True)
        for index, path in enumerate(find_pictures(parser.parse_args().photos)):
            photo = rgb_bytes(read_picture(path).pixels)
            Image.fromarray(shoot(photo, chance)).save(
                folder / ("own" if index % 3 else "test/low") / f"{index}.png"
            )
            if index % 3 == 0:
                Image.fromarray(photo).save(folder / f"test/ref/{index}.png")
        adapted = folder / "adapted.safetensors"
        if status := run(["adapt", str(folder / "own"), "-o", str(adapted)]):
            raise SystemExit(status)
        for label, weights in (("shipped", None), ("adapted", adapted)):
            summary = evaluate_dataset(find_dataset(folder / "test"), Restorer.load(weights)).summary
            print(f"{label}: psnr_m {summary['psnr_m']:.2f}, ssim_m {summary['ssim_m']:.3f}")
