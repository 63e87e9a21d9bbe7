"""Score every picture of a data set."""

import io
import statistics
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image
from torch import Tensor

from varlide.errors import VarlideError
from varlide.evaluation import metrics
from varlide.evaluation.alignment import aligned
from varlide.evaluation.damage import damaged_percent, detail_band, detail_kept
from varlide.evaluation.datasets import Case, Dataset
from varlide.evaluation.levels import channels_first, unit_planes
from varlide.evaluation.likeness import likeness
from varlide.evaluation.perceptual import Perceptual
from varlide.media.picture import rgb_bytes
from varlide.media.pictures import read_picture

Restore = Callable[[np.ndarray], np.ndarray]

PREVIEWED = 100
"""Only the worst pictures keep their previews, or a report on a whole test set would fill a gigabyte."""
PREVIEW_SIDE = 1120

_PAIRED_COLUMNS = {
    "psnr": "dB over RGB, as saved, at most 100",
    "ssim": "BT.601 luma, 11 px Gaussian window, as saved",
    "psnr_m": "psnr after one gain gives the output the reference's mean",
    "ssim_m": "ssim after that gain",
    "psnr_a": "psnr_m after the best sub-pixel shift, without the border",
    "ssim_a": "ssim_m likewise",
    "damaged": "% of textured 128 px blocks that match the reference clearly worse than the input did",
    "detail": "the amplitude of the reference's detail that the output holds; 1 is all of it",
}
_COLUMNS = {
    "mean": "the output's mean value, 0 to 1",
    "clipped": "share of pixels with a channel at white",
    "blur_effect": "0 sharp to 1 blurred, without a reference; noise lowers it",
}


@dataclass
class Row:
    name: str
    figures: dict[str, float]
    previews: dict[str, bytes] = field(default_factory=dict)
    """JPEG files by caption."""


@dataclass(frozen=True)
class Evaluation:
    protocol: dict[str, str]
    summary: dict[str, float]
    rows: list[Row]
    """Worst first."""


def evaluate_dataset(
    dataset: Dataset,
    restore: Restore | None = None,
    perceptual: Perceptual | None = None,
    done: Callable[[], None] = lambda: None,
) -> Evaluation:
    """Score the data set's outputs or, if it has none, what `restore` makes of its inputs."""
    ranked_by, lower_is_better = _ranking(dataset, perceptual)
    rows: list[Row] = []
    with tempfile.TemporaryDirectory(prefix="varlide-") as scratch:
        for_fid = {role: Path(scratch, role) for role in ("output", "reference")}
        for index, case in enumerate(dataset.cases):
            pictures = _pictures(case, restore)
            try:
                figures = _figures(pictures, perceptual)
            except VarlideError as error:
                raise VarlideError(f"{case.output or case.input}: {error}") from error
            rows.append(Row(case.name, figures))
            newest = rows[-1]
            rows.sort(key=lambda row: row.figures[ranked_by], reverse=lower_is_better)
            if any(row is newest for row in rows[:PREVIEWED]):
                newest.previews = {role: _preview(pixels) for role, pixels in pictures.items()}
                for row in rows[PREVIEWED : PREVIEWED + 1]:
                    row.previews = {}
            if perceptual and perceptual.has_fid:
                for role, folder in for_fid.items():
                    folder.mkdir(exist_ok=True)
                    Image.fromarray(pictures[role]).save(folder / f"{index}.png", compress_level=1)
            done()
        summary = {name: statistics.fmean(row.figures[name] for row in rows) for name in rows[0].figures}
        if perceptual and perceptual.has_fid:
            summary["fid"] = perceptual.fid(*for_fid.values())
    protocol = {
        "layout": dataset.layout,
        "inputs": str(dataset.inputs or "none"),
        "references": str(dataset.references or "none"),
        "outputs": str(dataset.outputs or "restored in this run"),
        "pictures": f"{len(rows)}, whole, upright, as 8-bit RGB; each is scored alone, then averaged",
        "worst first by": ranked_by,
    }
    for name in summary:
        protocol[name] = (_PAIRED_COLUMNS | _COLUMNS).get(name) or (
            f"pyiqa {perceptual and perceptual.version} with its defaults, as saved"
            + (", over the whole set" if name == "fid" else "")
        )
    return Evaluation(protocol, summary, rows)


def _ranking(dataset: Dataset, perceptual: Perceptual | None) -> tuple[str, bool]:
    """The column that says which picture is worst, and whether lower is better in it."""
    if dataset.references:
        return "psnr_m", False
    return next(iter(perceptual.lower_is_better.items() if perceptual else ()), ("blur_effect", True))


def _pictures(case: Case, restore: Restore | None) -> dict[str, np.ndarray]:
    """The case's input, output and reference, those that it has, as H×W×3 bytes of one size."""
    paths = {"input": case.input, "output": case.output, "reference": case.reference}
    # A photo that is its own reference is read once.
    files = {path: read_picture(path).pixels for path in dict.fromkeys(paths.values()) if path}
    read = {role: files[path] for role, path in paths.items() if path}
    sizes = {paths[role]: f"{pixels.shape[1]}×{pixels.shape[0]}" for role, pixels in read.items()}
    if len(set(sizes.values())) > 1:
        listed = ", ".join(f"{path} is {size}" for path, size in sizes.items())
        raise VarlideError(f"{case.name}: the sizes differ: {listed}")
    if min(next(iter(read.values())).shape[:2]) < metrics.SSIM_WINDOW:
        raise VarlideError(
            f"{case.output or case.input}: under {metrics.SSIM_WINDOW} pixels a side, too small to score"
        )
    if case.output is None:
        if restore is None:
            raise ValueError("a data set without outputs needs a function that restores")
        try:
            read["output"] = restore(read["input"])
        except VarlideError as error:
            raise VarlideError(f"{case.input}: {error}") from error
    return {role: rgb_bytes(read[role]) for role in paths if role in read}


def _paired_figures(output: np.ndarray, reference: np.ndarray, source: np.ndarray | None) -> dict[str, float]:
    figures = {}
    figures["psnr"], figures["ssim"] = likeness(output, reference, match_exposure=False)
    figures["psnr_m"], figures["ssim_m"] = likeness(output, reference, match_exposure=True)
    figures["psnr_a"], figures["ssim_a"] = likeness(*aligned(output, reference), match_exposure=True)
    wanted, shown = detail_band(reference), detail_band(output)
    if source is not None:
        figures["damaged"] = damaged_percent(shown, detail_band(source), wanted)
    return figures | {"detail": detail_kept(shown, wanted)}


def _planes(pixels: np.ndarray) -> Tensor:
    return unit_planes(channels_first(pixels))[0]


def _figures(pictures: dict[str, np.ndarray], perceptual: Perceptual | None) -> dict[str, float]:
    pixels, reference = pictures["output"], pictures.get("reference")
    figures = {} if reference is None else _paired_figures(pixels, reference, pictures.get("input"))
    output = _planes(pixels)
    if perceptual:
        figures |= perceptual.score(output, None if reference is None else _planes(reference))
    return figures | {
        "mean": float(pixels.mean()) / 255,
        "clipped": metrics.clipped(output).item(),
        "blur_effect": metrics.blur_effect(output).item(),
    }


def _preview(pixels: np.ndarray) -> bytes:
    picture, file = Image.fromarray(pixels), io.BytesIO()
    picture.thumbnail((PREVIEW_SIDE, PREVIEW_SIDE))
    picture.save(file, "JPEG", quality=88)
    return file.getvalue()
