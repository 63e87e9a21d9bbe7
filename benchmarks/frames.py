"""What the neighbouring frames gain, in clips and in bursts: python benchmarks/frames.py [PART...].

The frames are views of scikit-image's photos, or of those given with --photos, dimmed and made noisy.
The parts `clips` and `bursts` run by default; `clip_time` and `burst_time` take longer.
Gains are in luma PSNR against the clean view, with exposure off so that all results share their tone.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import Image
from scenes import PHOTOS, mosaic

from varlide import Options, Restorer
from varlide.batch.allocator import keep_freed_memory
from varlide.clips import FrameRestorer, restore_clip
from varlide.media.video.edit import edit_clip

WIDTH, HEIGHT, FRAMES = 320, 208, 20
TURNS = 3
NO_TONE = Options(exposure="off")
LUMA = np.float32([0.299, 0.587, 0.114])


def view(
    photo: np.ndarray, x: float = 0, y: float = 0, degrees: float = 0, size: tuple[int, int] = (WIDTH, HEIGHT)
) -> np.ndarray:
    """The middle of a photo, moved and rolled, three stops too dark."""
    middle = np.array(photo.shape[1::-1]) / 2
    matrix = cv2.getRotationMatrix2D(tuple(middle), degrees, 1)
    matrix[:, 2] += np.array(size) / 2 - middle - (x, y)
    moved = cv2.warpAffine(photo, matrix, size, flags=cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REFLECT)
    return moved.clip(0, 1) * np.float32(2 ** (-3 / 2.2))


def noisy(clean: np.ndarray, chance: np.random.Generator, levels: float) -> np.ndarray:
    """As 8 bits, with noise that grows with the light and is partly shared by neighbours and channels."""
    white = chance.standard_normal((*clean.shape[:2], 4), np.float32)
    noise = (
        0.6 * white[..., :3] + 0.6 * white[..., 3:] + 1.2 * cv2.GaussianBlur(white, (0, 0), 0.7)[..., 2::-1]
    )
    return (255 * clean + levels * np.sqrt(0.5 + 3 * clean) * noise).round().clip(0, 255).astype(np.uint8)


def with_walker(frame: np.ndarray, photo: np.ndarray, left: int) -> np.ndarray:
    frame = frame.copy()
    frame[40:180, left : left + 50] = view(photo[::-1])[40:180, 130:180]
    return frame


def psnr(results: np.ndarray, truth: np.ndarray) -> float:
    return float(-10 * np.log10(np.mean(((results - truth) @ LUMA) ** 2)))


CLIPS: dict[str, Callable[[np.ndarray, np.ndarray, int], np.ndarray]] = {
    "slow pan and roll": lambda photo, _, at: view(photo, 0.7 * at, 0.3 * at, 0.08 * at),
    "fast pan": lambda photo, _, at: view(photo, 37.3 * at, 2.1 * at),
    "cut": lambda photo, other, at: view(photo if at < FRAMES / 2 else other, 0.7 * at),
    "flash": lambda photo, _, at: view(photo, 0.7 * at) * (2.5 if at in (9, 10) else 1),
    "fade": lambda photo, _, at: view(photo, 0.7 * at) * 0.98**at,
    "crossing object": lambda photo, other, at: with_walker(view(photo, 0.7 * at), other, 13 * at),
}


def write_clip(path: Path, frames: list[np.ndarray]) -> Path:
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", 30, {"crf": "8", "preset": "veryfast"})
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        for frame in (*map(av.VideoFrame.from_ndarray, frames), None):
            file.mux(stream.encode(frame))
    return path


def read_luma(path: Path) -> np.ndarray:
    """As grey RGB, straight from the luma plane."""
    with av.open(path) as file:
        planes = [frame.to_ndarray()[: frame.height] for frame in file.decode(video=0)]
    return (np.float32(planes)[..., None] - 16) / 219


def pairs(photos: list[np.ndarray]) -> list[tuple[np.ndarray, np.ndarray]]:
    return list(zip(photos, photos[1:] + photos[:1], strict=True))


def report(name: str, gains: list[float]) -> None:
    print(f"{name:32}{np.mean(gains):+6.2f} dB, from {min(gains):+.2f} to {max(gains):+.2f}", flush=True)


def clips(restorer: Restorer, photos: list[np.ndarray], levels: float, folder: Path) -> None:
    """The first kind of clip from every photo, and each other kind from one."""
    for number, (name, make) in enumerate(CLIPS.items()):
        gains = []
        for photo, other in [pairs(photos)[number % len(photos)]] if number else pairs(photos):
            clean = np.stack([make(photo, other, at) for at in range(FRAMES)])
            chance = np.random.default_rng(0)
            source = write_clip(folder / "in.mp4", [noisy(frame, chance, levels) for frame in clean])
            restore_clip(restorer, source, folder / "clip.mp4", NO_TONE)
            edit_clip(source, folder / "stills.mp4", lambda pixels, _: restorer(pixels, exposure="off"))
            gains.append(
                psnr(read_luma(folder / "clip.mp4"), clean) - psnr(read_luma(folder / "stills.mp4"), clean)
            )
        report(name, gains)


def hand_held(photo: np.ndarray, count: int, size: tuple[int, int] = (WIDTH, HEIGHT)) -> Iterator[np.ndarray]:
    for x, y, degrees in np.random.default_rng(1).normal(0, (size[0] / 80, size[0] / 80, 0.4), (count, 3)):
        yield view(photo, x, y, degrees, size)


def shaken(frame: np.ndarray, at: int) -> np.ndarray:
    kernel = cv2.warpAffine(
        np.eye(9, dtype=np.float32), cv2.getRotationMatrix2D((4, 4), 40 * at, 0.7), (9, 9)
    )
    return cv2.filter2D(frame, -1, kernel / kernel.sum())


BURSTS: dict[str, Callable[[np.ndarray, np.ndarray, int], np.ndarray]] = {
    "eight frames": lambda frame, _, at: frame,
    "a stop up and down": lambda frame, _, at: frame * 2 ** ((0, 1, -1)[at % 3] / 2.2),
    "someone walks through": lambda frame, other, at: with_walker(frame, other, 20 + 30 * at),
    "four of them shaken": lambda frame, _, at: shaken(frame, at) if at % 2 else frame,
}


def bursts(restorer: Restorer, photos: list[np.ndarray], levels: float, folder: Path) -> None:
    for name, change in BURSTS.items():
        gains = []
        for photo, other in pairs(photos):
            clean = [change(frame, other, at) for at, frame in enumerate(hand_held(photo, 8))]
            chance = np.random.default_rng(0)
            frames = [noisy(frame, chance, levels) for frame in clean]
            merged = restorer.merge(frames, base=0, exposure="off")
            gains.append(
                psnr(merged / 255, clean[0]) - psnr(restorer(frames[0], exposure="off") / 255, clean[0])
            )
        report(name, gains)


def seconds(work: Callable[[], object]) -> np.ndarray:
    """On the clock, and of the CPU, with child processes."""

    def now() -> np.ndarray:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return np.array([time.perf_counter(), time.process_time() + children.ru_utime + children.ru_stime])

    start = now()
    work()
    return now() - start


def compare_times(name: str, one: np.ndarray, many: np.ndarray) -> None:
    for kind, before, after in zip(("clock", "CPU"), one, many, strict=True):
        print(f"{name}, {kind}: {after:.2f} s against {before:.2f} s, {after / before:.2f} times")


def clip_time(restorer: Restorer, photos: list[np.ndarray], levels: float, folder: Path) -> None:
    """Both sides get the same frames, and pay for decoding and encoding or do not. They take turns."""
    scene, chance = np.float32(mosaic(1200, 700)) / 255, np.random.default_rng(0)
    frames = [noisy(view(scene, 0.7 * at, size=(1120, 640)), chance, levels) for at in range(FRAMES)]
    source = write_clip(folder / "in.mp4", frames)
    decoded = [np.float32(frame) / 255 for frame in frames]
    restorer(decoded[0])
    kinds = {
        "from file to file": (
            lambda: edit_clip(source, folder / "out.mp4", lambda pixels, _: restorer(pixels)),
            lambda: restore_clip(restorer, source, folder / "out.mp4", Options()),
        ),
        "without the codecs": (
            lambda: list(map(restorer, decoded)),
            lambda: list(
                map(FrameRestorer(restorer, Options()), decoded, np.arange(len(frames)) / 30, strict=True)
            ),
        ),
    }
    for kind, pair in kinds.items():
        stills, clip = np.median([list(map(seconds, pair)) for _ in range(TURNS)], axis=0) / len(frames)
        compare_times(f"a 1120×640 frame against a still, {kind}", stills, clip)


def burst_time(restorer: Restorer, photos: list[np.ndarray], levels: float, folder: Path) -> None:
    scene, chance = np.float32(mosaic(4200, 3200, 2)) / 255, np.random.default_rng(0)
    paths = [folder / f"{number}.jpg" for number in range(8)]
    for path, frame in zip(paths, hand_held(scene, 8, (4000, 3000)), strict=True):
        Image.fromarray(noisy(frame, chance, levels)).save(path, quality=92)

    def command(name: str, *inputs: Path) -> np.ndarray:
        arguments = [sys.executable, "-m", "varlide", name, *inputs, "-o", folder / f"{name}.jpg"]
        return seconds(lambda: subprocess.run(arguments, check=True))

    compare_times("eight 12 MP JPEGs against one", command("restore", paths[0]), command("merge", *paths))
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6:.2f} GB")


PARTS = {part.__name__: part for part in (clips, bursts, clip_time, burst_time)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["clips", "bursts"], help=", ".join(PARTS))
    parser.add_argument("--photos", nargs="+", type=Path, help="two or more clean photos")
    parser.add_argument("--noise", type=float, default=5, help="in levels of 255")
    given = parser.parse_args()
    keep_freed_memory()
    loaded = [np.asarray(Image.open(path).convert("RGB")) for path in given.photos or []]
    scenes = [np.float32(photo) / 255 for photo in loaded or [make() for make in PHOTOS]]
    with tempfile.TemporaryDirectory() as scratch:
        for part in given.parts:
            PARTS[part](Restorer.load(), scenes, given.noise, Path(scratch))
