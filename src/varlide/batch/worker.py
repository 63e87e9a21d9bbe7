"""The job for one file, in three steps that a local run overlaps and a cluster's worker runs in turn."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from varlide.batch.outcome import Outcome
from varlide.batch.plan import Job, Settings
from varlide.engine.pages import restore_pages
from varlide.errors import VarlideError
from varlide.media import formats
from varlide.media.pictures import Picture, check_writable, read_pages, write_pages, write_picture
from varlide.media.stills.comparison import side_by_side

if TYPE_CHECKING:
    from varlide.restorer import Restorer


@dataclass
class Work:
    """A job on its way through the steps."""

    job: Job
    pages: list[Picture] = field(default_factory=list)
    original: Picture | None = None
    scores: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    seconds: float = 0.0
    error: str | None = None


class Worker:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.device: str | None = None

    @cached_property
    def restorer(self) -> "Restorer":
        """Loaded at the first readable file, so that refusing a bad one does not wait for torch."""
        from varlide.restorer import Restorer

        restorer = Restorer.load(**asdict(self.settings.model))
        self.device = str(restorer.device)
        return restorer

    def read(self, job: Job) -> Work:
        work = Work(job)
        if not formats.is_video(Path(job.source)):
            read = partial(read_pages, max_megapixels=self.settings.max_megapixels)
            with _step(work):
                work.pages = read(Path(job.source))
                work.original = work.pages[0] if job.comparison else None
                if job.comparison_only:
                    made = read(Path(job.target))
                    if made[0].pixels.shape[:2] != work.pages[0].pixels.shape[:2]:
                        raise VarlideError(f"{job.source}: {job.target} was made from another picture")
                    work.pages = made
                else:
                    check_writable(work.pages, Path(job.target), strip_metadata=self.settings.strip_metadata)
        return work

    def restore(self, work: Work, progress: Callable[[float], None] = lambda share: None) -> Work:
        """Run the model. One that fails to load ends the run; any other failure is this file's."""
        if work.error or work.job.comparison_only:
            return work
        restorer = self.restorer
        with _step(work):
            if work.pages:
                scores = restore_pages(restorer, work.pages, self.settings.options, progress)
                work.scores = {name: round(score, 3) for name, score in scores._asdict().items()}
            else:
                self._restore_clip(restorer, work, progress)
        return work

    def write(self, work: Work) -> Outcome:
        job = work.job
        if not work.error and work.pages:
            with _step(work):
                if not job.comparison_only:
                    write_pages(work.pages, Path(job.target), strip_metadata=self.settings.strip_metadata)
                if job.comparison and work.original:
                    write_picture(side_by_side(work.original, work.pages[0]), Path(job.comparison))
        notes = tuple(dict.fromkeys(work.notes + [note for page in work.pages for note in page.notes]))
        work.pages, work.original = [], None  # whoever still holds the work holds no pixels
        if work.error:
            return Outcome(job.source, None, "failed", work.error)
        if job.comparison_only:
            return Outcome(job.source, job.target, "skipped", notes=("before/after picture added",))
        return Outcome(job.source, job.target, "restored", None, notes, round(work.seconds, 3), **work.scores)

    def _restore_clip(self, restorer: "Restorer", work: Work, progress: Callable[[float], None]) -> None:
        from varlide.clips import restore_clip

        work.notes = restore_clip(
            restorer,
            Path(work.job.source),
            Path(work.job.target),
            self.settings.options,
            strip_metadata=self.settings.strip_metadata,
            progress=lambda done, total: progress(min(done / total, 1) if total else 0),
        )


@contextmanager
def _step(work: Work) -> Iterator[None]:
    """Time a step, and turn its failure, of whatever kind, into this file's error."""
    start = time.perf_counter()
    try:
        yield
    except Exception as error:
        cause = str(error) if isinstance(error, VarlideError) else f"{type(error).__name__}: {error}"
        prefix = f"{work.job.source}: "
        work.error = prefix + " ".join(cause.removeprefix(prefix).splitlines())
    work.seconds += time.perf_counter() - start
