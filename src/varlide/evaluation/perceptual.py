"""The paper's learned and statistical metrics, all from pyiqa, whose licence is non-commercial."""

import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import torch
from torch import Tensor

from varlide.errors import VarlideError, import_extra
from varlide.models.hub import without_telemetry

NEED_REFERENCES = ("lpips", "lpips-vgg", "fid")


@contextmanager
def _asking(name: str) -> Iterator[None]:
    """pyiqa prints to stdout, which may be carrying JSON, and fails in as many ways as it has metrics."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except Exception as error:
        raise VarlideError(f"pyiqa's {name} failed: {' '.join(str(error).split())}") from error


class Perceptual:
    """The named metrics, with pyiqa's default settings. Their weights download at first use."""

    def __init__(self, names: Sequence[str], device: torch.device) -> None:
        pyiqa = import_extra("pyiqa", "metrics")
        self.version: str = pyiqa.__version__
        self._metrics = {}
        for name in names:
            with without_telemetry("metrics"), _asking(name):
                self._metrics[name] = pyiqa.create_metric(name, device=device)
        self._fid = self._metrics.pop("fid", None)

    @property
    def has_fid(self) -> bool:
        return self._fid is not None

    @property
    def lower_is_better(self) -> dict[str, bool]:
        """For each metric that scores single pictures."""
        return {name: metric.lower_better for name, metric in self._metrics.items()}

    def score(self, image: Tensor, reference: Tensor | None) -> dict[str, float]:
        figures = {}
        for name, metric in self._metrics.items():
            pictures = (image, reference) if name in NEED_REFERENCES else (image,)
            with _asking(name):
                figures[name] = _finite(
                    metric(*(each[None].float() for each in pictures if each is not None))
                )
        return figures

    def fid(self, outputs: Path, references: Path) -> float:
        assert self._fid is not None
        with _asking("fid"):
            # Forked workers can hang once libvips has started its threads.
            return _finite(self._fid(str(outputs), str(references), num_workers=0, verbose=False))


def _finite(figure: Tensor) -> float:
    if not math.isfinite(figure):
        raise ValueError("the result is not a number")
    return float(figure)
