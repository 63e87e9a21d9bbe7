"""What a user can choose about a training run. Free of torch."""

from dataclasses import dataclass
from typing import Literal

StageName = Literal[
    "student",
    "tokenizer",
    "exposure",
    "contrast",
    "denoiser",
    "colour",
    "blur",
    "backbone",
    "judge",
    "blender",
    "phase",
    "reference-free",
]


def _require_positive(**values: float | None) -> None:
    for name, value in values.items():
        if value is not None and not value > 0:
            raise ValueError(f"{name} must be more than 0, not {value}")


def _require_side(**values: int | None) -> None:
    _require_positive(**values)
    for name, value in values.items():
        if value and value % 64:
            raise ValueError(f"{name} must be a multiple of 64, not {value}")


@dataclass(frozen=True)
class Budget:
    steps: int | None = None
    """Stop after this many steps."""
    batch: int | None = None
    """Pictures in each step of each process."""
    side: int | None = None
    """The side of the crops, a multiple of 64."""
    rate: float | None = None
    """The peak learning rate."""
    seed: int = 0
    """Seeds the random draws."""

    def __post_init__(self) -> None:
        _require_positive(steps=self.steps, batch=self.batch, rate=self.rate)
        _require_side(side=self.side)


@dataclass(frozen=True)
class Training(Budget):
    stage: StageName | Literal["all"] = "all"
    """The part to train."""
    minutes: float = 60
    """Stop after this long. All stages share it; the VLM's labelling comes on top."""
    compile: bool = False
    """Compile the costly stages, which repays a run of more than a few minutes on a GPU."""
    validation_side: int = 2048
    """The side of the largest pictures that are restored whole at each checkpoint, a multiple of 64."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_positive(minutes=self.minutes)
        _require_side(validation_side=self.validation_side)


@dataclass(frozen=True)
class Adapting(Budget):
    preset: Literal["camera", "paper"] = "camera"
    """camera takes minutes and checks its result. paper is the recipe of the paper, for a GPU."""
