"""The folder beside a run's output: its settings, its starting weights, and each stage's checkpoint."""

import json
from collections.abc import Callable
from pathlib import Path

from varlide.errors import VarlideError
from varlide.media.atomic import atomic_path


class RunFolder:
    def __init__(self, output: Path) -> None:
        if output.suffix != ".safetensors":
            raise VarlideError(f"{output}: the output's name must end in .safetensors")
        self.output, self.path = output, output.with_suffix(".run")
        self._record, self.start = self.path / "settings.json", self.path / "start.safetensors"

    @property
    def _under_way(self) -> bool:
        return self._record.exists() and any(self.path.rglob("checkpoint.pt"))

    @property
    def kept_start(self) -> Path | None:
        """A run goes on from its own copy of its starting weights: an upgrade replaces the shipped ones."""
        return self.start if self._under_way and self.start.exists() else None

    def claim(self, identity: dict[str, object], save_start: Callable[[Path], None]) -> None:
        """Only the same run may go on here, unless the last one left nothing to lose."""
        wanted = json.dumps(identity, default=str, indent=1)
        if self._under_way:
            if self._record.read_text(encoding="utf-8") != wanted:
                raise VarlideError(
                    f"{self.path}: holds a run with other settings; delete it or name another output"
                )
        elif self.output.exists():
            raise VarlideError(f"{self.output}: exists already; delete it or name another output")
        else:
            with atomic_path(self._record) as partial:
                partial.write_text(wanted, encoding="utf-8")
            self.start.unlink(missing_ok=True)
        if not self.start.exists():
            save_start(self.start)
