"""The weights file: safetensors, with the configuration and a format version in its header."""

import dataclasses
import json
import typing
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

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


class _Stored(NamedTuple):
    """A file's content, in today's format."""

    backbone: str
    config: dict[str, Any]
    tensors: dict[str, Tensor]
    names_in_file: set[str]


def _from_format_4(config: dict[str, Any], _tensors: dict[str, Tensor]) -> None:
    config["statistics_width"] = config.pop("second_opinion_width")
    del config["coupled_curves"], config["backbone"]["colour_tokens"]


MIGRATIONS = {4: _from_format_4}
"""From each released format to the next. Each changes the configuration and the tensors in place.
A new tensor in an existing part gets its neutral value here. A whole new part needs nothing."""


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


def _read(path: Path) -> _Stored:
    try:
        with safe_open(path, "pt") as file:
            header = file.metadata() or {}
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError) as error:
        raise VarlideError(f"{path}: cannot be read as safetensors: {error}") from error
    version = header.get("varlide_format", "")
    if not version.isdecimal() or int(version) < min(MIGRATIONS):
        raise VarlideError(f"{path}: these are not varlide's weights, in any released format")
    if int(version) > FORMAT:
        raise VarlideError(f"{path}: weights of format {version} need a newer varlide")
    with _misfit_reported(path):
        stored = _Stored(header["backbone"], json.loads(header["config"]), tensors, set(tensors))
        for older in range(int(version), FORMAT):
            MIGRATIONS[older](stored.config, stored.tensors)
    return stored


@contextmanager
def _misfit_reported(path: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise VarlideError(f"{path}: the weights do not fit: {' '.join(str(error).split())}") from error


def _part(name: str) -> str:
    return name.partition(".")[0]


def _fill(chain: Chain, stored: _Stored, shipped: _Stored) -> None:
    """Each part comes whole from the file, or else whole from the shipped weights.

    A part that neither holds is still being developed, and keeps its initial values.
    """
    initial, tensors = chain.state_dict(), dict(stored.tensors)
    for fallback in (shipped.tensors, initial):
        missing = set(map(_part, initial)) - set(map(_part, tensors))
        tensors |= {name: value for name, value in fallback.items() if _part(name) in missing}
    external = chain.external_tensors()
    chain.load_state_dict(tensors | external)
    chain.supplied = tensors.keys() - stored.names_in_file - external.keys()


def load_chain(
    path: Path | None = None, backbone: Backbone = "compact", varsr_folder: Path | None = None
) -> Chain:
    """Load in float32 on the CPU. By default, the shipped weights.

    VARSR runs between the other stages of any file; a file adapted on it has no other backbone.
    """
    shipped = _read(SHIPPED)
    stored = _read(path) if path else shipped
    if stored.backbone not in (shipped.backbone, backbone):
        raise VarlideError(f"{path}: these weights run only with --backbone {stored.backbone}")
    varsr = None
    if backbone == "varsr":
        from varlide.models.varsr.checkpoint import load_varsr

        varsr = load_varsr(varsr_folder)
    # Building draws initial weights, which must not disturb the caller's random numbers.
    with _misfit_reported(path or SHIPPED), torch.random.fork_rng([]):
        chain = Chain(_build(ChainConfig, shipped.config | stored.config))
        if stored.backbone == shipped.backbone:
            _fill(chain, stored, shipped)
        if varsr is not None:
            chain.use_backbone(varsr)
        if stored.backbone != shipped.backbone:
            _fill(chain, stored, shipped)
    return chain
