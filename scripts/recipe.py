"""Make the weights from the training photos. The same command goes on after a kill.

    python scripts/download_photos.py PHOTOS
    python scripts/recipe.py scratch PHOTOS/train WORK   # every stage from nothing, in 25 minutes
    python scripts/recipe.py shipped PHOTOS/train WORK   # the steps from 0.1.0's weights to the shipped ones

The result is WORK/weights.safetensors. Further options go to each `varlide train`, in place of the recipe's.
"""

import argparse
import shutil
import sys
from pathlib import Path

import torch
from pack_photos import pack_all

from varlide.cli.main import run
from varlide.models.chain import Chain
from varlide.models.weights import load_chain, save_chain

# A step is its folder of the corpus, and its options. Only the judge learns from photos at their own size:
# their grain would teach the other stages to keep noise.
RECIPES = {
    "scratch": [
        ("clean", {"--minutes": 24, "--compile": torch.cuda.is_available()}),
        (".", {"--stage": "judge", "--minutes": 1}),
    ],
    "shipped": [
        ("clean", {"--stage": "denoiser", "--steps": 9400}),
        (".", {"--stage": "judge", "--steps": 4000}),
        ("clean", {"--stage": "colour", "--steps": 1800}),
        ("clean", {"--stage": "blender", "--steps": 4200}),
        ("clean", {"--stage": "denoiser", "--steps": 9100, "--rate": 0.0012, "--seed": 1}),
    ],
}
NEWER_THAN_0_1_0 = ("denoiser", "colour", "judge", "blender")


def write_start(path: Path) -> None:
    """0.1.0's networks, which ship unchanged, and random weights for the newer ones."""
    chain = load_chain()
    torch.manual_seed(0)
    fresh = Chain(chain.config)
    for name in NEWER_THAN_0_1_0:
        chain.set_submodule(name, fresh.get_submodule(name))
    save_chain(chain, path)


def words(options: dict[str, object]) -> list[str]:
    return [name if value is True else f"{name}={value}" for name, value in options.items() if value]


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("recipe", choices=RECIPES)
    parser.add_argument("photos", type=Path)
    parser.add_argument("work", type=Path)
    given, further = parser.parse_known_args(arguments)
    corpus, start = given.work / "corpus", given.work / "0.safetensors"
    pack_all(given.photos, corpus)
    if given.recipe == "shipped":
        write_start(start)
    for number, (folder, options) in enumerate(RECIPES[given.recipe], 1):
        output = given.work / f"{number}.safetensors"
        options = {
            "--minutes": 600,
            **options,
            **({"--weights": start} if start.exists() else {"--scratch": True}),
        }
        kept = {name: value for name, value in options.items() if name not in further}
        if status := run(["train", str(corpus / folder), "-o", str(output), *words(kept), *further]):
            return status
        start = output
    shutil.copyfile(start, given.work / "weights.safetensors")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
