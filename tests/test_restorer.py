import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from tiny import CPU, photos, planes, tiny_chain

from varlide import Options, Restorer, VarlideError
from varlide.models.precision import Precision
from varlide.models.weights import FORMAT, SHIPPED, load_chain, save_chain


@pytest.fixture(scope="module")
def restorer():
    chain = tiny_chain().requires_grad_(False)
    chain.backbone.head.weight *= 10
    chain.denoiser.unet.head.weight *= 10
    chain.judge.odds[-1].bias.fill_(1)  # every picture is shaken
    return Restorer(chain, CPU)


def dark(*shape, dtype=np.uint8):
    values = np.random.default_rng(0).random(shape) * 0.2
    return (
        values.astype(dtype) if np.dtype(dtype).kind == "f" else (values * np.iinfo(dtype).max).astype(dtype)
    )


@pytest.mark.parametrize("shape", [(1, 1, 3), (3, 1400, 3), (39, 39), (65, 2, 1), (20, 30, 2), (20, 30, 4)])
@pytest.mark.parametrize("dtype", [np.uint8, ">u2", np.float32, np.float64])
def test_an_array_comes_back_in_its_own_shape_and_type(restorer, shape, dtype):
    pixels = dark(*shape, dtype=dtype)
    result = restorer(pixels, exposure=0.4)
    assert (result.shape, result.dtype) == (pixels.shape, pixels.dtype)
    assert result.mean() > pixels.mean()
    assert np.array_equal(restorer(pixels, exposure="off", denoise=0, deblur=0), pixels)
    if shape[-1] in (2, 4):
        assert np.array_equal(result[..., -1], pixels[..., -1])


def test_every_kind_of_image_gives_the_same_pixels(restorer):
    pixels = dark(40, 50, 3)
    expected = restorer(pixels)
    assert np.array_equal(restorer(Image.fromarray(pixels)), expected)
    tensor = torch.from_numpy(pixels).permute(2, 0, 1)
    assert np.array_equal(restorer(tensor).permute(1, 2, 0), expected)
    assert np.array_equal(restorer(pixels[::-1].copy()[::-1]), expected)
    batch = restorer(torch.stack([tensor, tensor]) / 255)
    assert np.abs(batch[1].permute(1, 2, 0).numpy() * 255 - expected).max() <= 0.51


@pytest.mark.parametrize("mode", ["L", "LA", "RGBA", "CMYK", "I;16", "I"])
def test_a_pil_image_keeps_its_mode(restorer, mode):
    image = Image.fromarray(dark(8, 8)).convert(mode)
    assert restorer(image).mode == mode
    assert restorer(image, exposure="off", denoise=0, deblur=0) == image


def test_cmyk_keeps_its_black_plate_when_nothing_is_asked(restorer):
    image = Image.new("CMYK", (4, 4), (10, 20, 30, 200))
    assert restorer(image, exposure="off", denoise=0, deblur=0) == image


def test_rendering_takes_what_analysis_took_and_nothing_else(restorer):
    analysis = restorer.analyse(dark(20, 30), Options())
    assert np.array_equal(restorer.render(dark(20, 30), analysis, Options())[..., 0], restorer(dark(20, 30)))
    with pytest.raises(ValueError, match="30×20"):
        restorer.render(dark(30, 30), analysis, Options())


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (np.zeros((0, 4, 3), np.uint8), "shape"),
        (np.zeros((3, 40, 50), np.uint8), "channels"),
        (np.zeros((4, 4), np.int64), "int64"),
        (np.full((4, 4), 200.0), r"0\.\.1"),
        (np.full((4, 4), np.nan), "nan"),
        (torch.zeros(40, 50, 3), "C×H×W"),
    ],
)
def test_pixels_that_would_be_misread_are_refused(restorer, image, cause):
    with pytest.raises(ValueError, match=cause):
        restorer(image)


