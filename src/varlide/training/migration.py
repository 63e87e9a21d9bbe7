"""Early runs of format 1 kept no copy of their starting weights, and their networks are not today's."""

import dataclasses
from contextlib import suppress
from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor

from varlide.models.chain import Chain, ChainConfig
from varlide.models.compact import Compact, CompactConfig
from varlide.models.transformer import TransformerConfig
from varlide.models.vicm import SHAPE, Vicm
from varlide.models.weights import SHIPPED, load_chain
from varlide.training.loop import read_checkpoint
from varlide.training.runs import RunFolder

FIRST_BACKBONE = CompactConfig(colour_tokens=True, transformer=TransformerConfig(depth=3))
FIRST = ChainConfig(second_opinion_width=0, coupled_curves=False, backbone=FIRST_BACKBONE)
FIRST_TOKENIZER = SHIPPED.with_name("colour-tokenizer.safetensors")
"""The one part of that backbone that its stage's checkpoint does not hold."""


def rebuilt_start(run: RunFolder, scratch: bool = False) -> Chain | None:
    """A start that such a run's checkpoints fit, if today's does not."""
    paths = [] if run.start.exists() else run.path.rglob("checkpoint.pt")
    stages = {path.parent: tensors for path in paths if (tensors := _early_tensors(path))}
    tokenizer, backbone = run.path / "tokenizer", stages.get(run.path / "backbone")
    curves = any("vicm.shape.weight" in tensors for tensors in stages.values())
    if scratch and stages:
        return Chain(FIRST)
    if tokenizer in stages and not backbone:
        # Today's backbone reads other tokens, so that stage starts again. Any process may get here first.
        with suppress(FileNotFoundError):
            tokenizer.rename(run.path / "colour-tokenizer")
    if not backbone and not curves:
        return None
    chain = load_chain()
    if curves:
        _use_first_curves(chain)
    if backbone:
        _use_first_backbone(chain, backbone)
    return chain


def _use_first_curves(chain: Chain) -> None:
    tensors = chain.vicm.state_dict()
    tensors |= {name: tensors[name][:SHAPE] for name in ("shape.weight", "shape.bias")}
    chain.config = dataclasses.replace(chain.config, second_opinion_width=0, coupled_curves=False)
    chain.vicm = Vicm(FIRST.vicm_width, 0, coupled=False)
    chain.vicm.load_state_dict({name: tensors[name] for name in chain.vicm.state_dict()})


def _use_first_backbone(chain: Chain, learnt: dict[str, Tensor]) -> None:
    chain.config = dataclasses.replace(chain.config, backbone=FIRST_BACKBONE)
    chain.backbone = Compact(FIRST_BACKBONE)
    chain.backbone.tokenizer.load_state_dict(load_file(FIRST_TOKENIZER))
    chain.load_state_dict(chain.state_dict() | learnt)


def _early_tensors(path: Path) -> dict[str, Tensor] | None:
    """What a checkpoint has learnt, unless it is a later one, which records its start."""
    if "start" in (state := read_checkpoint(path)):
        return None
    return {name.removeprefix("chain."): value for name, value in state["trained"].items()}
