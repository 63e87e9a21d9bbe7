"""What all the files of a run have in common."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from varlide.batch.record import File
from varlide.media import formats
from varlide.options import ModelChoice, Options

_SHIPPED_WEIGHTS = Path(__file__).parents[1] / "weights"


@dataclass(frozen=True)
class Settings:
    options: Options = field(default_factory=Options)
    model: ModelChoice = field(default_factory=ModelChoice)
    strip_metadata: bool = False
    max_megapixels: float = formats.MAX_MEGAPIXELS
    quality: int | None = None

    def recipe(self) -> str:
        """A digest of the choices behind a result. Weights count by their content; the device does not."""
        model = self.model
        facts = {
            **asdict(self.options),
            "strip_metadata": self.strip_metadata,
            "quality": self.quality,
            # The shipped weights supply the networks that a file lacks.
            "weights": _contents(model.weights or _SHIPPED_WEIGHTS) + _contents(_SHIPPED_WEIGHTS),
            "backbone": model.backbone,
            "varsr": model.varsr_folder and _contents(model.varsr_folder),
            "vlm": model.assessor == "vlm" and (_contents(Path(model.vlm)) or model.vlm),
        }
        return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:16]


def _contents(path: Path) -> list[str]:
    """The digest of a file, or of each in a folder. What is missing is reported when the model loads."""
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return [File(file).digest for file in files if file.is_file() and not file.name.startswith(".")]
