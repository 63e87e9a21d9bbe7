"""Download the photos that the shipped weights learnt from into PHOTOS/train and PHOTOS/held-out.

    python scripts/download_photos.py PHOTOS

data/photos.tsv lists them, each with its licence, its author where one is recorded, and its first page.
A photo with a `side` is shrunk to that; the others are kept as they are. Run it again to get what is missing.
"""

import argparse
import csv
import io
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from http.client import HTTPException
from pathlib import Path
from urllib.parse import unquote, urldefrag
from urllib.request import urlopen

from PIL import Image, ImageOps

from varlide.cli.common import console, progress_bar
from varlide.media.atomic import atomic_path

LIST = Path(__file__).parents[1] / "data" / "photos.tsv"


def download(url: str) -> bytes:
    with urlopen(url, timeout=60) as response:
        return response.read()


@cache
def files_in_package(url: str) -> dict[str, bytes]:
    """A Debian package is an ar archive whose last member is a tar of its files."""
    package = io.BytesIO(download(url))
    package.seek(len(b"!<arch>\n"))
    while not (header := package.read(60)).startswith(b"data.tar"):
        size = int(header[48:58])
        package.seek(size + size % 2, io.SEEK_CUR)
    with tarfile.open(fileobj=package, mode="r|*") as tar:
        return {
            entry.name.removeprefix("./"): tar.extractfile(entry).read() for entry in tar if entry.isfile()
        }


def save_photo(folder: Path, row: dict[str, str]) -> str | None:
    """Returns what went wrong, if anything."""
    path, (url, member) = folder / row["split"] / row["name"], urldefrag(row["url"])
    if path.exists():
        return None
    try:
        data = files_in_package(url)[unquote(member)] if member else download(url)
        photo = Image.open(io.BytesIO(data))
        photo.load()  # half a file must not pass for a photo
        with atomic_path(path) as unfinished:
            if row["side"]:
                photo = ImageOps.exif_transpose(photo).convert("RGB")
                photo.thumbnail((int(row["side"]),) * 2, Image.Resampling.LANCZOS)
                photo.save(unfinished, lossless=True, method=0)
            else:
                unfinished.write_bytes(data)
    except (OSError, HTTPException, KeyError, ValueError, tarfile.TarError) as error:
        return f"{row['name']}: {row['url']}: {error}"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--list", type=Path, default=LIST, help="another list with the same columns")
    args = parser.parse_args()
    with args.list.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    failed = 0
    with ThreadPoolExecutor(4) as pool, progress_bar() as bar:
        results = pool.map(partial(save_photo, args.photos), rows)
        for failure in filter(None, bar.track(results, len(rows), description="downloading")):
            console.print(failure)
            failed += 1
    console.print(f"{len(rows) - failed} of {len(rows)} photos are in {args.photos}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
