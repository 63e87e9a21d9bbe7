"""`varlide train`: pre-train the chain, or a part of it, on a folder of clean photos."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from varlide.cli.common import Switch, WrongCall, console, reporting
from varlide.errors import VarlideError
from varlide.media.formats import find_pictures
from varlide.training.runs import RunFolder
from varlide.training.settings import Training

DEFAULT_TRAINING = Training()
FREE_TO_CHANGE = ("steps", "minutes", "validation_side")
"""A run may go on with other values of these. Any other change makes it another run."""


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
    """Train on clean photos, degraded on the fly. The same command goes on after a kill.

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
    paths, run = find_pictures(photos), RunFolder(output)
    if not paths:
        raise VarlideError(f"{photos}: no pictures found")

    import torch

    from varlide.models.chain import Chain, ChainConfig
    from varlide.models.weights import load_chain, save_chain
    from varlide.training.corpus import read_small
    from varlide.training.loop import start_accelerator
    from varlide.training.pretraining import STAGES, pretrain, split
    from varlide.training.validation import RenderedValidation

    accelerator = start_accelerator(device)
    torch.manual_seed(settings.seed)
    torch.set_flush_denormal(True)  # the tails of synthetic lamps would stall a CPU
    chain = Chain(ChainConfig()) if scratch else load_chain(run.kept_start or weights)
    with ThreadPoolExecutor() as pool:
        corpus = split(list(pool.map(read_small, paths)), accelerator.device)
    start = "scratch" if scratch else weights and weights.resolve()
    identity = {name: value for name, value in asdict(settings).items() if name not in FREE_TO_CHANGE}
    identity |= {"photos": photos.resolve(), "start": start}
    if accelerator.is_main_process:
        run.claim(identity, asdict(DEFAULT_TRAINING), lambda path: save_chain(chain, path))
    accelerator.wait_for_everyone()
    chain = load_chain(run.start)
    from_shipped, validation = not start, RenderedValidation(corpus.held_out, settings.validation_side)
    for stage in STAGES if settings.stage == "all" else [settings.stage]:
        with reporting(stage, accelerator.is_main_process) as report:
            folder = run.path / stage
            pretrain(stage, chain, corpus, settings, folder, accelerator, report, from_shipped, validation)
        if accelerator.is_main_process:
            save_chain(chain, output)
    if accelerator.is_main_process:
        console.print(f"saved to {output}")
    accelerator.end_training()
