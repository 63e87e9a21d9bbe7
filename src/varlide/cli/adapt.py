"""`varlide adapt`: the paper's reference-free training on a user's own dark photos."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from varlide.cli.common import DEFAULT_MODEL, ModelFlags, console, reporting
from varlide.errors import VarlideError
from varlide.media.formats import USUAL_OUTPUT, find_pictures
from varlide.training.runs import RunFolder
from varlide.training.settings import Adapting

DEFAULT_ADAPTING = Adapting()


def adapt(
    photos: Path,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")] = Path("adapted.safetensors"),
    settings: Annotated[Adapting, Parameter(name="*")] = DEFAULT_ADAPTING,
    model: ModelFlags = DEFAULT_MODEL,
) -> None:
    """Adapt the model to one camera, from its dark photos alone. Use the result with --weights.

    By default it takes 200 steps.

    Parameters
    ----------
    photos
        A folder of dark photos of varied scenes, searched recursively but for its restored/.
    output
        The weights to write. Checkpoints, logs and validation pictures go to OUTPUT.run beside it.
    """
    paths, run = find_pictures(photos, without=photos / USUAL_OUTPUT), RunFolder(output)

    from varlide.media.pictures import read_pages
    from varlide.models.weights import save_chain
    from varlide.restorer import Restorer
    from varlide.training.adapt.adaptation import FEWEST_PHOTOS, adapt_to
    from varlide.training.loop import start_accelerator

    if len(paths) < FEWEST_PHOTOS:
        raise VarlideError(
            f"{photos}: holds {len(paths)} pictures, and adapting needs {FEWEST_PHOTOS} or more"
        )
    accelerator = start_accelerator(model.device)
    start = {"weights": run.kept_start or model.weights, "device": accelerator.device}
    restorer = Restorer.load(**asdict(model) | start)
    identity = asdict(settings) | asdict(model) | {"photos": [path.resolve() for path in paths]}
    if accelerator.is_main_process:
        defaults = asdict(DEFAULT_ADAPTING) | asdict(DEFAULT_MODEL)
        run.claim(identity, defaults, lambda path: save_chain(restorer.chain, path))
    accelerator.wait_for_everyone()
    with reporting("adapt", accelerator.is_main_process) as report:
        drift = adapt_to(
            restorer, paths, lambda path: read_pages(path)[0].pixels, settings, run.path, accelerator, report
        )
    accelerator.end_training()
    if not accelerator.is_main_process:
        return
    console.print(
        "held-out photos: " + "  ".join(f"{key} {value:.4g}" for key, value in drift._asdict().items())
    )
    if faults := "; ".join(drift.failed_checks()):
        if settings.preset == "camera":
            raise VarlideError(f"{output}: not written, since the result is not safely better: {faults}")
        console.print(f"against the starting weights: {faults}")
    save_chain(restorer.chain, output)
    console.print(f"saved to {output}")
