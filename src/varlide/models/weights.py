"""The weights file: safetensors, with the configuration and a format version in its header."""

import dataclasses
import json
import typing
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from varlide.errors import VarlideError
from varlide.media.atomic import atomic_path
from varlide.models.chain import Chain, ChainConfig
from varlide.options import Backbone

SHIPPED = Path(__file__).parent.parent / "weights" / "compact.safetensors"
FORMAT = "4"
UNSAID: dict[str, dict[str, Any]] = {
    "1": {"second_opinion_width": 0, "coupled_curves": False, "backbone": {"colour_tokens": True}},
    "2": {"coupled_curves": False, "backbone": {"colour_tokens": True}},
    "3": {"coupled_curves": False},
    FORMAT: {},
}
"""The formats that open, and what each one's configuration takes for granted."""


def _build(kind: Any, fields: dict[str, Any], unsaid: dict[str, Any]) -> Any:
    hints = typing.get_type_hints(kind)
    nested = {
        name: _build(hints[name], value, unsaid.get(name, {}))
        for name, value in fields.items()
        if isinstance(value, dict)
    }
    tuples = {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
    return kind(**unsaid | fields | nested | tuples)


def save_chain(chain: Chain, path: Path) -> None:
    borrowed = chain.borrowed()
    tensors = {
        name: tensor.to("cpu", torch.float16).contiguous()
        for name, tensor in chain.state_dict().items()
        if name not in borrowed
    }
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise VarlideError(f"{path}: not written, because the weights are not finite")
    header = {
        "varlide_format": FORMAT,
        "backbone": chain.backbone_name,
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
    if header["varlide_format"] not in UNSAID:
        raise VarlideError(f"{path}: weights of format {header['varlide_format']} need a newer varlide")
    made_for = header.get("backbone", "compact")
    if made_for not in ("compact", backbone):
        raise VarlideError(f"{path}: these weights run only with --backbone {made_for}")
    varsr = None
    if backbone == "varsr":
        from varlide.models.varsr.checkpoint import load_varsr

        varsr = load_varsr(varsr_folder)
    try:
        config = _build(ChainConfig, json.loads(header["config"]), UNSAID[header["varlide_format"]])
        # Building draws initial weights, which must not disturb the caller's random numbers.
        with torch.random.fork_rng([]):
            chain = Chain(config)
        if made_for == "compact":
            chain.load_state_dict(tensors)
        if varsr is not None:
            chain.use_varsr(varsr)
        if made_for == "varsr":
            chain.load_state_dict(tensors | chain.borrowed())
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise VarlideError(f"{path}: the weights do not fit: {' '.join(str(error).split())}") from error
    return chain
