"""A stand-in with `Restorer`'s interface and results that a test can work out by hand."""

import threading
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from varlide.media.depth import full_scale
from varlide.models.assessor import Scores


class Analysis(NamedTuple):
    gain: float
    scores: Scores
    tone: SimpleNamespace
    shake = SimpleNamespace(description="shake of about 23 px")
    notes = ()


class GainRestorer:
    """Multiplies a picture to the wanted mean. Clear `running` to hold every render until it is set."""

    device = "cpu"

    def __init__(self, auto_mean=0.35):
        self.auto_mean = auto_mean
        self.running = threading.Event()
        self.running.set()
        self.renders = 0

    def analyse(self, pixels, options, previous=None, inertia=0.0):
        mean = max(float(pixels.mean()) / full_scale(pixels.dtype), 0.01)
        wanted = {"auto": self.auto_mean, "off": mean}.get(options.exposure, options.exposure)
        gain = 2**options.ev * wanted / mean
        if previous is not None:
            gain += inertia * (previous.gain - gain)
        shadows = 0.4 if options.shadows == "auto" else options.shadows
        tone = SimpleNamespace(mean=np.array([wanted]), shadows=np.array([shadows]))
        return Analysis(gain, Scores(mean, 0.25), tone)

    def render(self, pixels, analysis, options, region=None, progress=None, kept=None):
        if progress:
            progress(1, 2)
        assert self.running.wait(60)
        if progress:
            progress(2, 2)
        self.renders += 1
        if region:
            left, top, width, height = region
            pixels = pixels[top : top + height, left : left + width]
        return (pixels * analysis.gain).clip(0, full_scale(pixels.dtype)).astype(pixels.dtype)

    def __call__(self, pixels, options):
        return self.render(pixels, self.analyse(pixels, options), options)
