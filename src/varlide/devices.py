"""Choosing the CPU or a GPU, and trying a GPU before it is trusted."""

import logging
from functools import cache

import numpy as np
import torch

from varlide.errors import VarlideError
from varlide.models.precision import Precision
from varlide.models.weights import load_chain

CPU = torch.device("cpu")
MAX_DIFFERENCE = 0.02
"""Root mean square, of white: well above what bfloat16 causes, and well below what restoring changes."""


def pick_device(name: str | torch.device | None) -> torch.device:
    """The named device, or else this machine's GPU if it passes the self-test, or else the CPU."""
    if name:
        device = _existing(name)
        if device.type != "cpu" and (fault := self_test(device)):
            raise VarlideError(f"cannot run on {name}: {fault}")
        return device
    gpu = torch.accelerator.current_accelerator(check_available=True)
    if gpu and (fault := self_test(gpu)):
        # A warning reaches stderr even in a program that has not set up logging.
        logging.getLogger(__name__).warning(f"running on the CPU, not on {gpu}: {fault}")
        return CPU
    return gpu or CPU


def _existing(name: str | torch.device) -> torch.device:
    try:
        device = torch.device(name)
    except RuntimeError as error:
        raise VarlideError(f"{name} is not a device: use cpu, cuda, cuda:1, mps, xpu and so on") from error
    if device.type == "cpu":
        return device
    gpu = torch.accelerator.current_accelerator(check_available=True)
    gpus = [f"{gpu.type}:{index}" for index in range(torch.accelerator.device_count())] if gpu else []
    if f"{device.type}:{device.index or 0}" not in gpus:
        raise VarlideError(f"cannot run on {name}: torch finds only {', '.join(['cpu', *gpus])}")
    return device


@cache
def self_test(device: torch.device) -> str | None:
    """What is wrong with the device, if anything.

    torch calls a GPU available even if it has no kernels for it, and some drivers give wrong numbers.
    """
    from varlide.restorer import Restorer  # which imports this module

    restorer, picture = Restorer(load_chain(), CPU), _test_picture()
    restorer.precision = Precision()
    expected = restorer(picture)
    try:
        result = Restorer(restorer.chain, device)(picture)
    except Exception as error:  # each backend has its own kinds
        return f"a test picture failed there ({(str(error) or repr(error)).strip().splitlines()[0]})"
    if np.sqrt(np.mean((result / 65535 - expected / 65535) ** 2)) > MAX_DIFFERENCE:
        return "a test picture came out differently there"
    return None


def _test_picture() -> np.ndarray:
    """Dark, noisy and shaken, so that every stage runs, and with sides that few numbers divide."""
    chance, scene = np.random.default_rng(0), np.full((141, 187, 3), 0.1)
    for top, left, height, width in chance.integers((0, 0, 6, 6), (135, 180, 40, 40), (80, 4)):
        colour = chance.uniform(0.03, 0.2) + chance.uniform(0, 0.04, 3)
        scene[top : top + height, left : left + width] = colour
    shaken = np.mean([np.roll(scene, (step // 2, step), (0, 1)) for step in range(11)], axis=0)
    return ((shaken + chance.normal(0, 0.003, scene.shape)) * 65535).astype(np.uint16)
