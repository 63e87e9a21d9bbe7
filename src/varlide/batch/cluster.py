"""Running jobs on Ray Data. Workers get paths, and run each batch of them as a local run would."""

import logging
import math
import os
import pickle
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from varlide.batch.allocator import keep_freed_memory
from varlide.batch.local import run_locally
from varlide.batch.outcome import Outcome
from varlide.batch.plan import Job
from varlide.batch.ray_session import ray_session
from varlide.batch.worker import Worker
from varlide.errors import VarlideError, import_extra

_MAX_BATCH = 16
_WORKER_MEMORY = 2 << 30
# As GPUs, these would leave a Mac one worker with one thread. NVIDIA's M40 and M60 have two digits.
_APPLE_GPU = re.compile(r"accelerator_type:M\d\b")
_ATTEMPTS = 2  # in each of the two rounds


def run_on_ray(
    address: str,
    jobs: list[Job],
    worker: Worker,
    report: Callable[[Outcome], None],
    progress: Callable[[float], None],
) -> str:
    """Like `run_locally`, but in no fixed order. Each process gets a copy of `worker`. Says where it ran."""
    model = worker.settings.model
    model = replace(
        model,
        weights=model.weights and model.weights.absolute(),
        varsr_folder=model.varsr_folder and model.varsr_folder.absolute(),
        vlm=str(Path(model.vlm).absolute()) if Path(model.vlm).is_dir() else model.vlm,
    )
    worker.settings = replace(worker.settings, model=model)
    folder = Path(jobs[0].target).absolute().parent
    folder.mkdir(parents=True, exist_ok=True)

    pending = dict(enumerate(jobs))
    with ray_session(address) as ray:
        count, resources = worker_pool(ray, model.device)
        count = min(count, len(jobs))
        if "num_gpus" not in resources and not model.device:  # or each worker on a Mac would take its GPU
            worker.settings = replace(worker.settings, model=replace(model, device="cpu"))
        # A batch that is given up holds a file that kills workers. A second round runs its files one by one.
        first_size = min(math.ceil(len(jobs) / (8 * count)), _MAX_BATCH)
        for size in (first_size, 1):
            if not pending:
                break
            attempts = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1)(_Attempts).remote()
            numbered = [(number, _absolute(job)) for number, job in pending.items()]
            batches = [numbered[start : start + size] for start in range(0, len(numbered), size)]
            for number, outcome in _map(batches, (worker, folder, attempts), count, resources):
                if job := pending.pop(number, None):
                    output = outcome.output and job.output(Path(outcome.output).name)
                    report(replace(outcome, input=job.source, output=output))
                    progress(len(jobs) - len(pending))
    for job in pending.values():
        report(Outcome(job.source, None, "failed", f"{job.source}: its worker died on every attempt"))
    return f"{count} Ray {'GPU' if 'num_gpus' in resources else 'CPU'} worker{'s' * (count > 1)}"


class _Attempts:
    """Ray Data retries a batch for ever if its worker dies. This count lets the workers give one up."""

    def __init__(self) -> None:
        self.counts = Counter[tuple[int, ...]]()

    def begin(self, batch: tuple[int, ...]) -> int:
        self.counts[batch] += 1
        return self.counts[batch]


class _Actor:
    """Rows are pickled, because Arrow's strings cannot hold every file name."""

    def __init__(self, worker: Worker, folder: Path, attempts: Any) -> None:
        keep_freed_memory()
        self.worker, self.folder, self.attempts = worker, folder, attempts

    def __call__(self, row: dict[str, bytes]) -> dict[str, bytes]:
        numbers, jobs = zip(*pickle.loads(row["item"]), strict=True)
        if self.attempts.begin.remote(numbers).future().result() > _ATTEMPTS:
            return {"item": pickle.dumps([])}
        outcomes: list[Outcome] = []
        try:
            if not self.folder.is_dir():
                raise VarlideError(
                    f"{self.folder}: a worker cannot see this folder, and all nodes must share it"
                )
            run_locally(list(jobs), self.worker, outcomes.append, lambda files_done: None)
        except Exception as error:  # not one file's fault, so it ends the run
            return {"item": pickle.dumps(VarlideError(str(error)))}
        return {"item": pickle.dumps(list(zip(numbers, outcomes, strict=True)))}


def _map(
    batches: list[list[tuple[int, Job]]], arguments: tuple, count: int, resources: dict[str, int]
) -> Iterator[tuple[int, Outcome]]:
    data = import_extra("ray.data", "ray")
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    context = data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    context.execution_no_progress_timeout_s = -1  # a long clip is no stall
    results = data.from_items(
        [pickle.dumps(batch) for batch in batches], override_num_blocks=len(batches)
    ).map(
        _Actor,
        fn_constructor_args=arguments,
        # One task at a time, so that a dying worker takes no other batch with it.
        compute=data.ActorPoolStrategy(size=min(count, len(batches)), max_tasks_in_flight_per_actor=1),
        **resources,
    )
    for block in results.iter_batches(batch_size=None, prefetch_batches=0, batch_format="pyarrow"):
        for item in block["item"].to_pylist():
            result = pickle.loads(item)
            if isinstance(result, VarlideError):
                raise result
            yield from result


def worker_pool(ray: ModuleType, device: str | None) -> tuple[int, dict[str, int]]:
    """How many workers, and what each reserves: a GPU, or as few cores as leave each enough memory."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    gpus = sum(int(node.get("GPU", 0)) for node in nodes if not any(map(_APPLE_GPU.match, node)))
    if gpus and device != "cpu":
        return gpus, {"num_gpus": 1}
    sizes = [(int(node["CPU"]), node.get("memory", math.inf)) for node in nodes if node.get("CPU", 0) >= 1]
    if not sizes:
        raise VarlideError("the Ray cluster has no node with a CPU to spare")
    wanted = max(math.ceil(cpus * _WORKER_MEMORY / memory) for cpus, memory in sizes)
    cores = max(1, min(wanted, *(cpus for cpus, _ in sizes)))
    return sum(cpus // cores for cpus, _ in sizes), {"num_cpus": cores}


def _absolute(job: Job) -> Job:
    """Workers run in folders of their own."""
    here = Path.cwd()
    source, target = (os.fspath(here / path) for path in (job.source, job.target))
    return replace(job, source=source, target=target)
