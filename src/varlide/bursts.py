"""Make one photo from a burst of shots or a short clip: merge the frames, then restore the result."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from varlide.engine.images import AnyImage, change_image
from varlide.engine.source import colour_of
from varlide.errors import VarlideError, import_extra
from varlide.media import formats
from varlide.media.atomic import Origin, check_not_an_input
from varlide.media.dng import read_linear, write_dng
from varlide.media.picture import Picture, to_depth
from varlide.media.pictures import check_writable, read_picture, write_picture
from varlide.options import Options
from varlide.raw import dng_options
from varlide.restorer import Restorer, default_restorer

if TYPE_CHECKING:
    from varlide.fusion.burst import Merged
    from varlide.media.video.pictures import ClipPictures

Progress = Callable[[float], None]

# Each frame is needed twice. Those that fit in this many bytes are decoded once.
_CACHE_BYTES = 600e6


class Report(NamedTuple):
    base: str
    used: int
    notes: list[str]


def merge(frames: Iterable[AnyImage], *, base: int | None = None, **controls: Any) -> AnyImage:
    """`Restorer.merge` with the shipped weights, which are loaded at the first call."""
    return merge_images(default_restorer(), frames, Options(**controls), base)


def merge_images(
    restorer: Restorer, frames: Iterable[AnyImage], options: Options, base: int | None = None
) -> AnyImage:
    """One restored image of the base's kind, size and dtype. Its notes come as warnings."""
    images = list(frames)
    _check_count(len(images))
    if base is not None and not 0 <= base < len(images):
        raise ValueError(f"base must be a frame's number from 0 to {len(images) - 1}, not {base!r}")
    merged = _merge(lambda number: _pixels_of(images[number]), len(images), base, lambda share: None)
    restored, notes = _restore(restorer, merged, options, lambda share: None)
    for note in _left_out(merged, lambda number: f"frame {number}") + notes:
        warnings.warn(note, stacklevel=3)
    return change_image(images[merged.base], partial(_like_base, restored))


def merge_files(
    restorer: Restorer,
    sources: Sequence[Path],
    target: Path,
    options: Options,
    *,
    base: int | None = None,
    strip_metadata: bool = False,
    quality: int | None = None,
    max_megapixels: float = formats.MAX_MEGAPIXELS,
    progress: Progress = lambda share: None,
) -> Report:
    """Merge pictures, or the frames of one clip, into `target`. `progress` gets the share that is done."""
    origins = list(map(Origin.of, sources))
    check_not_an_input(target, origins)
    is_clip, is_dng = len(sources) == 1 and formats.is_video(sources[0]), target.suffix.lower() == ".dng"
    options = dng_options(options) if is_dng else options
    frames: ClipPictures | _Files
    if is_clip:
        import_extra("av", "video")
        from varlide.media.video import pictures

        frames = pictures.ClipPictures(sources[0], max_megapixels)
        _check_count(min(len(frames), 2))  # of a longer clip, the frames round the base are taken
    else:
        read = partial(read_linear if is_dng else read_picture, max_megapixels=max_megapixels)
        frames = _Files(sources, read)
        _check_count(len(frames))
    with closing(frames):
        if not is_dng:
            check_writable([frames[base or 0]], target, strip_metadata=strip_metadata)
        merged = _merge(
            lambda number: frames[number].pixels, len(frames), base, lambda done: progress(done / 2)
        )
        picture = frames[merged.base]
    pixels, remarks = _restore(restorer, merged, options, lambda done: progress((1 + done) / 2))
    pixels = _like_base(pixels, picture.pixels)
    picture = replace(picture, pixels=pixels, origins=(*picture.origins, *origins))
    write = write_dng if is_dng else partial(write_picture, quality=quality)
    notes = write(picture, target, strip_metadata=strip_metadata)

    def name(number: int) -> str:
        return f"frame {number + 1}" if is_clip else str(sources[number])

    return Report(name(merged.base), merged.used, [*_left_out(merged, name), *remarks, *notes])


class _Files:
    def __init__(self, paths: Sequence[Path], read: Callable[[Path], Picture]) -> None:
        self._paths, self._read = paths, read
        self._cache: dict[int, Picture] = {}

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, number: int) -> Picture:
        if number in self._cache:
            return self._cache[number]
        picture = self._read(self._paths[number])
        if sum(kept.pixels.nbytes for kept in (picture, *self._cache.values())) <= _CACHE_BYTES:
            self._cache[number] = picture
        return picture

    def close(self) -> None:
        self._cache.clear()


def _check_count(count: int) -> None:
    import_extra("cv2", "burst")
    from varlide.fusion.burst import MOST_FRAMES

    if not 2 <= count <= MOST_FRAMES:
        raise VarlideError(f"a merge takes 2 to {MOST_FRAMES} frames, not {count}")


def _pixels_of(image: AnyImage) -> np.ndarray:
    seen: list[np.ndarray] = []

    def look(pixels: np.ndarray) -> np.ndarray:
        seen.append(pixels)
        return pixels

    change_image(image, look)
    if len(seen) != 1:
        raise ValueError(f"each frame must be one picture, not a batch of {len(seen)}")
    return seen[0]


def _merge(read: Callable[[int], np.ndarray], count: int, base: int | None, progress: Progress) -> Merged:
    from varlide.fusion.burst import merge_burst

    return merge_burst(lambda number: colour_of(read(number)), count, base, progress)


def _left_out(merged: Merged, name: Callable[[int], str]) -> list[str]:
    return [f"{name(number)} is {reason}, and was left out" for number, reason in merged.left_out.items()]


def _restore(
    restorer: Restorer, merged: Merged, options: Options, progress: Progress
) -> tuple[np.ndarray, list[str]]:
    """The result and its notes. The network gets floats: the average has steps finer than 8 bits."""
    pixels = merged.pixels
    analysis = restorer.analyse(pixels, options)
    restored = restorer.render(pixels, analysis, options, progress=lambda done, total: progress(done / total))
    return restored, list(analysis.notes)


def _like_base(restored: np.ndarray, base: np.ndarray) -> np.ndarray:
    """With the base's alpha and depth."""
    result = base.copy()
    colour_of(result)[:] = restored if base.dtype.kind == "f" else to_depth(restored, base.dtype.type)
    return result
