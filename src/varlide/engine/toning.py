"""The tone stage: a picture's curves under the user's controls."""

import torch
from torch import Tensor

from varlide.engine.source import Source
from varlide.engine.view import View
from varlide.models.chain import Chain
from varlide.models.vicm import overview_of
from varlide.ops.tone import Tone, apply_tone
from varlide.options import Options


def choose_tone(chain: Chain, view: View, visibility: Tensor, options: Options) -> Tone:
    tone = chain.vicm(overview_of(view.pixels), visibility).tone
    # The map of a stretched view does not line up with the picture.
    tone = tone._replace(rows=torch.where(view.stretched, tone.rows.mean((2, 3), keepdim=True), tone.rows))
    if options.exposure == "auto":
        return tone
    if options.exposure == "off":
        return tone.faded(0.0)
    return tone.aimed(view.pixels[..., ::2, ::2], options.exposure)


def toned(source: Source, tone: Tone) -> Source:
    """The picture through its curves, which are applied to each piece as it is read."""
    return Source(source.whole, lambda box: apply_tone(source.read(box), tone, box, source.whole))
