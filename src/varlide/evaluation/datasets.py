"""Recognise a data set's layout, and pair its inputs, references and outputs by name."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from varlide.errors import VarlideError
from varlide.media.formats import COMPARISON, find_pictures

# A layout is known by its folder of inputs. The first that fits wins.
LAYOUTS = (
    ("LOL-Blur", "test/low_blur_noise", "test/high_sharp_scaled"),
    ("LOL-Blur", "low_blur_noise", "high_sharp_scaled"),
    ("LOL", "eval15/low", "eval15/high"),
)
REFERENCE_FOLDERS = ("ref", "high", "gt", "normal", "target", "high_sharp_scaled")


@dataclass(frozen=True)
class Case:
    """One picture's files. Without an output, the model restores the input."""

    name: str
    input: Path | None
    reference: Path | None
    output: Path | None


@dataclass(frozen=True)
class Dataset:
    layout: str
    inputs: Path | None
    references: Path | None
    outputs: Path | None
    cases: list[Case]


class _Folder:
    """A folder's pictures, found by relative path whatever their suffix."""

    def __init__(self, root: Path, role: str) -> None:
        self.root, self.role = root, role
        _require_folder(root)
        found = [path for path in find_pictures(root) if not path.name.endswith(COMPARISON)]
        self.names = [path.relative_to(root) for path in found]
        if not self.names:
            raise VarlideError(f"{root}: holds no pictures")
        self._by_stem = defaultdict(list)
        for name in self.names:
            self._by_stem[name.with_suffix("")].append(name)

    def partner(self, name: Path, other: _Folder) -> Path:
        """The one picture here that goes with `name` in the other folder."""
        stem = name.with_suffix("")
        found = self._by_stem[stem]
        if name in found:
            return self.root / name
        if not found:
            raise VarlideError(f"{other.root / name}: has no {self.role} in {self.root}")
        if len(found) > 1 or len(other._by_stem[stem]) > 1:
            raise VarlideError(
                f"{other.root / name}: its {self.role} in {self.root} is unclear, "
                f"as several pictures are named {stem}"
            )
        return self.root / found[0]


def find_dataset(data: Path | None, references: Path | None = None, outputs: Path | None = None) -> Dataset:
    """Pair every file before any is read, so that a gap shows at once and not an hour in."""
    layout, inputs = "plain folders", None
    if data is not None:
        layout, inputs, own_references = _recognise(data)
        references = references or own_references
    low, ref, out = (
        _Folder(root, role) if root else None
        for root, role in ((inputs, "input"), (references, "reference"), (outputs, "output"))
    )
    listed = low or ref or out
    if listed is None or not (low or out):
        raise ValueError("give a data set, a folder of outputs, or both")
    if low and not ref:
        _require_no_references(low)
    if low and ref:
        for name in ref.names:
            low.partner(name, ref)
    cases = [
        Case(
            name.as_posix(), *(folder.partner(name, listed) if folder else None for folder in (low, ref, out))
        )
        for name in listed.names
    ]
    return Dataset(layout, inputs, references, outputs, cases)


def _recognise(data: Path) -> tuple[str, Path, Path | None]:
    """The layout's name, its inputs and its references."""
    _require_folder(data)
    for layout, inputs, references in LAYOUTS:
        if (data / inputs).is_dir():
            return layout, data / inputs, data / references
    if (data / "low").is_dir():
        for references in REFERENCE_FOLDERS:
            if (data / references).is_dir():
                return f"low and {references} folders", data / "low", data / references
        return "low folder", data / "low", None
    return "plain folders", data, None


def _require_no_references(inputs: _Folder) -> None:
    """In an unknown layout, references would be restored and averaged in as if they were inputs."""
    for name in inputs.names:
        for folder in name.parents:
            if folder.name.lower() in REFERENCE_FOLDERS:
                raise VarlideError(
                    f"{inputs.root / folder}: looks like references among the inputs; "
                    "name the inputs' own folder, and give this one as --references"
                )


def _require_folder(path: Path) -> None:
    if not path.is_dir():
        raise VarlideError(f"{path}: no such folder")
