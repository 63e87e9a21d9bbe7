"""Early runs of format 1 kept no copy of their starting weights, and their backbone is not today's."""

import dataclasses
from contextlib import suppress
from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor

from varlide.models.chain import Chain, ChainConfig
from varlide.models.compact import Compact, CompactConfig
from varlide.models.transformer import TransformerConfig
from varlide.models.weights import SHIPPED, load_chain
from varlide.training.loop import read_checkpoint
from varlide.training.runs import RunFolder

FIRST_BACKBONE = CompactConfig(colour_tokens=True, transformer=TransformerConfig(depth=3))
FIRST_TOKENIZER = SHIPPED.with_name("colour-tokenizer.safetensors")
"""The one part of that backbone that its stage's checkpoint does not hold."""


def rebuilt_start(run: RunFolder, scratch: bool) -> Chain | None:
    """A start that such a run's checkpoints fit, if today's does not."""
    paths = [run.path / stage / "checkpoint.pt" for stage in ("tokenizer", "backbone")]
    tokenizer, backbone = (None if run.start.exists() else _early_tensors(path) for path in paths)
    if scratch and (tokenizer or backbone):
        return Chain(ChainConfig(second_opinion_width=0, backbone=FIRST_BACKBONE))
    if not backbone:
        if tokenizer:
            # Today's backbone reads other tokens, so that stage starts again. Any process may get here first.
            with suppress(FileNotFoundError):
                paths[0].parent.rename(run.path / "colour-tokenizer")
        return None
    chain = load_chain()
    chain.config = dataclasses.replace(chain.config, backbone=FIRST_BACKBONE)
    chain.backbone = Compact(FIRST_BACKBONE)
    chain.backbone.tokenizer.load_state_dict(load_file(FIRST_TOKENIZER))
    chain.load_state_dict(chain.state_dict() | backbone)
    return chain


def _early_tensors(path: Path) -> dict[str, Tensor] | None:
    """What a checkpoint has learnt, unless it is a later one, which records its start."""
    if not path.exists() or "start" in (state := read_checkpoint(path)):
        return None
    return {name.removeprefix("chain."): value for name, value in state["trained"].items()}
