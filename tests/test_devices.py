"""Choosing a device, on a simulated GPU, and running under whatever defaults a program has given torch."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from unittest.mock import patch

import numpy as np
import pytest
import torch
from tiny import decibels, photos, planes

from varlide import Restorer, VarlideError, devices
from varlide.models.defaults import standard_defaults
from varlide.models.precision import Precision
from varlide.ops import int8

DARK = photos()[1][:77, :101] // 5


def sound(operator, result):
    return result


def no_kernels(operator, result):
    if operator is torch.ops.aten.convolution:
        raise RuntimeError("no kernel image is available for execution on the device\nFor debugging, ...")
    return result


def wrong_numbers(operator, result):
    return result.flip(1) if operator is torch.ops.aten.convolution else result


def restore_on(name, fault, image):
    """The device, the result and any warnings. This runs in the other process."""
    from simulated_gpu import Simulation

    if fault is not sound:
        devices.self_test.cache_clear()
    with Simulation(fault), patch("logging.Logger.warning") as warning:
        try:
            restorer = Restorer.load(device=name)
        finally:
            if fault is not sound:
                devices.self_test.cache_clear()
        return (
            restorer.device.type,
            np.asarray(restorer(image)),
            [call.args[0] for call in warning.mock_calls],
        )


@pytest.fixture(scope="module")
def with_gpu():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield lambda name, fault=sound, image=DARK: pool.submit(restore_on, name, fault, image).result()


@pytest.fixture(scope="module")
def expected():
    return Restorer.load(device="cpu")(DARK)


def test_a_sound_gpu_is_used_and_agrees_with_the_cpu(with_gpu, expected):
    device, result, warnings = with_gpu(None)
    assert device == "sim" and not warnings and decibels(result, expected) > 40
    batch = with_gpu("sim", image=planes(DARK).double().repeat(2, 1, 1, 1))[1]
    assert decibels(255 * batch[1].transpose(1, 2, 0), expected) > 40


@pytest.mark.parametrize(
    ("fault", "cause"), [(no_kernels, "no kernel image"), (wrong_numbers, "test picture")]
)
def test_a_faulty_gpu_gives_way_to_the_cpu_unless_it_was_asked_for(with_gpu, expected, fault, cause):
    device, result, [warning] = with_gpu(None, fault)
    assert device == "cpu" and decibels(result, expected) > 40
    assert "running on the CPU" in warning and cause in warning and "\n" not in warning
    with pytest.raises(VarlideError, match=f"cannot run on sim: .*{cause}"):
        with_gpu("sim", fault)


@pytest.mark.parametrize("name", ["sim:1", "cuda", "mps", "meta"])
def test_a_device_that_is_not_there_is_refused_with_those_that_are(with_gpu, name):
    with pytest.raises(VarlideError, match=f"cannot run on {name}: torch finds only cpu, sim:0"):
        with_gpu(name)


def test_bfloat16_passes_the_self_test_with_room_to_spare():
    restorer, results = Restorer.load(device="cpu"), []
    for restorer.precision in (Precision(), Precision("cpu", "bfloat16")):
        results.append(restorer(devices._test_picture()) / 65535)
    assert np.sqrt(np.mean(np.subtract(*results) ** 2)) < devices.MAX_DIFFERENCE / 3


@pytest.mark.parametrize("kind", ["mps", "xpu"])
def test_another_makers_gpu_does_not_get_the_cpus_number_format(kind):
    assert Precision.best_for(torch.device(kind)) == Precision(kind, "float32")


@pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="needs AVX2")
def test_int8_is_used_only_where_torchs_private_operators_work(monkeypatch):
    assert Precision.without_bfloat16().numbers == "int8"
    monkeypatch.setattr(int8, "works", int8.works.__wrapped__)
    monkeypatch.setattr(int8, "FLOAT_OUTPUT", int8.FLOAT_OUTPUT[1:])  # as if their arguments had changed
    assert Precision.without_bfloat16().numbers == "float32"


@pytest.fixture
def set_default_dtype():
    yield torch.set_default_dtype
    torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16])
def test_a_programs_default_dtype_changes_nothing_and_is_kept(expected, set_default_dtype, dtype):
    set_default_dtype(dtype)
    assert np.array_equal(Restorer.load(device="cpu")(DARK), expected)
    assert torch.get_default_dtype() == dtype


def test_a_programs_default_device_changes_nothing(expected):
    with torch.device("meta"):
        assert np.array_equal(Restorer.load(device="cpu")(DARK), expected)


def test_the_default_dtype_comes_back_only_when_the_last_thread_is_done(set_default_dtype):
    set_default_dtype(torch.float64)
    first = standard_defaults()
    with ThreadPoolExecutor(1) as thread:
        thread.submit(first.__enter__).result()
        with standard_defaults():
            thread.submit(first.__exit__, None, None, None).result()
            assert torch.get_default_dtype() == torch.float32
    assert torch.get_default_dtype() == torch.float64
