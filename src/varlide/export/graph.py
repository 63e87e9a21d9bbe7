"""The whole default chain as one ONNX graph, traced from the code that the library runs."""

from pathlib import Path

import torch
from torch import Tensor, nn

from varlide.engine.analysis import analyse
from varlide.engine.render import render_whole
from varlide.engine.source import Source
from varlide.errors import import_extra
from varlide.media.atomic import atomic_path
from varlide.models.chain import Chain
from varlide.models.precision import Precision
from varlide.options import Options


class WholeChain(nn.Module):
    def __init__(self, chain: Chain, options: Options) -> None:
        super().__init__()
        self.chain, self.options = chain, options

    def forward(self, picture: Tensor) -> Tensor:
        analysis = analyse(self.chain, Precision(), None, Source.of_tensor(picture.clamp(0, 1)), self.options)
        return render_whole(self.chain, Precision(), analysis, self.options)


def export_onnx(chain: Chain, path: Path, width: int, height: int, options: Options) -> None:
    """Write a graph from `picture` to `restored`, both N×3×height×width RGB in 0..1."""
    onnxscript = import_extra("onnxscript", "export")
    from varlide.export.branches import branch_on_scalars

    with torch.no_grad():
        program = torch.onnx.export(
            WholeChain(chain.requires_grad_(False), options).eval(),
            (torch.zeros(2, 3, height, width),),
            input_names=["picture"],
            output_names=["restored"],
            dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
            opset_version=20,
            # Its pattern matching takes longer than the tracing, and onnxruntime does the same on loading.
            optimize=False,
            verbose=False,
        )
    assert program is not None
    onnxscript.optimizer.fold_constants(program.model)
    onnxscript.optimizer.remove_unused_nodes(program.model)
    # The exporter records a stack trace, with this machine's paths, in every node.
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()
    branch_on_scalars(program.model.graph)
    with atomic_path(path) as partial:
        program.save(partial, external_data=False)
