"""Choosing a lossy result's quality: no lower than its input's, and with no needless growth in size."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from varlide.media.depth import full_scale
from varlide.media.picture import Metadata, Picture
from varlide.media.stills.writers import Writer

_MOST_GROWTH = 1.5
_AIM = 0.92  # of the limit, so that a prediction that is a little short costs no second encoding
_SAME_QUALITY = 1.2  # times the size, since our encoders are set for speed
_HEADERS = 512  # bytes by which even the smallest file may grow
_BRIGHTENED = 1.1  # times the mean level: about a third of a stop
_LOWEST, _LOWEST_IN_ANOTHER_FORMAT, _HIGHEST = 30, 0.85, 99
_SAMPLE_SIDE, _BLOCK = 512, 64


def with_measured_compression(pages: list[Picture], file_size: int) -> list[Picture]:
    """Record on the pages of a lossy file what their results will be measured against."""
    if not (compression := pages[0].compression):
        return pages
    compression = replace(compression, size=file_size - _carried_size(pages), mean=_mean(pages))
    return [replace(page, compression=compression) for page in pages]


def encode(pages: list[Picture], writer: Writer, quality: int | None) -> bytes:
    """At the given quality, or else at one that suits the input."""
    if quality is not None:
        return writer.encode([replace(page, lossless=False, compression=None) for page in pages], quality)
    source, usual = pages[0].compression, writer.quality
    if not source or not usual:
        return writer.encode(pages, usual or 0)
    predict = _size_predictor(pages, writer)
    if source.format != writer.name:
        lowest = round(_LOWEST_IN_ANOTHER_FORMAT * usual)
    elif source.tables is not None:
        lowest = 1  # the encoder never goes below the input's own tables
    else:
        # These files do not state their quality. A few more bytes than the input had stand for it.
        lowest = _LOWEST
        usual = _highest_within(_SAME_QUALITY * source.size, predict, usual, _HIGHEST)
    if _mean(pages) > _BRIGHTENED * source.mean:  # which brings up detail that the input spent no bytes on
        return writer.encode(pages, usual)

    limit = max(_MOST_GROWTH * source.size, source.size + _HEADERS)
    quality = _highest_within(_AIM * limit, predict, lowest, usual)
    while True:
        encoded = writer.encode(pages, quality)
        size = len(encoded) - _carried_size(pages)
        if size <= limit or quality == lowest:
            return encoded
        del encoded
        quality = _highest_within(_AIM * limit * predict(quality) / size, predict, lowest, quality - 1)


def _highest_within(size: float, predict: Callable[[int], float], lowest: int, highest: int) -> int:
    """The highest quality whose size is at most this, or else the lowest."""
    if predict(highest) <= size:
        return highest
    return lowest + bisect_left(range(lowest + 1, highest), True, key=lambda quality: predict(quality) > size)


def _size_predictor(pages: list[Picture], writer: Writer) -> Callable[[int], float]:
    """Encodes evenly spread blocks in place of a large picture."""
    samples = [
        replace(page, pixels=_blocks(page.pixels), icc=None, metadata=Metadata(), gain_map=None)
        for page in pages
    ]
    scale = sum(page.pixels.size for page in pages) / sum(sample.pixels.size for sample in samples)
    return cache(lambda quality: scale * len(writer.encode(samples, quality)))


def _blocks(pixels: np.ndarray) -> np.ndarray:
    def chosen(length: int) -> np.ndarray:
        step = max(length // _SAMPLE_SIDE, 1)
        return np.flatnonzero(np.arange(length) // _BLOCK % step == step // 2)

    return pixels[np.ix_(chosen(pixels.shape[0]), chosen(pixels.shape[1]))]


def _mean(pages: list[Picture]) -> float:
    colours = (page.pixels[::7, ::7, : 3 if page.pixels.shape[2] > 2 else 1] for page in pages)
    return float(np.mean([colour.mean() / full_scale(colour.dtype) for colour in colours]))


def _carried_size(pages: list[Picture]) -> int:
    """About how many of a file's bytes are not its pixels."""
    metadata, gain_map = pages[0].metadata, pages[0].gain_map
    parts = [pages[0].icc, metadata.exif, metadata.xmp, metadata.iptc, *metadata.comments]
    if clip := metadata.clip:
        parts += [clip.before, clip.video, clip.after]
    map_size = gain_map.picture.compression.size if gain_map and gain_map.picture.compression else 0
    return map_size + sum(len(part or b"") for part in parts)
