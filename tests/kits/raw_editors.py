"""How real RAW converters render a file with no tone curve, as linear sRGB."""

import os
import subprocess
import tempfile
from pathlib import Path

import rawpy
import tifffile

from varlide.media.colour.srgb import srgb_to_light


def libraw(path):
    with rawpy.imread(str(path)) as raw:
        settings = {"no_auto_bright": True, "adjust_maximum_thr": 0, "gamma": (1, 1), "output_bps": 16}
        return raw.postprocess(use_camera_wb=True, **settings) / 65535


def rawtherapee(path):
    return _render(lambda result: ["rawtherapee-cli", "-q", "-o", result, "-t", "-b16", "-c", path])


def darktable(path):
    """Without the filmic curve, which darktable 4.2 turns on for mosaics and not for any linear DNG."""
    settings = ["plugins/darkroom/workflow=none", "plugins/imageio/format/tiff/bpp=16"]
    options = ["--icc-type", "SRGB", "--core", "--disable-opencl"]
    options += [word for setting in settings for word in ("--conf", setting)]
    return _render(lambda result: ["darktable-cli", path, result, *options])


def _render(command):
    with tempfile.TemporaryDirectory() as home:  # so that nobody's own settings count
        result = Path(home, "result.tif")
        folders = dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"), home)
        ran = subprocess.run(command(result), env=os.environ | folders, capture_output=True, text=True)
        assert result.exists(), ran.stdout + ran.stderr
        return srgb_to_light(tifffile.imread(result) / 65535)
