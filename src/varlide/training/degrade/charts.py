"""Drawn pictures with what photo collections hold too little of: lettering, grilles, flat colour."""

import random
import string
from itertools import product

import numpy as np
from PIL import Image, ImageDraw, ImageFont

SIDE = 384
OVERSAMPLING = 2


def _colour(chance: random.Random) -> tuple[int, ...]:
    grey, colourfulness = chance.uniform(0, 255), chance.random() ** 1.5
    return tuple(round(grey + colourfulness * (chance.uniform(0, 255) - grey)) for _ in range(3))


def _sign(chance: random.Random, side: int) -> Image.Image:
    size = (chance.randint(side // 8, side // 2), chance.randint(side // 12, side // 2))
    sign = Image.new("RGBA", size, (*_colour(chance), chance.choice([0, 255, 255])))
    draw, ink, pitch = ImageDraw.Draw(sign), _colour(chance), round(14 * 7 ** (chance.random() ** 1.5))
    kind = chance.random()
    if kind < 0.65:
        letters = chance.choice([string.ascii_uppercase, string.ascii_lowercase, string.digits]) + "   "
        text = "\n".join(
            "".join(chance.choices(letters, k=2 * size[0] // pitch)) for _ in range(size[1] // pitch)
        )
        weight = chance.randint(0, pitch // 24)
        draw.multiline_text((4, 0), text, ink, ImageFont.load_default(pitch), stroke_width=weight)
    elif kind < 0.85:
        bar = chance.randint(2, pitch // 2)
        for left in range(0, size[0], pitch):
            draw.rectangle((left, 0, left + bar, size[1]), ink)
    else:
        draw.ellipse((0, 0, *size), ink)
    angle = chance.choice([0, 90]) + chance.gauss(0, 12)
    return sign.rotate(angle, Image.Resampling.BILINEAR, expand=True)


def mosaic(chance: random.Random) -> Image.Image:
    """Tiles, windows or a code. Equal cells of random colour have the spectrum of a motion blur."""
    side, pitch = 3 * SIDE * OVERSAMPLING // 2, round(16 * 7 ** chance.random())
    height, gap = (
        round(pitch * chance.choice([1, 1, chance.uniform(0.5, 2)])),
        chance.choice([0, 0, 0.1, 0.3]),
    )
    palette = [_colour(chance) for _ in range(chance.choice([2, 4, 64]))]
    canvas = Image.new("RGB", (side, side), _colour(chance))
    draw = ImageDraw.Draw(canvas)
    for top, left in product(range(0, side, height), range(0, side, pitch)):
        draw.rectangle(
            (left, top, left + pitch * (1 - gap), top + height * (1 - gap)), chance.choice(palette)
        )
    turned = canvas.rotate(chance.choice([0, chance.uniform(-45, 45)]), Image.Resampling.BILINEAR)
    return turned.crop((side // 6, side // 6, 5 * side // 6, 5 * side // 6))


def chart(backdrop: np.ndarray, chance: random.Random) -> np.ndarray:
    """Signs over a photo, a mosaic or a flat colour, as H×W×3 bytes."""
    side = SIDE * OVERSAMPLING
    kind = chance.random()
    if kind < 0.45:
        canvas, signs = mosaic(chance), chance.randint(0, 3)
    elif kind < 0.55:
        canvas, signs = Image.new("RGB", (side, side), _colour(chance)), chance.randint(0, 6)
    else:
        canvas, signs = Image.fromarray(backdrop).resize((side, side)), chance.randint(6, 24)
    for _ in range(signs):
        sign = _sign(chance, side)
        canvas.paste(sign, (chance.randint(-side // 8, side), chance.randint(-side // 8, side)), sign)
    return np.array(canvas.resize((SIDE, SIDE), Image.Resampling.LANCZOS))
