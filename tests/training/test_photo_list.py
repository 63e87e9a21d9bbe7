"""The list of training photos, and the script that downloads them, against a local server."""

import csv
import io
import re
import subprocess
import sys
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from files_kit import save, scene
from PIL import Image

ROOT = Path(__file__).parents[2]


def test_every_photo_has_a_licence_and_a_fixed_source_and_none_held_out_is_trained_on():
    with (ROOT / "data" / "photos.tsv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    fixed = (
        r"https://(raw\.githubusercontent\.com/[\w.-]+/[\w.-]+/[0-9a-f]{40}/|deb\.debian\.org/\S+\.deb#)\S+"
    )
    assert all(row["licence"] and re.fullmatch(fixed, row["url"]) for row in rows)
    assert len({row["name"].casefold() for row in rows}) == len(rows)
    train, held_out = ({row["url"] for row in rows if row["split"] == part} for part in ("train", "held-out"))
    assert held_out and not train & held_out and train | held_out == {row["url"] for row in rows}


def debian_package(photo):
    files = io.BytesIO()
    with tarfile.open(fileobj=files, mode="w:xz") as tar:
        tar.add(photo, "./usr/share/wall paper.jpg")
    members = {"debian-binary": b"2.0\n", "control.tar": b"odd", "data.tar.xz": files.getvalue()}
    return b"!<arch>\n" + b"".join(
        f"{name:48}{len(data):<10}`\n".encode() + data + b"\n" * (len(data) % 2)
        for name, data in members.items()
    )


@pytest.fixture
def site(tmp_path):
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield tmp_path / "site", f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_photos_are_downloaded_by_split_and_a_second_run_gets_only_what_failed(tmp_path, site):
    served, address = site
    photo = save(served / "a b.jpg").read_bytes()
    save(served / "small.png")
    (served / "wall.deb").write_bytes(debian_package(served / "a b.jpg"))
    (served / "cut.jpg").write_bytes(photo[:-200])
    rows = [
        ("large/a.jpg", "held-out", "", "a%20b.jpg"),
        ("large/wall.jpg", "train", "", "wall.deb#usr/share/wall%20paper.jpg"),
        ("set/same.webp", "train", "64", "small.png"),
        ("set/shrunk.webp", "train", "32", "small.png"),
        ("large/cut.jpg", "train", "", "cut.jpg"),
        ("large/gone.jpg", "train", "", "gone.jpg"),
    ]
    lines = [f"{name}\t{split}\t{side}\t{address}/{path}" for name, split, side, path in rows]
    (tmp_path / "list.tsv").write_text("\n".join(["name\tsplit\tside\turl", *lines]))
    out = tmp_path / "photos"
    command = [sys.executable, ROOT / "scripts" / "download_photos.py", out, "--list", tmp_path / "list.tsv"]

    first = subprocess.run(command, capture_output=True, text=True)
    assert first.returncode == 1 and "4 of 6 photos" in first.stderr
    assert re.search("cut.jpg: .*truncated.*\n.*gone.jpg: .*404", first.stderr)
    assert [path.name for path in (out / "train/large").iterdir()] == ["wall.jpg"]
    assert (out / "held-out/large/a.jpg").read_bytes() == (out / "train/large/wall.jpg").read_bytes() == photo
    assert np.array_equal(Image.open(out / "train/set/same.webp"), scene())
    assert Image.open(out / "train/set/shrunk.webp").size == (32, 24)

    (served / "a b.jpg").rename(served / "gone.jpg")
    (served / "cut.jpg").write_bytes(photo)
    assert subprocess.run(command).returncode == 0
    assert (out / "train/large/gone.jpg").read_bytes() == photo
