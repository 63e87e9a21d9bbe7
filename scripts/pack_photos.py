"""Pack the training photos into the corpus that `recipe.py` trains on.

CORPUS/clean holds the small photos and the large ones shrunk, which rids them of their own grain.
CORPUS/own-size holds crops of the large ones, with the lens softness and bokeh that are not motion.
"""

import random
import shutil
from pathlib import Path

from PIL import Image, ImageOps

from varlide.media.formats import find_pictures

SHRUNK, CROP, CROPS = 1280, 576, 2


def pack(path: Path, corpus: Path) -> None:
    photo, name = Image.open(path), f"{path.parent.name}-{path.stem}"
    if max(photo.size) <= SHRUNK:
        shutil.copyfile(path, corpus / "clean" / f"{name}{path.suffix}")
        return
    photo, chance = ImageOps.exif_transpose(photo).convert("RGB"), random.Random(path.name)
    for index in range(CROPS):
        left, top = (chance.randint(0, max(0, side - CROP)) for side in photo.size)
        crop = photo.crop((left, top, left + CROP, top + CROP))
        crop.save(corpus / "own-size" / f"{name}-{index}.webp", quality=90, method=2)
    photo.thumbnail((SHRUNK, SHRUNK), Image.Resampling.LANCZOS)
    photo.save(corpus / "clean" / f"{name}.webp", quality=92, method=2)


def pack_all(photos: Path, corpus: Path) -> None:
    """Once: the corpus gets its name when it is whole."""
    if corpus.exists():
        return
    partial = corpus.with_suffix(".partial")
    for folder in ("clean", "own-size"):
        (partial / folder).mkdir(parents=True, exist_ok=True)
    for picture in find_pictures(photos):
        pack(picture, partial)
    partial.rename(corpus)