def test_an_exposure_is_reached(restorer):
    result = restorer(photos()[1] // 6, exposure=0.35, denoise=0, deblur=0)
    assert result.mean() / 255 == pytest.approx(0.35, abs=0.005)


def test_a_region_is_the_same_part_of_the_whole(restorer):
    pixels, options, calls = dark(70, 2500, 3), Options(denoise=0.5), []
    analysis = restorer.analyse(pixels, options)
    whole = restorer.render(pixels, analysis, options, progress=lambda *call: calls.append(call))
    assert len(calls) > 1 and calls[-1] == (len(calls), len(calls))
    kept = {}
    restorer.render(pixels, analysis, Options(deblur=0.2), (700, 9, 300, 40), kept=kept)
    for given in (None, kept):
        region = restorer.render(pixels, analysis, options, (700, 9, 300, 40), kept=given)
        assert np.array_equal(region, whole[9:49, 700:1000])


def test_a_batch_in_one_pass_equals_its_pictures_one_by_one(restorer, monkeypatch):
    """A GPU takes this path."""
    monkeypatch.setattr(restorer, "precision", Precision())
    monkeypatch.setattr("varlide.restorer.BATCH_PIXELS", 2 * 512**2)
    batch = torch.cat([planes(photo[:70, :90] // 5) for photo in photos()]).double()
    together = restorer._restore_batch(batch, Options(0.3, denoise=0.5))
    torch.testing.assert_close(together, restorer(batch, exposure=0.3, denoise=0.5), atol=1e-4, rtol=0)
    with pytest.raises(ValueError, match=r"0\.\.1"):
        restorer._restore_batch(255 * batch, Options())


def test_a_callers_autocast_changes_nothing(restorer):
    with torch.autocast("cpu", torch.bfloat16):
        within = restorer(dark(40, 50, 3))
    assert np.array_equal(within, restorer(dark(40, 50, 3)))


def test_threads_get_what_one_call_gets(restorer):
    pictures = [dark(64 + index, 70, 3) for index in range(6)]
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(restorer, pictures))
    assert all(
        np.array_equal(result, restorer(picture)) for result, picture in zip(together, pictures, strict=True)
    )


@pytest.mark.parametrize(("bias", "cause"), [(torch.nan, "not finite"), (20.0, "blew up")])
def test_a_broken_result_is_an_error(bias, cause):
    chain = tiny_chain().requires_grad_(False)
    chain.denoiser.unet.head.bias.fill_(bias)
    with pytest.raises(VarlideError, match=cause):
        Restorer(chain, CPU)(dark(32, 32, 3))


def test_weights_come_back_with_their_configuration(tmp_path):
    chain = tiny_chain()
    save_chain(chain, tmp_path / "tiny.safetensors")
    loaded = load_chain(tmp_path / "tiny.safetensors")
    assert loaded.config == chain.config
    torch.testing.assert_close(loaded.state_dict(), chain.half().float().state_dict(), atol=0, rtol=0)


def test_only_fitting_safetensors_load(tmp_path):
    path = tmp_path / "weights.safetensors"
    tensors = load_file(SHIPPED)
    del tensors["vicm.camera"]
    for header, cause in [
        (None, "not varlide's"),
        ({"varlide_format": "3"}, "released format"),
        ({"varlide_format": "99"}, "newer varlide"),
        ({"varlide_format": str(FORMAT), "backbone": "compact", "config": json.dumps({})}, r"vicm\.camera"),
    ]:
        save_file(tensors, path, header)
        with pytest.raises(VarlideError, match=cause):
            load_chain(path)
    torch.save(tensors, path)
    with pytest.raises(VarlideError, match=r"weights\.safetensors: cannot be read"):
        load_chain(path)


def test_the_shipped_weights_keep_their_limits():
    assert not load_chain().supplied
    assert SHIPPED.stat().st_size <= 16 * 2**20
    assert sum(parameter.numel() for parameter in load_chain().parameters()) <= 8_000_000


def test_restoring_imports_no_training_and_changes_no_setting():
    script = """
import sys, numpy, torch, varlide
state = lambda: (torch.get_num_threads(), torch.is_grad_enabled(), torch.get_rng_state().tolist())
before = state()
varlide.restore(numpy.zeros((8, 8, 3), "uint8"))
assert state() == before
unwanted = "varlide.training", "transformers"
assert not [name for name in sys.modules if name.startswith(unwanted)]
"""
    subprocess.run([sys.executable, "-c", script], check=True)
