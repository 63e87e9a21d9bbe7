"""`varlide export`: the whole default chain as one ONNX file."""

import logging
import re
import warnings
from pathlib import Path

from varlide.cli.common import DEFAULT_OPTIONS, OptionFlags, Switch, WrongCall, console
from varlide.errors import VarlideError


def export(
    output: Path,
    /,
    *,
    size: str = "1120x640",
    weights: Path | None = None,
    overwrite: Switch = False,
    options: OptionFlags = DEFAULT_OPTIONS,
) -> None:
    """Write the whole chain as one ONNX graph: N×3×H×W RGB in 0..1, in and out.

    Parameters
    ----------
    output
        The .onnx file to write.
    size
        The pictures' WIDTHxHEIGHT, which is fixed in the graph, as are the controls.
    weights
        A safetensors file from `varlide train` or `varlide adapt`, instead of the shipped one.
    overwrite
        Replace the file if it exists.
    """
    sides = re.fullmatch(r"([1-9]\d*)[xX×]([1-9]\d*)", size)
    if not sides:
        raise WrongCall(f"--size takes WIDTHxHEIGHT, such as 1120x640, not {size}")
    if output.suffix.lower() != ".onnx":
        raise WrongCall(f"{output}: the output's name must end in .onnx")
    if output.exists() and not overwrite:
        raise VarlideError(f"{output}: exists already; --overwrite replaces it")

    from varlide.export.graph import export_onnx
    from varlide.models.weights import load_chain

    for name in ("torch.onnx", "onnxscript", "onnx_ir"):  # they remark on each operator that they pass over
        logging.getLogger(name).setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", ".*LeafSpec", FutureWarning)  # torch's, about its own code
    with console.status("Tracing the chain, which takes a few minutes"):
        export_onnx(load_chain(weights), output, int(sides[1]), int(sides[2]), options)
    console.print(f"saved to {output}")
