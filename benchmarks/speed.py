"""Time the library, stage by stage, beside a peer in the same run. Run it on an idle machine.

The peer is `module:callable`, from 1×3×H×W RGB in 0..1 to the same. With --cli, whole commands are timed.
"""

import argparse
import os
import pkgutil
import platform
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from scenes import mosaic, spoil

from varlide import Restorer
from varlide.batch.allocator import keep_freed_memory
from varlide.models.precision import Precision


def now() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def interleaved(jobs: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Print each job's median and range after a warm-up. Taking turns spreads any drift evenly."""
    times = defaultdict(list)
    for _ in range(rounds + 1):
        for name, job in jobs.items():
            start = now()
            job()
            times[name].append(now() - start)
    medians = {name: statistics.median(taken[1:]) for name, taken in times.items()}
    for name, taken in times.items():
        print(f"{name:32} {medians[name]:8.3f} s  ({min(taken[1:]):.3f} to {max(taken[1:]):.3f})")
    return medians


def by_stage(restorer: Restorer, job: Callable[[], object]) -> None:
    spent: dict[str, float] = defaultdict(float)

    def clocked(name: str, method: Callable[..., object]) -> Callable[..., object]:
        def call(*arguments: object) -> object:
            start = now()
            result = method(*arguments)
            spent[name] += now() - start
            return result

        return call

    for name, stage in restorer.chain.named_children():
        for method in ("estimate", "deconvolve") if name == "blur" else ("forward",):
            setattr(stage, method, clocked(name, getattr(stage, method)))
    start = now()
    job()
    spent["the rest"] = now() - start - sum(spent.values())
    print("stages:", ", ".join(f"{name} {seconds:.3f} s" for name, seconds in spent.items()))


def exported(model: str, pictures: torch.Tensor) -> Callable[[], object]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(model, settings)
    return lambda: session.run(None, {"picture": pictures.cpu().numpy()})


@torch.no_grad()
def library(arguments: argparse.Namespace) -> None:
    restorer = Restorer.load(arguments.weights)
    if arguments.numbers:
        restorer.precision = Precision(restorer.device.type, arguments.numbers)
    print(restorer.precision)
    pixels = spoil(mosaic(*map(int, arguments.size.split("x"))), shake=arguments.shake)
    planes = torch.from_numpy(pixels).permute(2, 0, 1) / 255
    tensor = torch.stack([planes] * (arguments.batch or 1)).contiguous().to(restorer.device)
    jobs: dict[str, Callable[[], object]] = {
        "varlide": lambda: restorer(tensor if arguments.batch else pixels)
    }
    jobs["varlide"]()
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB")
    if arguments.vlm:
        with_vlm = Restorer.load(assessor="vlm")
        jobs["the analysis with the VLM"] = lambda: with_vlm.assess(pixels)
    if arguments.onnx:
        jobs["onnxruntime"] = exported(arguments.onnx, tensor)
    if arguments.peer:
        peer = pkgutil.resolve_name(arguments.peer)
        jobs["peer"] = lambda: peer(tensor)
    medians = interleaved(jobs, arguments.rounds)
    theirs = medians.pop("peer", None)
    medians.pop("the analysis with the VLM", None)
    for name, ours in medians.items():
        print(
            f"{name}: {len(tensor) / ours:.2f} frames/s",
            f"{theirs / ours:.1f} times the peer's" if theirs else "",
        )
    by_stage(restorer, jobs["varlide"])


def commands(arguments: argparse.Namespace) -> None:
    peaks = []

    def command(name: str, *words: str | Path, exits: int = 0) -> tuple[str, Callable[[], None]]:
        def job() -> None:
            process = subprocess.Popen(
                [sys.executable, *words], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
            _, status, usage = os.wait4(process.pid, 0)
            if os.waitstatus_to_exitcode(status) != exits:
                raise SystemExit(f"{name} failed")
            peaks.append(usage.ru_maxrss / 2**20)

        return name, job

    with tempfile.TemporaryDirectory() as name:
        folder, restore = Path(name), ("-m", "varlide", "restore", "--overwrite", "-o", f"{name}/out")
        restore += ("--weights", arguments.weights) if arguments.weights else ()
        frame = Image.fromarray(spoil(mosaic(1120, 640)))
        (folder / "many").mkdir()
        for index in range(50):
            frame.save(folder / f"many/{index}.jpg", quality=92)
        Image.fromarray(spoil(mosaic(4032, 3024, 3), shake=arguments.shake)).save(
            folder / "12.jpg", quality=92
        )
        jobs = [
            command("import torch", "-c", "import torch"),
            command("--help", "-m", "varlide", "--help"),
            command("a wrong call", "-m", "varlide", "restore", "--nonsense", exits=2),
            command("one 1120×640 JPEG", *restore, folder / "many/0.jpg"),
            command("50 of them", *restore, folder / "many"),
            command("one 12 MP JPEG", *restore, folder / "12.jpg"),
        ]
        restorer, pixels = Restorer.load(arguments.weights), np.array(Image.open(folder / "many/0.jpg"))
        jobs.append(("10 of them in the library", lambda: [restorer(pixels) for _ in range(10)]))
        medians = interleaved(dict(jobs), arguments.rounds)
    ratio = medians["50 of them"] / 5 / medians["10 of them in the library"]
    print(f"the folder takes {ratio:.2f} times the library's time")
    # A child's figure starts at this process's own, so only the largest says anything.
    print(f"peak memory, 12 MP: {max(peaks):.2f} GiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer")
    parser.add_argument("--weights")
    parser.add_argument("--size", default="1120x640")
    parser.add_argument("--shake", type=float, default=0, help="pixels, or 0")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--numbers", choices=("float32", "bfloat16", "int8"))
    parser.add_argument("--batch", type=int, help="pass this many frames at once, as a tensor on the device")
    parser.add_argument("--onnx", help="also time this file from `varlide export`")
    parser.add_argument("--vlm", action="store_true")
    parser.add_argument("--cli", action="store_true")
    given = parser.parse_args()
    keep_freed_memory()
    processor = f"{torch.cpu.get_capabilities()['cpu_name']}, {torch.backends.cpu.get_cpu_capability()}"
    hardware = torch.cuda.get_device_name() if torch.cuda.is_available() else processor
    print(f"{platform.machine()}, {hardware}, {torch.get_num_threads()} threads, torch {torch.__version__}")
    (commands if given.cli else library)(given)
