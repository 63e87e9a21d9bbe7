"""Show that a 12 MP photo with a long shake is deblurred, and that tiles leave no seams."""

from unittest.mock import patch

import numpy as np
import torch
from scenes import mosaic, spoil
from skimage.metrics import peak_signal_noise_ratio as decibels

from varlide import Options, Restorer
from varlide.engine import grid
from varlide.engine.render import render_whole
from varlide.evaluation.metrics import psnr


def long_shakes(restorer: Restorer) -> None:
    sharp = mosaic(4032, 3024, zoom=3)
    for length in (50, 100):
        blurred = spoil(sharp, stops=0, shake=length, noise=3)
        denoised, restored = (restorer(blurred, exposure="off", deblur=deblur) for deblur in (0, 1))
        figures = (decibels(picture, sharp) for picture in (blurred, denoised, restored))
        print("12 MP, {} px shake: {:.2f} dB, denoised {:.2f}, deblurred too {:.2f}".format(length, *figures))


@torch.no_grad()
def seams(restorer: Restorer) -> None:
    down, across = np.mgrid[:1024, :2048]
    lamp = 600 * np.exp(-((down - 500) ** 2 + (across - 1000) ** 2) / 30**2)
    gradient = (40 + across / 14 + lamp).clip(0, 255).astype(np.uint8)[..., None].repeat(3, 2)
    for name, scene in (("gradient with a lamp", gradient), ("photos", mosaic(2048, 1024))):
        results = []
        for side in (512, 2048):
            with patch.object(grid, "TILE", side):
                analysis = restorer.analyse(spoil(scene), Options())
                results.append(render_whole(restorer.chain, restorer.precision, analysis, Options()))
        step = (results[0] - results[1]).mean((0, 1, 2)).diff().abs().max() * 255
        print(f"{name}: tiled against untiled {psnr(*results).item():.1f} dB, largest step {step:.3f} levels")


if __name__ == "__main__":
    loaded = Restorer.load()
    seams(loaded)
    long_shakes(loaded)
