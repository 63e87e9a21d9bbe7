"""VARSR's two published checkpoints, read strictly into this project's modules."""

import pickle
import re
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from varlide.errors import VarlideError
from varlide.models.quantiser import Quantiser
from varlide.models.varsr.backbone import MIX_LOGIT, Varsr
from varlide.models.varsr.config import VarsrConfig
from varlide.models.varsr.download import AUTOENCODER_FILE, TRANSFORMER_FILE, find_checkpoints

PUBLISHED = VarsrConfig()
MIX = "transformer.mix_logit"

# Parts of our names, and what the checkpoints have in their place. Applied in order.
_NAMES = {
    "autoencoder.": "",
    "quantiser.codebook.": "quantize.embedding.",
    "quantiser.filters.": "quantize.quant_resi.qresi_ls.",
    "prefix.": "con_embedding.",
    "classes": "class_emb.weight",
    "condition_norm.": "decoder_norm.",
    "refiner.": "diffloss.net.",
}
_TRANSFORMER_NAMES = {
    "transformer.": "",
    "embed.": "word_embed.",
    "levels": "lvl_embed.weight",
    "places": "pos_start",
    "head_modulation.": "head_nm.ada_lin.1.",
    "modulation.": "ada_lin.1.",
    "attention.": "attn.",
    "project.": "mat_qkv.",
    "query_bias": "q_bias",
    "value_bias": "v_bias",
    "log_sharpness": "scale_mul_1H11",
    "merge.": "proj.",
    "mlp.0.": "ffn.fc1.",
    "mlp.2.": "ffn.fc2.",
}
# Only VARSR's training reads these.
_UNUSED = {"quantize.ema_vocab_hit_SV", "attn_bias_for_masking"}


def published_name(name: str) -> str:
    for ours, theirs in (_TRANSFORMER_NAMES if name.startswith("transformer.") else _NAMES).items():
        name = name.replace(ours, theirs)
    return name


def _read(path: Path, section: str) -> dict[str, Tensor]:
    try:
        # Mapped, so that whatever else a training checkpoint holds is never read.
        content = torch.load(path, "cpu", weights_only=True, mmap=True)
    except pickle.UnpicklingError as error:
        raise VarlideError(f"{path}: refused, as it holds more than tensors and plain values") from error
    except (OSError, RuntimeError) as error:
        raise VarlideError(f"{path}: cannot be read as a PyTorch checkpoint; is it complete?") from error
    for key in ("trainer", section):
        content = content.get(key) if isinstance(content, dict) else None
    if not isinstance(content, dict):
        raise VarlideError(f"{path}: not VARSR's checkpoint, as it has no trainer → {section}")
    return content


def _take(path: Path, found: dict[str, Tensor], name: str, shape: tuple[int, ...]) -> Tensor:
    tensor = found.pop(name, None)
    if not isinstance(tensor, Tensor):
        raise VarlideError(f"{path}: the tensor {name} is missing")
    if tensor.shape != shape:
        raise VarlideError(f"{path}: the tensor {name} has the shape {tuple(tensor.shape)}, not {shape}")
    return tensor


def _convert(path: Path, found: dict[str, Tensor], wanted: dict[str, Tensor]) -> dict[str, Tensor]:
    tensors = {}
    for name, blank in wanted.items():
        shape = (1, len(blank), 1, 1) if name.endswith("log_sharpness") else tuple(blank.shape)
        tensors[name] = _take(path, found, published_name(name), shape).float().reshape(blank.shape)
    if unknown := sorted(found.keys() - _UNUSED):
        raise VarlideError(f"{path}: the tensor {unknown[0]} is no part of VARSR")
    return tensors


def _check_constants(path: Path, found: dict[str, Tensor], config: VarsrConfig) -> None:
    """The checkpoint stores as tensors what our transformer takes for granted."""
    sides = config.quantiser.sides
    counts = torch.tensor([sides[-1] ** 2 + 1, *(side**2 for side in sides[1:])])
    constants = {"lvl_1L": torch.repeat_interleave(counts)[None]}
    for index in range(config.depth):
        constants[f"blocks.{index}.attn.zero_k_bias"] = torch.zeros(config.transformer.width)
    for name, value in constants.items():
        if (_take(path, found, name, tuple(value.shape)) != value).any():
            raise VarlideError(f"{path}: the tensor {name} does not hold the values that VARSR gives it")


def load_varsr(folder: Path | None = None) -> Varsr:
    """Load from a folder, or else from Hugging Face, in float32 on the CPU. The depth is the file's."""
    paths = find_checkpoints(folder)
    autoencoder = _read(paths[AUTOENCODER_FILE], "vae_local")
    transformer = _read(paths[TRANSFORMER_FILE], "var_wo_ddp")
    blocks = {match[1] for name in transformer if (match := re.match(r"blocks\.(\d+)\.", name))}
    config = replace(PUBLISHED, depth=len(blocks) or PUBLISHED.depth)
    with torch.device("meta"):
        model = Varsr(config)
    with torch.random.fork_rng([]):
        model.quantiser = Quantiser(config.quantiser)  # its resizing matrices are in no file

    wanted = {name: blank for name, blank in model.state_dict().items() if name != MIX}
    first = {name: wanted.pop(name) for name in list(wanted) if name.startswith(("autoencoder", "quantiser"))}
    _check_constants(paths[TRANSFORMER_FILE], transformer, config)
    tensors = _convert(paths[AUTOENCODER_FILE], autoencoder, first)
    tensors |= _convert(paths[TRANSFORMER_FILE], transformer, wanted)
    model.load_state_dict(tensors | {MIX: torch.tensor(MIX_LOGIT)}, assign=True)
    return model.requires_grad_(False)
