"""`varlide train`: pre-train the chain, or a part of it, on a folder of clean photos."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from varlide.cli.common import Switch, WrongCall, console, progress_bar
from varlide.errors import VarlideError
from varlide.media.formats import find_pictures
from varlide.training.settings import Training, claim_run_folder

if TYPE_CHECKING:
    import numpy as np

    from varlide.training.loop import Report

DEFAULT_TRAINING = Training()
LONGEST_SIDE = 1536
"""Larger photos are shrunk to this, so that thousands fit in memory."""


@contextmanager
def reporting(name: str, shown: bool) -> Iterator["Report"]:
    """A progress bar with the loss, and a line for each validation."""
    with progress_bar(hidden=not shown) as bar:
        task = bar.add_task(name, total=1)

        def report(done: float, figures: dict[str, float]) -> None:
            listed = "  ".join(f"{key} {value:.4g}" for key, value in figures.items())
            if "step" in figures:
                console.print(f"{name}: {listed}")
            else:
                bar.update(task, completed=done, description=f"{name}  {listed}")

        yield report


def _read_small(path: Path) -> "np.ndarray":
    import numpy as np
    from PIL import Image

    from varlide.media.picture import rgb_bytes
    from varlide.media.pictures import read_pages

    photo = Image.fromarray(rgb_bytes(read_pages(path)[0].pixels))
    photo.thumbnail((LONGEST_SIDE, LONGEST_SIDE), Image.Resampling.LANCZOS)
    return np.asarray(photo)


def train(
    photos: Path,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")] = Path("trained.safetensors"),
    weights: Path | None = None,
    scratch: Switch = False,
    device: str | None = None,
    settings: Annotated[Training, Parameter(name="*", negative=())] = DEFAULT_TRAINING,
) -> None:
    """Train on clean photos, spoiled on the fly. The same command goes on after a kill.

    Parameters
    ----------
    photos
        A folder of sharp, well-exposed photos, searched recursively.
    output
        The weights to write. Checkpoints, logs and validation pictures go to OUTPUT.run beside it.
    weights
        The weights to start from. By default the shipped ones.
    scratch
        Start from random weights.
    device
        cpu or cuda. By default a CUDA GPU if there is one.
    """
    if scratch and weights:
        raise WrongCall("--scratch and --weights exclude each other")
    paths = find_pictures(photos)
    if not paths:
        raise VarlideError(f"{photos}: no pictures found")

    import torch

    from varlide.models.chain import Chain, ChainConfig
    from varlide.models.weights import load_chain, save_chain
    from varlide.training.loop import start_accelerator
    from varlide.training.pretraining import STAGES, pretrain, split

    accelerator = start_accelerator(device)
    torch.manual_seed(settings.seed)
    torch.set_flush_denormal(True)  # the tails of synthetic lamps would stall a CPU
    chain = Chain(ChainConfig()) if scratch else load_chain(weights)
    corpus = split([_read_small(path) for path in paths], accelerator.device)
    start = "scratch" if scratch else weights and weights.resolve()
    # A longer budget may take a run further; anything else makes it another run.
    identity = asdict(settings) | {"steps": None, "minutes": None, "photos": photos.resolve(), "start": start}
    with accelerator.main_process_first():
        folder = claim_run_folder(output, identity)
    for stage in STAGES if settings.stage == "all" else [settings.stage]:
        with reporting(stage, accelerator.is_main_process) as report:
            pretrain(stage, chain, corpus, settings, folder / stage, accelerator, report)
        if accelerator.is_main_process:
            save_chain(chain, output)
    if accelerator.is_main_process:
        console.print(f"saved to {output}")
    accelerator.end_training()
