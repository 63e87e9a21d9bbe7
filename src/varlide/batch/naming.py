"""Output names that mirror the inputs and never collide, on a file system that ignores case either."""

import itertools
import os
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from varlide.media import formats


def labels(inputs: list[Path]) -> list[Path]:
    """Each input's name, with as many of its parent folders as tell it from the others."""
    parts = [Path(os.path.abspath(path)).parts[1:] for path in inputs]  # noqa: PTH100 (links keep their names)
    depths = [1] * len(inputs)
    while True:
        names = [Path(*path[-depth:]) for path, depth in zip(parts, depths, strict=True)]
        counts = Counter(folded(str(name)) for name in names)
        deeper = [
            min(depth + (counts[folded(str(name))] > 1), len(path))
            for path, name, depth in zip(parts, names, depths, strict=True)
        ]
        if deeper == depths:
            return names
        depths = deeper


def output_names(names: list[str], format_suffix: str | None, compare: bool) -> list[str]:
    """A distinct output name for each input name.

    Files that differ only by suffix and would share a name all keep their old suffix in it: under
    --format png, a.png and a.JPG become a.png.png and a.JPG.png.
    """
    suffixes = [_suffix(Path(name), format_suffix) for name in names]
    stems = [os.path.splitext(name)[0] for name in names]  # noqa: PTH122 (strings keep 100,000 files quick)
    wanted = [folded(stem + suffix) for stem, suffix in zip(stems, suffixes, strict=True)]
    rivals = Counter(dict(zip(map(folded, names), wanted, strict=True)).values())
    outputs, taken = [""] * len(names), set[str]()
    for index in sorted(range(len(names)), key=lambda index: not names[index].endswith(suffixes[index])):
        suffix, stem = suffixes[index], (names if rivals[wanted[index]] > 1 else stems)[index]
        for candidate in itertools.chain([stem], numbered(stem)):
            output = candidate + suffix
            keys = {folded(output), folded(comparison_name(output))} if compare else {folded(output)}
            if taken.isdisjoint(keys):
                taken |= keys
                outputs[index] = output
                break
    return outputs


def numbered(stem: str) -> Iterator[str]:
    return (f"{stem}-{number}" for number in itertools.count(2))


def comparison_name(output: str) -> str:
    return output + formats.COMPARISON


def _suffix(path: Path, format_suffix: str | None) -> str:
    """A picture format leaves videos as they are, and the other way round."""
    if format_suffix == ".dng" and path.suffix.lower() not in formats.RAW:
        return path.suffix + format_suffix  # it is refused, and must not cost the RAW beside it its name
    if format_suffix and formats.is_video(path) == (format_suffix in formats.VIDEOS):
        return format_suffix
    return formats.output_suffix(path)


def folded(name: str) -> str:
    """The same for names that some file systems take for one."""
    return unicodedata.normalize("NFC", name).casefold()
