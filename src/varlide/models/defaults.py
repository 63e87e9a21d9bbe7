"""Shielding the networks from a calling program's choice of torch's defaults."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

_lock = threading.Lock()
_running = 0
_callers_dtype = torch.float32


@contextmanager
def standard_defaults() -> Iterator[None]:
    """New tensors are float32 and on the CPU, and nothing is autocast."""
    gpu = torch.accelerator.current_accelerator()
    with ExitStack() as stack:
        stack.enter_context(_float32())
        if torch.get_default_device().type != "cpu":  # a device context slows every operation
            stack.enter_context(torch.device("cpu"))
        for kind in ("cpu", gpu.type) if gpu else ("cpu",):
            if torch.is_autocast_enabled(kind):
                stack.enter_context(torch.autocast(kind, enabled=False))
        yield


@contextmanager
def _float32() -> Iterator[None]:
    """The default dtype is the whole process's, so the last of several threads to finish puts it back."""
    global _running, _callers_dtype
    with _lock:
        if not _running:
            _callers_dtype = torch.get_default_dtype()
            torch.set_default_dtype(torch.float32)
        _running += 1
    try:
        yield
    finally:
        with _lock:
            _running -= 1
            if not _running and _callers_dtype != torch.float32:
                torch.set_default_dtype(_callers_dtype)
