"""`varlide eval`: score the model, or any folder of outputs."""

import dataclasses
import functools
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from varlide.cli.common import (
    DEFAULT_MODEL,
    DEFAULT_OPTIONS,
    ModelFlags,
    OptionFlags,
    Switch,
    WrongCall,
    checked_options,
    console,
    progress_bar,
)
from varlide.errors import VarlideError
from varlide.evaluation.datasets import find_dataset

Metric = Literal["lpips", "lpips-vgg", "fid", "niqe", "clipiqa", "musiq", "maniqa"]


def evaluate(
    data: Path | None = None,
    /,
    *,
    outputs: Path | None = None,
    references: Path | None = None,
    report: Annotated[Path, Parameter(alias="-o")] = Path("evaluation"),
    metrics: Annotated[tuple[Metric, ...], Parameter(consume_multiple=True)] = (),
    json: Switch = False,
    options: OptionFlags = DEFAULT_OPTIONS,
    model: ModelFlags = DEFAULT_MODEL,
) -> None:
    """Score the model, or any folder of outputs, with or without references.

    Parameters
    ----------
    data
        LOL-Blur, LOL, a folder with low/ and ref/, or any folder of inputs, such as Real-LOLBlur.
    outputs
        Score these pictures instead of running the model. They pair with the inputs by name.
    references
        The references, if they are not in the data set. Give the inputs' folder to see what is damaged.
    report
        The folder for report.html, scores.csv and scores.json.
    metrics
        More metrics, from pyiqa (the metrics extra, for non-commercial use).
    json
        Print scores.json instead of the table.
    """
    if data is None and outputs is None:
        raise WrongCall("give a data set, --outputs, or both")
    if outputs and (options != DEFAULT_OPTIONS or dataclasses.replace(model, device=None) != DEFAULT_MODEL):
        raise WrongCall("--outputs scores finished pictures, so the model and its controls cannot be chosen")
    options = checked_options(options, model)
    dataset = find_dataset(data, references, outputs)

    from varlide.devices import pick_device
    from varlide.evaluation.perceptual import NEED_REFERENCES, Perceptual
    from varlide.evaluation.report import as_json, as_text, write_reports
    from varlide.evaluation.scoring import evaluate_dataset
    from varlide.restorer import Restorer

    for name in metrics:
        if name in NEED_REFERENCES and not dataset.references:
            raise VarlideError(f"{data or outputs}: has no references, which {name} needs")
    if "fid" in metrics and len(dataset.cases) < 2:
        raise VarlideError(f"{data or outputs}: has one picture, and fid compares sets")
    perceptual = Perceptual(metrics, pick_device(model.device)) if metrics else None
    restore, settings = None, {}
    if not outputs:
        restorer = Restorer.load(**dataclasses.asdict(model))
        restore = functools.partial(restorer, **dataclasses.asdict(options))
        assessor = model.vlm if model.assessor == "vlm" else model.assessor
        settings = {
            "model": f"weights {model.weights or 'as shipped'}, backbone {model.backbone}, "
            f"assessor {assessor}, on {restorer.device} in {restorer.precision.numbers}",
            "controls": ", ".join(f"{name} {value}" for name, value in dataclasses.asdict(options).items()),
        }
    report.mkdir(parents=True, exist_ok=True)  # fail now, not after the run

    with progress_bar() as bar:
        task = bar.add_task("Scoring", total=len(dataset.cases))
        evaluation = evaluate_dataset(dataset, restore, perceptual, lambda: bar.advance(task))
    evaluation = dataclasses.replace(evaluation, protocol=settings | evaluation.protocol)
    write_reports(evaluation, report)
    print(as_json(evaluation) if json else as_text(evaluation))
    console.print(f"Saved report.html, scores.csv and scores.json to {report}")
