"""Running jobs on this machine: the next file is decoded and the last one encoded while the model works."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from varlide.batch.outcome import Outcome
from varlide.batch.plan import Job
from varlide.batch.worker import Work, Worker


def run_locally(
    jobs: list[Job], worker: Worker, report: Callable[[Outcome], None], progress: Callable[[float], None]
) -> None:
    """Report each job's outcome in order. `progress` gets the number of files done, with fractions.

    At most three files are in memory. After Ctrl-C, the one that is being written is finished and reported.
    """

    def finish(work: Work) -> None:
        report(worker.write(work))

    def advance(files_done: int, share: float) -> None:
        progress(files_done + share)

    with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as writer:
        reading = reader.submit(worker.read, jobs[0])
        writing: Future[None] | None = None
        for index in range(len(jobs)):
            work = reading.result()
            if index + 1 < len(jobs):
                reading = reader.submit(worker.read, jobs[index + 1])
            worker.restore(work, partial(advance, index))
            if writing:
                writing.result()
            writing = writer.submit(finish, work)
            progress(index + 1)
        if writing:
            writing.result()
