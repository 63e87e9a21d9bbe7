"""The job for one file, in three steps that a local run overlaps and a cluster's worker runs in turn."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from varlide.batch.outcome import NUMBERED, Outcome
from varlide.batch.placement import publish
from varlide.batch.plan import Job
from varlide.batch.record import File, Record
from varlide.batch.settings import Settings
from varlide.errors import VarlideError
from varlide.media import formats
from varlide.media.atomic import scratch_folder
from varlide.media.dng import LinearRaw, read_linear, write_dng
from varlide.media.pictures import Picture, check_writable, read_pages, write_pages, write_picture
from varlide.media.stills.comparison import side_by_side
from varlide.pages import restore_pages

if TYPE_CHECKING:
    from varlide.restorer import Restorer


@dataclass
class Work:
    """A job on its way through the steps."""

    job: Job
    source: File = field(init=False)
    pages: list[Picture] = field(default_factory=list)
    original: Picture | None = None
    findings: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    seconds: float = 0.0
    name: str = ""
    """The result's, once it is in its folder."""
    failure: Outcome | None = None


class Worker:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.device: str | None = None

    @cached_property
    def restorer(self) -> Restorer:
        """Loaded at the first readable file, so that refusing a bad one does not wait for torch."""
        from varlide.restorer import Restorer

        restorer = Restorer.load(**asdict(self.settings.model))
        self.device = str(restorer.device)
        return restorer

    @cached_property
    def _record_in(self) -> Callable[[Path], Record]:
        return lru_cache(64)(Record)

    def read(self, job: Job) -> Work:
        work = Work(job)
        source, target = Path(job.source), Path(job.target)
        read = partial(read_pages, max_megapixels=self.settings.max_megapixels)
        with _step(work):
            work.source = File(source)
            if job.finished:
                work.pages = read(target.with_name(job.finished))
            elif target.suffix.lower() == ".dng":
                work.pages = [read_linear(source, max_megapixels=self.settings.max_megapixels)]
            elif not formats.is_video(source):
                work.pages = read(source)
                check_writable(work.pages, target, strip_metadata=self.settings.strip_metadata)
                work.original = work.pages[0] if job.request.compare else None
            if job.request.compare and not work.original:
                work.original = read(source)[0]
        return work

    def restore(self, work: Work, progress: Callable[[float], None] = lambda share: None) -> Work:
        """Run the model. One that fails to load ends the run; any other failure is this file's."""
        if work.failure or work.job.finished:
            return work
        restorer = self.restorer
        with _step(work):
            if work.pages:
                work.findings = restore_pages(restorer, work.pages, self.settings.options, progress)._asdict()
            else:
                with self._saving(work) as (result, _):
                    work.notes += self._restore_clip(restorer, Path(work.job.source), result, progress)
        return work

    def write(self, work: Work) -> Outcome:
        job, strip = work.job, self.settings.strip_metadata
        if not work.failure and work.pages:
            with _step(work), self._saving(work) as (result, comparison):
                if isinstance(work.pages[0], LinearRaw):
                    work.notes += write_dng(work.pages[0], result, strip_metadata=strip)
                    if work.original:  # which is developed, so the result must be too
                        work.pages = read_pages(result, max_megapixels=self.settings.max_megapixels)
                elif not job.finished:
                    quality = self.settings.quality
                    work.notes += write_pages(work.pages, result, strip_metadata=strip, quality=quality)
                if work.original:
                    write_picture(
                        side_by_side(work.original, work.pages[0]), comparison, strip_metadata=strip
                    )
        work.pages, work.original = [], None  # whoever still holds the work holds no pixels
        if work.failure:
            return work.failure
        output = job.output(work.name)
        if job.finished:
            return Outcome(job.source, output, "skipped", notes=("before/after picture added",))
        notes = tuple(dict.fromkeys(work.notes + [NUMBERED] * (work.name != Path(job.target).name)))
        return Outcome(job.source, output, "restored", None, notes, round(work.seconds, 3), **work.findings)

    @contextmanager
    def _saving(self, work: Work) -> Iterator[tuple[Path, Path]]:
        """Hidden paths for the result and its before/after picture. What the block writes is published."""
        job, target = work.job, Path(work.job.target)
        with scratch_folder(target.parent) as scratch:
            result, comparison = scratch / f".result{target.suffix}", scratch / formats.COMPARISON
            try:
                yield result, comparison
            except VarlideError as error:  # the user knows the file by its final name
                message = str(error).replace(str(result), job.target).replace(result.name, target.name)
                raise VarlideError(message) from error
            written = None if job.finished else result, comparison if job.request.compare else None
            work.name = publish(
                self._record_in(target.parent), target.name, work.source, job.request, *written
            )

    def _restore_clip(
        self, restorer: Restorer, source: Path, target: Path, progress: Callable[[float], None]
    ) -> list[str]:
        from varlide.clips import restore_clip

        return restore_clip(
            restorer,
            source,
            target,
            self.settings.options,
            strip_metadata=self.settings.strip_metadata,
            max_megapixels=self.settings.max_megapixels,
            progress=lambda done, total: progress(min(done / total, 1) if total else 0),
        )


@contextmanager
def _step(work: Work) -> Iterator[None]:
    """Time a step, and turn its failure, of whatever kind, into this file's error."""
    start = time.perf_counter()
    try:
        yield
    except Exception as error:
        work.failure = Outcome.failure(work.job.source, error)
    work.seconds += time.perf_counter() - start
