"""Redraw the docs' pictures from the shipped weights: PYTHONPATH=benchmarks python docs/images/draw.py"""

from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw
from scenes import spoil
from skimage import data

from varlide import Options, Restorer
from varlide.ops.colour import as_bytes

HERE = Path(__file__).parent


def sheet(panels: dict[str, np.ndarray], columns: int, name: str) -> None:
    height, width = next(iter(panels.values())).shape[:2]
    canvas = Image.new("RGB", (columns * width, len(panels) // columns * height))
    for index, (caption, pixels) in enumerate(panels.items()):
        panel = Image.fromarray(pixels).resize((width, height), Image.Resampling.BICUBIC)
        ImageDraw.Draw(panel).text(
            (10, 8), caption, "white", font_size=18, stroke_width=2, stroke_fill="black"
        )
        canvas.paste(panel, (index % columns * width, index // columns * height))
    canvas.save(HERE / name, quality=88)


def as_pixels(picture: torch.Tensor) -> np.ndarray:
    return as_bytes(picture[0]).permute(1, 2, 0).cpu().numpy()


@torch.no_grad()
def main() -> None:
    Image.fromarray(spoil(data.astronaut(), stops=4.5, shake=14)).save(HERE / "sample.jpg", quality=96)
    dark, restorer, seen = np.asarray(Image.open(HERE / "sample.jpg")), Restorer.load(), []
    restorer.chain.blender.register_forward_pre_hook(lambda _module, inputs: seen.append(inputs))
    restored, analysis = restorer(dark), restorer.analyse(dark, Options())
    toned, denoised, sharp, deconvolved = seen[0]
    sheet({"before": dark, "after": restored}, 2, "before-after.jpg")
    panels = {
        f"input: v {analysis.scores.visibility:.2f}, {analysis.shake.description}": dark,
        "tone": as_pixels(toned),
        "denoiser": as_pixels(denoised),
        "backbone": as_pixels(sharp),
        "fitted path": as_pixels(deconvolved.picture),
        "blend: the result": restored,
    }
    sheet(panels, 3, "stages.jpg")


if __name__ == "__main__":
    main()
