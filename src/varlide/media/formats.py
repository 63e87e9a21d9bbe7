"""Which files varlide takes and writes, told by their names. Imports nothing heavy."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

JPEG = frozenset({".jpg", ".jpeg", ".jpe", ".jfif"})
TIFF = frozenset({".tif", ".tiff"})
HEIF = frozenset({".heic", ".heif", ".hif"})
RAW = frozenset(
    {".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".fff", ".iiq", ".kdc", ".mef", ".mos"}
    | {".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".raw", ".rw2", ".rwl", ".sr2", ".srf", ".srw"}
)
WRITABLE_PICTURES = JPEG | TIFF | HEIF | {".png", ".webp", ".avif", ".bmp"}
PICTURES = WRITABLE_PICTURES | RAW | {".mpo"}
WRITABLE_VIDEOS = frozenset({".mp4", ".m4v", ".mov", ".mkv", ".webm"})
VIDEOS = WRITABLE_VIDEOS | {".3gp", ".avi", ".m2ts", ".mpeg", ".mpg", ".mts", ".wmv"}

SYNONYMS = (JPEG, TIFF, HEIF)

MAX_MEGAPIXELS = 250.0
QUALITIES = range(1, 101)
COMPARISON = ".compare.jpg"
USUAL_OUTPUT = Path("restored")

HOUSEKEEPING = {"@eadir", "#recycle", "$recycle.bin", "__macosx", "system volume information"}
HOUSEKEEPING |= {"lost+found", "thumbs.db", "desktop.ini"}


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in PICTURES


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEOS


def output_suffix(path: Path) -> str:
    """The input's own suffix where that format can be written, else one that loses nothing of it."""
    if path.suffix.lower() in WRITABLE_PICTURES | WRITABLE_VIDEOS:
        return path.suffix
    return ".mp4" if is_video(path) else ".tif"


def check_quality(quality: int | None) -> None:
    """None leaves it to the input."""
    if quality is not None and quality not in QUALITIES:
        raise ValueError(
            f"quality must be a whole number from {QUALITIES[0]} to {QUALITIES[-1]}, not {quality}"
        )


def find_pictures(folder: Path, without: Path | None = None) -> list[Path]:
    """Every picture in a folder and its subfolders, sorted."""
    return sorted(filter(is_picture, walk(folder, without=without)))


def _raise(error: OSError) -> None:
    raise error


def walk(
    folder: Path, *, without: Path | None = None, on_error: Callable[[OSError], None] = _raise
) -> Iterator[Path]:
    """The files below a folder in a fixed order, but for hidden and housekeeping ones and `without`."""
    excluded = without.resolve() if without else None

    def visit(current: Path, ancestors: tuple[Path, ...]) -> Iterator[Path]:
        real = Path(os.path.realpath(current))
        if real == excluded or real in ancestors:  # links are followed, but not in circles
            return
        if ancestors and current.suffix == ".run" and (current / "settings.json").is_file():
            return  # a training run, with its validation pictures
        try:
            with os.scandir(current) as entries:
                # A link that leads nowhere counts as a file, so that it is reported when it is read.
                names = sorted((entry.name, os.path.isdir(entry)) for entry in entries)  # noqa: PTH112
        except OSError as error:
            on_error(error)
            return
        for name, is_folder in names:
            if name.startswith(".") or name.lower() in HOUSEKEEPING:
                continue
            if is_folder:
                yield from visit(current / name, (*ancestors, real))
            else:
                yield current / name

    return visit(Path(folder), ())
