"""Early runs of format 1 kept no copy of their starting weights, and their networks are not today's."""

import dataclasses
from contextlib import suppress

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


def rebuilt_start(run: RunFolder, scratch: bool) -> Chain | None:
    """A start that such a run's checkpoints fit. Other runs need none."""
    stages = {} if run.start.exists() else early_stages(run)
    if not stages:
        return None
    if scratch:
        return Chain(FIRST)
    chain = load_chain()
    fit_early_curves(chain, stages)
    if "backbone" in stages:
        _use_first_backbone(chain, stages["backbone"])
    elif "tokenizer" in stages:
        # Today's backbone reads other tokens, so that stage starts again. Any process may get here first.
        with suppress(FileNotFoundError):
            (run.path / "tokenizer").rename(run.path / "colour-tokenizer")
    return chain


def fit_early_curves(chain: Chain, stages: dict[str, dict[str, Tensor]]) -> None:
    """If such a run has trained VICM, cut the shipped one down to the parts that it had."""
    if not any("vicm.shape.weight" in tensors for tensors in stages.values()):
        return
    tensors = chain.vicm.state_dict()
    tensors |= {name: tensors[name][:SHAPE] for name in ("shape.weight", "shape.bias")}
    chain.config = dataclasses.replace(chain.config, second_opinion_width=0, coupled_curves=False)
    chain.vicm = Vicm(FIRST.vicm_width, 0, coupled=False).to(tensors["camera"].device)
    chain.vicm.load_state_dict({name: tensors[name] for name in chain.vicm.state_dict()})


def _use_first_backbone(chain: Chain, learnt: dict[str, Tensor]) -> None:
    chain.config = dataclasses.replace(chain.config, backbone=FIRST_BACKBONE)
    chain.backbone = Compact(FIRST_BACKBONE)
    chain.backbone.tokenizer.load_state_dict(load_file(FIRST_TOKENIZER))
    chain.load_state_dict(chain.state_dict() | learnt)


def early_stages(run: RunFolder) -> dict[str, dict[str, Tensor]]:
    """What each folder's checkpoint has learnt, unless it is a later one, which records its start."""
    states = {path.parent.name: read_checkpoint(path) for path in run.path.rglob("checkpoint.pt")}
    return {
        stage: {name.removeprefix("chain."): value for name, value in state["trained"].items()}
        for stage, state in states.items()
        if "start" not in state
    }
