"""A stand-in with `Restorer`'s interface and results that a test can work out by hand."""

import threading
from typing import NamedTuple

from varlide.media.depth import full_scale
from varlide.models.assessor import Scores


class Analysis(NamedTuple):
    gain: float
    scores: Scores


class GainRestorer:
    """Multiplies a picture to the wanted mean. Clear `running` to hold every render until it is set."""

    device = "cpu"

    def __init__(self):
        self.running = threading.Event()
        self.running.set()
        self.renders = 0

    def analyse(self, pixels, options, previous=None, inertia=0.0):
        mean = max(float(pixels.mean()) / full_scale(pixels.dtype), 0.01)
        wanted = {"auto": 0.35, "off": mean}.get(options.exposure, options.exposure)
        gain = wanted / mean
        if previous is not None:
            gain += inertia * (previous.gain - gain)
        return Analysis(gain, Scores(mean, 0.25))

    def render(self, pixels, analysis, options, region=None, progress=None, kept=None):
        if progress:
            progress(1, 2)
        assert self.running.wait(20)
        if progress:
            progress(2, 2)
        self.renders += 1
        if region:
            left, top, width, height = region
            pixels = pixels[top : top + height, left : left + width]
        return (pixels * analysis.gain).clip(0, full_scale(pixels.dtype)).astype(pixels.dtype)

    def __call__(self, pixels, options):
        return self.render(pixels, self.analyse(pixels, options), options)
