"""`varlide train`: pre-train the chain, or a part of it, on a folder of clean photos."""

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

    accelerator = start_accelerator(device)
    torch.manual_seed(settings.seed)
    torch.set_flush_denormal(True)  # the tails of synthetic lamps would stall a CPU
    chain = Chain(ChainConfig()) if scratch else load_chain(run.kept_start or weights)
    corpus = split([read_small(path) for path in paths], accelerator.device)
    start = "scratch" if scratch else weights and weights.resolve()
    # A longer budget may take a run further; anything else makes it another run.
    identity = asdict(settings) | {"steps": None, "minutes": None, "photos": photos.resolve(), "start": start}
    if accelerator.is_main_process:
        run.claim(identity, lambda path: save_chain(chain, path))
    accelerator.wait_for_everyone()
    chain = load_chain(run.start)
    from_shipped = not start
    for stage in STAGES if settings.stage == "all" else [settings.stage]:
        with reporting(stage, accelerator.is_main_process) as report:
            pretrain(stage, chain, corpus, settings, run.path / stage, accelerator, report, from_shipped)
        if accelerator.is_main_process:
            save_chain(chain, output)
    if accelerator.is_main_process:
        console.print(f"saved to {output}")
    accelerator.end_training()
