"""Made-up photos, and a stand-in for the model that is quick and easy to predict."""

import json
import shutil
import subprocess
from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

Scores = namedtuple("Scores", "visibility blur")

XMP = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    b'<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/" dc:source="harbour at night"/>'
    b"</rdf:RDF></x:xmpmeta>"
)


class Inverter:
    """Returns the negative."""

    device = "cpu"

    def analyse(self, pixels, options, previous=None, inertia=0.0):
        return SimpleNamespace(
            scores=Scores(0.25, 0.5), shake=SimpleNamespace(description="no shake"), notes=[]
        )

    def render(self, pixels, analysis, options, region=None, progress=None):
        if progress:
            progress(1, 1)
        return (1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max) - pixels


def scene(channels=3, dtype=np.uint8, height=48, width=64):
    """Smooth ramps, different in each channel and each corner."""
    y, x = np.mgrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
    planes = np.stack([0.1 + 0.6 * x + 0.2 * y, 0.2 + 0.5 * y, 0.6 - 0.3 * x * y, 1 - 0.5 * x], axis=2)
    return np.rint(planes[..., :channels] * np.iinfo(dtype).max).astype(dtype)


def camera_exif(orientation=1):
    exif = Image.Exif()
    exif.update({Base.Make: "Lantern", Base.Orientation: orientation, Base.Copyright: "© Zoë".encode()})
    exif.update({Base.XResolution: 300, Base.YResolution: 300, Base.ResolutionUnit: 2})
    exif[IFD.Exif] = {Base.DateTimeOriginal: "2024:11:05 23:41:07", Base.ExifImageWidth: 9999}
    exif[IFD.GPSInfo] = {GPS.GPSLatitudeRef: "N", GPS.GPSLatitude: (12.0, 34.0, 56.0)}
    return exif.tobytes()


def save(path, pixels=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(scene() if pixels is None else pixels).save(path, **options)
    return path


def exiftool(*arguments):
    """Its output as bytes."""
    if not shutil.which("exiftool"):
        pytest.skip("exiftool is not installed")
    return subprocess.run(
        ["exiftool", "-overwrite_original", *arguments], check=True, capture_output=True
    ).stdout


def tags_of(path, *options):
    return json.loads(exiftool("-json", "-n", *options, path))[0]


def distance(first, second):
    """The mean absolute difference, in 8-bit levels."""
    first, second = (np.atleast_3d(np.asarray(pixels)) for pixels in (first, second))
    assert first.shape == second.shape
    return np.abs(first / np.iinfo(first.dtype).max - second / np.iinfo(second.dtype).max).mean() * 255
