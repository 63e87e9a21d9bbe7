"""The folder beside a run's output: its settings, its starting weights, and each stage's checkpoint."""

import json
from collections.abc import Callable
from pathlib import Path

from varlide.errors import VarlideError
from varlide.media.atomic import atomic_path

Settings = dict[str, object]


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

    def claim(self, settings: Settings, defaults: Settings, save_start: Callable[[Path], None]) -> None:
        """Only the same run may go on here, unless the last one left nothing to lose.

        An option that is newer than the stored run counts as left at its value in `defaults`.
        """
        wanted = json.dumps(settings, default=str, indent=1)
        if self._under_way:
            stored = json.loads(json.dumps(defaults, default=str)) | self._stored_settings()
            if other := [name for name, value in json.loads(wanted).items() if stored.get(name) != value]:
                raise VarlideError(
                    f"{self.path}: holds a run with other settings ({', '.join(other)}); "
                    "delete it or name another output"
                )
        elif self.output.exists():
            raise VarlideError(f"{self.output}: exists already; delete it or name another output")
        else:
            with atomic_path(self._record) as partial:
                partial.write_text(wanted, encoding="utf-8")
            self.start.unlink(missing_ok=True)
        if not self.start.exists():
            save_start(self.start)

    def _stored_settings(self) -> Settings:
        try:
            return dict(json.loads(self._record.read_text(encoding="utf-8")))
        except (TypeError, ValueError) as error:
            raise VarlideError(f"{self._record}: cannot be read as a run's settings: {error}") from error
