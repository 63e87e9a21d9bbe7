"""The one entry point that the command line, the page, video and Ray all call."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch

from varlide.devices import pick_device
from varlide.engine.analysis import Analysis, Assessor, analyse
from varlide.engine.grid import Layers, tiles_over
from varlide.engine.images import AnyImage, change_image, check_range, checked, is_rgb_batch
from varlide.engine.render import render_tiles, render_whole
from varlide.engine.source import Source, store
from varlide.models.assessor import VIEW, Scores
from varlide.models.chain import Chain
from varlide.models.defaults import standard_defaults
from varlide.models.precision import Precision
from varlide.models.weights import load_chain
from varlide.ops.tiling import Box
from varlide.options import UNCHANGED, Backbone, Exposure, ModelChoice, Options, Shadows, check_strengths

BATCH_PIXELS = 12_000_000
"""The most pixels that go through a GPU at once."""


@contextmanager
def _inference() -> Iterator[None]:
    """No gradients, and no autocast of the caller's: curves and Fourier transforms need float32."""
    with torch.no_grad(), standard_defaults():
        yield


class Restorer:
    """A loaded model. It keeps nothing between calls, so several threads may share one."""

    def __init__(self, chain: Chain, device: torch.device, assessor: Assessor | None = None) -> None:
        self.chain = chain.requires_grad_(False)
        chain.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.device, self.precision = device, Precision.best_for(device)
        self.assessor = assessor

    @classmethod
    @standard_defaults()
    def load(
        cls,
        weights: Path | str | None = None,
        *,
        device: str | torch.device | None = None,
        assessor: Literal["student", "vlm"] = "student",
        vlm: str = ModelChoice.vlm,
        backbone: Backbone = "compact",
        varsr_folder: Path | str | None = None,
    ) -> Restorer:
        """Load the shipped weights, or a file from `varlide train` or `varlide adapt`."""
        choice = ModelChoice(backbone=backbone, varsr_folder=Path(varsr_folder) if varsr_folder else None)
        chosen = pick_device(device)
        chain = load_chain(Path(weights) if weights else None, choice.backbone, choice.varsr_folder)
        if assessor == "student":
            return cls(chain, chosen)
        if assessor != "vlm":
            raise ValueError(f"assessor must be student or vlm, not {assessor!r}")
        from varlide.models.vlm import VlmAssessor

        return cls(chain, chosen, VlmAssessor(vlm, chosen))

    def __call__(
        self,
        image: AnyImage,
        *,
        exposure: Exposure = Options.exposure,
        denoise: float = Options.denoise,
        deblur: float = Options.deblur,
        ev: float = Options.ev,
        shadows: Shadows = Options.shadows,
        white_balance: float = Options.white_balance,
    ) -> AnyImage:
        """Restore a NumPy array (H×W×C), a PIL image or a tensor (C×H×W or N×C×H×W).

        The result has the same kind, size and dtype. Floating-point pixels run from 0 to 1.
        """
        options = Options(exposure, denoise, deblur, ev, shadows, white_balance)
        batched = self.device.type != "cpu" and self.chain.backbone.spec.batches
        if batched and isinstance(image, torch.Tensor) and is_rgb_batch(image):
            return self._restore_batch(image, options)
        return change_image(image, lambda pixels: self.render(pixels, self.analyse(pixels, options), options))

    def merge(self, frames: Iterable[AnyImage], *, base: int | None = None, **controls: Any) -> AnyImage:
        """One restored image from 2 to 64 shots, in the view of the sharpest or of `frames[base]`."""
        from varlide.bursts import merge_images

        return merge_images(self, frames, Options(**controls), base)

    @_inference()
    def _restore_batch(self, pictures: torch.Tensor, options: Options) -> torch.Tensor:
        """Many pictures in each pass: one alone leaves a GPU waiting for its kernels to be launched."""
        check_range(*(bound.item() for bound in pictures.aminmax()))
        if options == UNCHANGED:
            return pictures.clone()
        results = []
        for part in pictures.split(max(1, BATCH_PIXELS // max(pictures[0, 0].numel(), VIEW**2))):
            source = Source.of_tensor(part.to(self.device, torch.float32).clamp(0, 1))
            analysis = analyse(self.chain, self.precision, self.assessor, source, options)
            results.append(render_whole(self.chain, self.precision, analysis, options).to(pictures))
        return torch.cat(results)

    def assess(self, pixels: np.ndarray) -> Scores:
        return self.analyse(pixels, Options()).scores

    @_inference()
    def analyse(
        self, pixels: np.ndarray, options: Options, previous: Analysis | None = None, inertia: float = 0.0
    ) -> Analysis:
        """Decide on the whole picture. Of the options, all but denoise and deblur matter here.

        For video, scores and curves keep the share `inertia` of the `previous` frame's.
        """
        source = Source.of_pixels(checked(pixels), self.device)
        return analyse(self.chain, self.precision, self.assessor, source, options, previous, inertia)

    @_inference()
    def render(
        self,
        pixels: np.ndarray,
        analysis: Analysis,
        options: Options,
        region: tuple[int, int, int, int] | None = None,
        progress: Callable[[int, int], None] | None = None,
        kept: dict[Box, Layers] | None = None,
    ) -> np.ndarray:
        """The analysed H×W×C pixels restored, or just their `region`: left, top, width, height.

        `kept` collects the network's work on each tile of this analysis, at 24 bytes a pixel, so that
        another region or other strengths need not repeat it.
        """
        check_strengths(options, self.chain.backbone.spec.name)
        whole, pixels = analysis.toned.whole, checked(pixels)
        if pixels.shape[:2] != (whole.height, whole.width):
            raise ValueError(f"the analysis is of {whole.width}×{whole.height} pixels, not of {pixels.shape}")
        box = Box.at(*region) if region else whole
        if box.empty or box & whole != box:
            raise ValueError(f"the region {region} does not lie in a picture of {whole.width}×{whole.height}")
        result = pixels[box.slices].copy()
        if options == UNCHANGED:
            return result
        tiles = tiles_over(box, whole)
        results = render_tiles(self.chain, self.precision, analysis, options, tiles, kept)
        for done, (tile, restored) in enumerate(results, 1):
            part = tile & box
            store(part.within(tile).cut(restored), result[part.within(box).slices])
            if progress:
                progress(done, len(tiles))
        return result


@cache
def default_restorer() -> Restorer:
    return Restorer.load()


def restore(
    image: AnyImage,
    *,
    exposure: Exposure = Options.exposure,
    denoise: float = Options.denoise,
    deblur: float = Options.deblur,
    ev: float = Options.ev,
    shadows: Shadows = Options.shadows,
    white_balance: float = Options.white_balance,
) -> AnyImage:
    """`Restorer.__call__` with the shipped weights, which are loaded at the first call."""
    return default_restorer()(
        image,
        exposure=exposure,
        denoise=denoise,
        deblur=deblur,
        ev=ev,
        shadows=shadows,
        white_balance=white_balance,
    )
