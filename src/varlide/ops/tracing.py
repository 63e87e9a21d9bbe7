"""Choices that depend on a tensor's value, which is unknown while a graph is exported."""

from collections.abc import Callable

import torch
from torch import Tensor


def known_true(flag: Tensor) -> bool:
    """For shortcuts and checks, which an exported graph goes without."""
    return not torch.compiler.is_exporting() and bool(flag)


def branch(flag: Tensor, compute: Callable[[], Tensor], otherwise: Tensor) -> Tensor:
    """`compute()` if the scalar `flag` is true. `export/branches.py` makes an ONNX `If` of it."""
    if torch.compiler.is_exporting():
        return compute().where(flag, otherwise)
    return compute() if flag else otherwise
