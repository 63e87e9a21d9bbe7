"""What the training loop needs to know about a stage."""

from typing import Any, NamedTuple

from torch import Tensor, nn

from varlide.models.chain import Chain


class StepResult(NamedTuple):
    loss: Tensor
    figures: dict[str, Tensor]
    """Scalars to report."""
    pictures: tuple[Tensor, ...] = ()
    """Batches of one size to show side by side, such as input, result and target."""


class Objective(nn.Module):
    """Makes its own batches and scores them. The loop trains the parameters that require gradients.

    On a GPU a whole step is replayed as a CUDA graph, so neither method may read a tensor's value,
    copy from the host or use Python's random numbers, unless `replayable` is false.
    """

    chain: Chain
    replayable = True

    def train_only(self, *parts: nn.Module | nn.Parameter) -> None:
        self.requires_grad_(False)
        for part in parts:
            part.requires_grad_(True)

    def compile_steps(self) -> None:
        """Put the costly parts of a step under `torch.compile`, if any repay it."""

    def batch(self, validation: bool) -> Any:
        """Draw a batch, from held-out photos for validation. Called without gradients."""
        raise NotImplementedError

    def forward(self, batch: Any) -> StepResult:
        raise NotImplementedError
