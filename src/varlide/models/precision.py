"""Which number format the heavy networks run in. Curves and Fourier transforms stay in float32."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal

import torch

from varlide.ops import int8

_in_int8 = ContextVar("in_int8", default=False)


@dataclass(frozen=True)
class Precision:
    device_type: str = "cpu"
    numbers: Literal["float32", "bfloat16", "int8"] = "float32"
    """int8 is for the wide convolutions alone, and only where no gradient is wanted."""

    @staticmethod
    def best_for(device: torch.device) -> Precision:
        """bfloat16 where the hardware multiplies in it; emulated, it is slower than float32."""
        if device.type == "cuda":
            return Precision(
                "cuda", "bfloat16" if torch.cuda.get_device_capability(device)[0] >= 8 else "float32"
            )
        if device.type != "cpu":
            return Precision(device.type)
        if torch.cpu.get_capabilities().get("avx512_bf16"):
            return Precision("cpu", "bfloat16")
        return Precision.without_bfloat16()

    @staticmethod
    def without_bfloat16() -> Precision:
        usable = torch.cpu.get_capabilities().get("avx2") and int8.works()
        return Precision("cpu", "int8" if usable else "float32")

    def fast(self) -> AbstractContextManager[object]:
        if self.numbers == "int8":
            return _int8()
        enabled = self.numbers == "bfloat16"
        return torch.autocast(self.device_type, torch.bfloat16, enabled=enabled, cache_enabled=False)


@contextmanager
def _int8() -> Iterator[None]:
    token = _in_int8.set(True)
    try:
        yield
    finally:
        _in_int8.reset(token)


def int8_wanted() -> bool:
    return not torch.is_grad_enabled() and not torch.compiler.is_compiling() and _in_int8.get()
