import os
import subprocess
import sys

import numpy as np
import onnx
from scipy import ndimage
from tiny import decibels, photos

import varlide
from varlide.cli.main import run

WITHOUT_TORCH = """
import sys, numpy, onnxruntime
model, given, wanted = sys.argv[1:]
session, batches = onnxruntime.InferenceSession(model), numpy.split(numpy.load(given), [2])
numpy.save(wanted, numpy.concatenate([session.run(["restored"], {"picture": batch})[0] for batch in batches]))
assert "torch" not in sys.modules
"""


def test_onnxruntime_alone_gives_the_librarys_pixels(tmp_path, monkeypatch):
    monkeypatch.setattr("varlide.engine.coarse_to_fine.MIN_LEVEL_SIDE", 64)
    monkeypatch.setattr("varlide.engine.coarse_to_fine.LONG_MOTION", 4.0)
    monkeypatch.setattr("varlide.engine.deblurring.SMALLEST_FIT", 1000)  # the graph fits no path
    monkeypatch.setattr("varlide.engine.deblurring.LONG_SHAKE", 1000)
    model, given, wanted = (str(tmp_path / name) for name in ("model.onnx", "in.npy", "out.npy"))
    assert run(["export", model, "--size", "201x139"]) == 0
    assert run(["export", model]) == 1
    (choice,) = (node for node in onnx.load(model).graph.node if node.op_type == "If")
    (deblurring,) = (attribute.g for attribute in choice.attribute if attribute.name == "then_branch")
    assert [node.op_type for node in deblurring.node].count("If") == 1
    sharp = [photo[:139, :201] // 4 for photo in photos()[:2]]
    # The last is shaken enough for the coarser level.
    pictures = np.stack([*sharp, ndimage.uniform_filter1d(sharp[0], 25, axis=1)]) / np.float32(255)
    np.save(given, pictures.transpose(0, 3, 1, 2))
    quiet = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
    script = [sys.executable, "-c", WITHOUT_TORCH, model, given, wanted]
    assert subprocess.run(script, env=quiet, capture_output=True, text=True).stderr == ""
    restorer = varlide.Restorer.load(device="cpu")
    restorer.precision = type(restorer.precision)()
    shaken, options = [], varlide.Options()
    for picture, exported in zip(pictures, np.load(wanted), strict=True):
        analysis = restorer.analyse(picture, options)
        result = restorer.render(picture, analysis, options)
        assert decibels(255 * result, 255 * exported.transpose(1, 2, 0)) > 45
        shaken.append(analysis.deblurred is not None)
    assert shaken == [False, False, True]
    assert os.fsencode(varlide.__path__[0]) not in (tmp_path / "model.onnx").read_bytes()


def test_a_wrong_size_is_a_wrong_call(tmp_path):
    assert run(["export", str(tmp_path / "model.onnx"), "--size", "big"]) == 2
