"""The weights file: safetensors, with the configuration and a format version in its header."""

import dataclasses
import json
import typing
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from varlide.errors import VarlideError
from varlide.media.atomic import atomic_path
from varlide.models.chain import Chain, ChainConfig
from varlide.options import Backbone

SHIPPED = Path(__file__).parent.parent / "weights" / "compact.safetensors"
FORMAT = 5


def _from_format_4(config: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    config["statistics_width"] = config.pop("second_opinion_width")
    del config["coupled_curves"], config["backbone"]["colour_tokens"]


MIGRATIONS = {4: _from_format_4}
"""From each released format to the next. Each changes the configuration and the tensors in place."""


def _build(kind: Any, fields: dict[str, Any]) -> Any:
    hints = typing.get_type_hints(kind)
    nested = {name: _build(hints[name], value) for name, value in fields.items() if isinstance(value, dict)}
    tuples = {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
    return kind(**fields | nested | tuples)


def save_chain(chain: Chain, path: Path) -> None:
    external = chain.external_tensors()
    tensors = {
        name: tensor.to("cpu", torch.float16).contiguous()
        for name, tensor in chain.state_dict().items()
        if name not in external
    }
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise VarlideError(f"{path}: not written, because the weights are not finite")
    header = {
        "varlide_format": str(FORMAT),
        "backbone": chain.backbone.spec.name,
        "config": json.dumps(dataclasses.asdict(chain.config)),
    }
    with atomic_path(path) as partial:
        partial.write_bytes(save(tensors, header))  # save_file would let only the owner read it


def load_chain(
    path: Path | None = None, backbone: Backbone = "compact", varsr_folder: Path | None = None
) -> Chain:
    """Load strictly, in float32 on the CPU. By default, the shipped weights.

    VARSR runs between the other stages of any file; a file adapted on it has no other backbone.
    """
    path = path or SHIPPED
    try:
        with safe_open(path, "pt") as file:
            header = file.metadata() or {}
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError) as error:
        raise VarlideError(f"{path}: cannot be read as safetensors: {error}") from error
    if "varlide_format" not in header:
        raise VarlideError(f"{path}: these are not varlide's weights")
    if header["varlide_format"] not in map(str, [*MIGRATIONS, FORMAT]):
        raise VarlideError(f"{path}: weights of format {header['varlide_format']} need a newer varlide")
    made_for = header.get("backbone", "compact")
    if made_for not in ("compact", backbone):
        raise VarlideError(f"{path}: these weights run only with --backbone {made_for}")
    varsr = None
    if backbone == "varsr":
        from varlide.models.varsr.checkpoint import load_varsr

        varsr = load_varsr(varsr_folder)
    try:
        fields = json.loads(header["config"])
        for version in range(int(header["varlide_format"]), FORMAT):
            MIGRATIONS[version](fields, tensors)
        config = _build(ChainConfig, fields)
        # Building draws initial weights, which must not disturb the caller's random numbers.
        with torch.random.fork_rng([]):
            chain = Chain(config)
        if made_for == "compact":
            chain.load_state_dict(tensors)
        if varsr is not None:
            chain.use_backbone(varsr)
        if made_for == "varsr":
            chain.load_state_dict(tensors | chain.external_tensors())
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise VarlideError(f"{path}: the weights do not fit: {' '.join(str(error).split())}") from error
    return chain
