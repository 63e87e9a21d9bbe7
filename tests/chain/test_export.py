import os
import subprocess
import sys

import numpy as np
from tiny import decibels, photos

import varlide
from varlide.cli.main import run

WITHOUT_TORCH = """
import sys, numpy, onnxruntime
model, given, wanted = sys.argv[1:]
numpy.save(wanted, onnxruntime.InferenceSession(model).run(["restored"], {"picture": numpy.load(given)})[0])
assert "torch" not in sys.modules
"""


def test_onnxruntime_alone_gives_the_librarys_pixels(tmp_path):
    model, given, wanted = (str(tmp_path / name) for name in ("model.onnx", "in.npy", "out.npy"))
    assert run(["export", model, "--size", "201x139"]) == 0
    assert run(["export", model]) == 1
    pictures = np.stack([photo[:139, :201] // 4 for photo in photos()]) / np.float32(255)
    np.save(given, pictures.transpose(0, 3, 1, 2))
    quiet = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
    subprocess.run([sys.executable, "-c", WITHOUT_TORCH, model, given, wanted], check=True, env=quiet)
    restorer = varlide.Restorer.load(device="cpu")
    restorer.precision = type(restorer.precision)()
    for picture, exported in zip(pictures, np.load(wanted), strict=True):
        assert decibels(255 * restorer(picture), 255 * exported.transpose(1, 2, 0)) > 45
    assert os.fsencode(varlide.__path__[0]) not in (tmp_path / "model.onnx").read_bytes()


def test_a_wrong_size_is_a_wrong_call(tmp_path):
    assert run(["export", str(tmp_path / "model.onnx"), "--size", "big"]) == 2
