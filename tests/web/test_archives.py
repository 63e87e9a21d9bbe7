"""The streamed ZIP, through a real server."""

import io
import struct
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import httpx
import numpy as np
import pytest
from gain_restorer import GainRestorer
from local_server import serving
from PIL import Image

from varlide.web import archives


@pytest.fixture(scope="module")
def client():
    with (
        serving(GainRestorer()) as address,
        httpx.Client(base_url=address, trust_env=False, timeout=60) as client,
    ):
        yield client


@pytest.fixture
def key(client):
    yield (key := client.post("/api/archives").json())
    client.delete(f"/api/archives/{key}")


@cache  # httpx holds each request's body until the next collection, and that would count as the server's
def bitmap(side):
    Image.fromarray(np.full((side, side, 3), 20, np.uint8)).save(buffer := io.BytesIO(), "BMP")
    return buffer.getvalue()


def add(client, key, name="a.bmp", side=8):
    return client.post(f"/api/restore/into/{key}", files={"file": (name, bitmap(side))})


def download(client, key, path):
    with client.stream("GET", f"/api/archives/{key}") as response, path.open("wb") as file:
        file.writelines(response.iter_bytes())


def test_memory_stays_far_below_the_zips_size(client, key, tmp_path):
    assert add(client, key).is_success
    tracemalloc.start()
    try:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(download, client, key, path := tmp_path / "all.zip")
            assert all(add(client, key, side=300).is_success for _ in range(60))
            assert client.post(f"/api/archives/{key}/close").json() == 61
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    with zipfile.ZipFile(path) as archive:
        assert archive.testzip() is None
        assert len(set(archive.namelist())) == 61
    assert peak < path.stat().st_size / 2


def test_names_stay_inside_the_folder_and_apart_and_sizes_come_first(client, key, tmp_path):
    names = {
        "../../é.bmp": "é-restored.bmp",
        "/E\u0301.bmp": "E\u0301-restored-2.bmp",
        "C:/trip/.. /夜.bmp": "trip/夜-restored.bmp",
    }
    with ThreadPoolExecutor(1) as pool:
        pool.submit(download, client, key, path := tmp_path / "all.zip")
        assert all(add(client, key, name).is_success for name in names)
        assert client.post(f"/api/archives/{key}/close").is_success
    with zipfile.ZipFile(path) as archive:
        assert archive.namelist() == list(names.values())
        for entry in archive.infolist():
            assert struct.unpack_from("<I", path.read_bytes(), entry.header_offset + 22) == (entry.file_size,)


def test_a_download_that_is_given_up_ends_the_job(client, key):
    assert add(client, key).is_success
    with client.stream("GET", f"/api/archives/{key}") as response:
        assert next(response.iter_bytes()).startswith(b"PK")
    assert client.get(f"/api/archives/{key}").status_code == 409
    add(client, key)  # The server may take this one before it notices.
    assert client.post(f"/api/archives/{key}/close").json() == {
        "detail": "the download of the ZIP was cut off"
    }


def test_a_zip_whose_page_has_gone_is_ended_whole(client, key, monkeypatch):
    with client.stream("GET", f"/api/archives/{key}") as response:
        monkeypatch.setattr(archives, "IDLE_SECONDS", 0)
        assert add(client, key).is_success
        assert zipfile.ZipFile(io.BytesIO(response.read())).namelist() == ["a-restored.bmp"]
    assert add(client, key).status_code == 410
