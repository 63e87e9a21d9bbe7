"""Time what surrounds the network: codecs, clips, the page, `eval` and `adapt`. Run it on an idle machine."""

import argparse
import io
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import av
import numpy as np
from fastapi.testclient import TestClient
from PIL import Image
from scenes import mosaic, spoil
from skimage.metrics import peak_signal_noise_ratio as decibels

from varlide import Options, Restorer
from varlide.batch.allocator import keep_freed_memory
from varlide.cli.main import run
from varlide.clips import restore_clip
from varlide.evaluation.datasets import find_dataset
from varlide.evaluation.scoring import evaluate_dataset
from varlide.media.picture import Picture
from varlide.media.pictures import read_picture, write_picture
from varlide.web.app import create_app

FRAMES = 16


def timed(name: str, job: Callable[[], object], each_of: int = 1) -> object:
    start = time.perf_counter()
    result = job()
    print(f"{name:44} {(time.perf_counter() - start) / each_of:7.3f} s", flush=True)
    return result


def library(restorer: Restorer, _folder: Path) -> None:
    for size in ((32, 32), (320, 240), (1120, 640), (1920, 1080)):
        pixels = spoil(mosaic(*size))
        restorer(pixels)
        timed("library, {}×{}".format(*size), partial(restorer, pixels))


def codecs(_restorer: Restorer, folder: Path) -> None:
    shallow = spoil(mosaic(4032, 3024, 3), stops=0, shake=2)
    deep = shallow.astype(np.uint16) * 256 + np.random.default_rng(0).integers(
        256, size=shallow.shape, dtype="u2"
    )
    for pixels, suffixes in ((shallow, ("jpg", "png", "heic")), (deep, ("png", "tif"))):
        for suffix in suffixes:
            path, name = folder / f"12.{suffix}", f"12 MP {8 * pixels.itemsize}-bit {suffix}"
            timed(f"{name}, write", partial(write_picture, Picture(pixels, lossless=False), path))
            timed(f"{name}, read", partial(read_picture, path))


def clip(restorer: Restorer, folder: Path) -> None:
    pixels = spoil(mosaic(1120 + FRAMES, 640))
    frames = [pixels[:, shift : shift + 1120].copy() for shift in range(FRAMES)]
    with av.open(folder / "in.mp4", "w") as file:
        stream = file.add_stream("libx264", 30, {"crf": "12"}, width=1120, height=640)
        for frame in (*map(av.VideoFrame.from_ndarray, frames), None):
            file.mux(stream.encode(frame))
    decoded = [frame.to_ndarray(format="rgb24") for frame in av.open(folder / "in.mp4").decode(video=0)]
    timed("1120×640 frames as stills, each", lambda: list(map(restorer, decoded)), FRAMES)
    timed(
        "as a clip, each",
        lambda: restore_clip(restorer, folder / "in.mp4", folder / "out.mp4", Options()),
        FRAMES,
    )


def evaluation(restorer: Restorer, folder: Path) -> None:
    sharp = mosaic(1120, 640)
    for part, pixels in (("low", spoil(sharp)), ("ref", sharp)):
        for index in range(4):
            write_picture(Picture(pixels), folder / part / f"{index}.png")
    timed("eval, each 1120×640 pair", lambda: evaluate_dataset(find_dataset(folder), restorer), 4)


def adapting(_restorer: Restorer, folder: Path) -> None:
    large = spoil(mosaic(4032, 3024, 3))
    for index in range(12):
        write_picture(Picture(np.roll(large, 300 * index, 1)), folder / f"photos/{index}.jpg")
    command = ["adapt", f"{folder}/photos", "-o", f"{folder}/adapted.safetensors"]
    timed("adapt, on twelve 12 MP photos", partial(run, command))


def page(restorer: Restorer, folder: Path) -> None:
    write_picture(Picture(spoil(mosaic(4032, 3024, 3))), folder / "12.jpg")
    client = TestClient(create_app(restorer), "http://localhost")
    upload = partial(client.post, "/api/photos", files={"file": ("12.jpg", (folder / "12.jpg").read_bytes())})
    view = f"/api/photos/{timed('page: a 12 MP upload', upload).json()['id']}/view"

    def show(name: str, **query: object) -> np.ndarray:
        answer = timed(f"page: {name}", lambda: client.get(view, params={"size": 1100} | query))
        return np.array(Image.open(io.BytesIO(answer.content)))

    part = {"left": 1500, "top": 1100, "width": 1100, "height": 700}
    show("the whole, as a draft", show="draft")
    draft = show("1100×700 at 100%, as a draft", show="draft", **part)
    exact = show("the same, with the export's pixels", show="restored", **part)
    show("then another strength", show="restored", denoise=0.5, **part)
    print(f"that draft against the export: {decibels(draft, exact):.1f} dB")


PARTS = {part.__name__: part for part in (library, codecs, clip, evaluation, adapting, page)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument(
        "--read", type=Path, nargs="*", default=[], help="also time reading these, such as RAW"
    )
    arguments, loaded = parser.parse_args(), Restorer.load()
    keep_freed_memory()
    for given in arguments.read:
        print(timed(f"{given.name}, read", partial(read_picture, given)).pixels.shape)
    for chosen in arguments.only:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[chosen](loaded, Path(scratch))
