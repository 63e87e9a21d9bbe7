"""The HTTP interface, through a real server."""

import gc
import io
import json
import mimetypes
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from urllib.parse import unquote

import httpx
import numpy as np
import pytest
from gain_restorer import GainRestorer
from local_server import serving, wait_until
from made_raws import flat, write_raw
from PIL import Image

from varlide import Restorer
from varlide.media.picture import Picture
from varlide.media.pictures import read_pages, write_pages
from varlide.ops.tiling import Box
from varlide.options import Options
from varlide.raw import restore_raw
from varlide.web import recent
from varlide.web.photos import Photo
from varlide.web.tiles import KeptTiles

PIXELS = np.random.default_rng(0).integers(0, 40, (60, 90, 3), np.uint8)


def encoded(pixels=PIXELS, kind="PNG", **options):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def decoded(response):
    assert response.status_code == 200, response.text
    return np.asarray(Image.open(io.BytesIO(response.content)))


def restore(client, data=None, name="night.png", headers=None, **fields):
    file = name, encoded() if data is None else data
    return client.post("/api/restore", files={"file": file}, data=fields, headers=headers)


def add(client):
    return "/api/photos/" + client.post("/api/photos", files={"file": ("a.png", encoded())}).json()["id"]


@pytest.fixture(scope="module")
def restorer():
    return GainRestorer()


@pytest.fixture(scope="module")
def client(restorer):
    with (
        serving(restorer, max_upload_mb=1, max_megapixels=1, queue=8) as address,
        httpx.Client(base_url=address, trust_env=False, timeout=30) as client,
    ):
        yield client


def test_health_and_description(client):
    assert client.get("/api/health").json()["status"] == "ok"
    description = client.get("/openapi.json").json()
    assert "multipart/form-data" in description["paths"]["/api/restore"]["post"]["requestBody"]["content"]
    assert client.get("/docs").status_code == 404


def test_scripts_load_whatever_the_system_calls_them(client, monkeypatch):
    mimetypes.init()
    for suffix in (".js", ".css"):
        monkeypatch.setitem(mimetypes.types_map, suffix, "text/plain")
    assert mimetypes.guess_type("page.js")[0] == "text/plain"
    assert client.get("/static/page.js").headers["content-type"].endswith("/javascript")
    assert client.get("/static/page.css").headers["content-type"] == "text/css"


@pytest.mark.parametrize("fields", [{}, {"exposure": "off"}, {"exposure": 0.2}, {"ev": -1.5}])
def test_restore_returns_the_restorers_pixels(client, restorer, fields):
    response = restore(client, **fields)
    assert response.headers["content-type"] == "image/png"
    assert np.array_equal(decoded(response), restorer(PIXELS, Options(**fields)))


@pytest.mark.parametrize("strip", [False, True])
def test_metadata_is_kept_unless_stripped(client, strip):
    exif = Image.Exif()
    exif[271], exif[274] = "Maker", 6
    result = Image.open(
        io.BytesIO(restore(client, encoded(kind="JPEG", exif=exif), "a.JPG", strip_metadata=strip).content)
    )
    assert (result.format, result.size) == ("JPEG", (60, 90))
    assert result.getexif().get(271) == (None if strip else "Maker")


def test_quality_is_obeyed_and_losses_are_noted(client):
    see_through = encoded(np.dstack([PIXELS, PIXELS[..., 0]]))
    low, high = (restore(client, see_through, format="jpg", quality=quality) for quality in (20, 100))
    assert len(low.content) < len(high.content) / 3
    assert json.loads(unquote(low.headers["varlide-notes"])) == ["transparency made white"]


def test_raw_comes_back_as_the_dng_that_the_library_writes(client, restorer, tmp_path):
    source = write_raw(tmp_path / "night.dng", flat(0.02), noise=20)
    restore_raw(restorer, source, target := tmp_path / "out.dng", Options())
    response = restore(client, source.read_bytes(), source.name, format="dng")
    assert response.content == target.read_bytes()
    assert "night-restored.dng" in response.headers["content-disposition"]
    assert "/api/restore" in client.get(f"{add(client)}/export", params={"format": "dng"}).json()["detail"]


def test_every_page_of_a_deep_file_is_restored(client, restorer, tmp_path):
    pages = [PIXELS.astype(np.uint16) * gain for gain in (100, 300)]
    write_pages([Picture(page) for page in pages], path := tmp_path / "scan.tif")
    path.write_bytes(restore(client, path.read_bytes(), path.name).content)
    for page, result in zip(pages, read_pages(path), strict=True):
        assert np.array_equal(result.pixels, restorer(page, Options()))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ({"data": b"words"}, "night.png: not a picture"),
        ({"data": b""}, "night.png: the file is empty"),
        ({"data": encoded()[:3000]}, "night.png: "),
        ({"data": encoded(np.zeros((1500, 1500), np.uint8))}, "night.png: 2.25 megapixels"),
        ({"name": "night.mp4"}, "night.mp4: the page takes photos"),
        ({"exposure": "bright"}, "exposure"),
        ({"exposure": "nan"}, "exposure"),
        ({"denoise": "2"}, "denoise must be from 0 to 1"),
        ({"ev": "4"}, "ev must be from -3 to 3"),
        ({"shadows": "-1"}, "shadows must be auto or from 0 to 1"),
        ({"white_balance": "2"}, "white balance must be from 0 to 1"),
        ({"format": "../x"}, "format must be one of"),
        ({"quality": "0"}, "quality"),
        ({"format": "dng"}, "night.png: only a RAW file"),
        ({"format": "dng", "ev": "1"}, "a DNG leaves tone and colour to the editor"),
        ({"denoize": "0"}, "denoize"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_call_is_told_its_cause(client, call, cause):
    response = restore(client, **call)
    assert response.status_code == 422
    assert response.json()["detail"].startswith(cause)


def test_a_path_is_not_a_file(client, tmp_path):
    (tmp_path / "a.png").write_bytes(encoded())
    assert client.post("/api/restore", data={"file": str(tmp_path / "a.png")}).status_code == 422
    assert client.get("/static/%2e%2e/app.py").status_code == 404


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("夜景 é (1).PNG", "夜景 é (1)-restored.PNG"),
        ("../../up.png", "up-restored.png"),
        ("a;b<c>.png", "a;b<c>-restored.png"),
        ("blob", "blob-restored.png"),
    ],
)
def test_names_stay_text_in_headers(client, name, saved):
    _, plain, exact = restore(client, name=name).headers["content-disposition"].split("; ")
    assert not set(plain.removeprefix("filename=")[1:-1]) & set('"/;<>')
    assert unquote(exact.removeprefix("filename*=UTF-8''")) == saved


def test_only_its_own_name_and_page_are_answered(client):
    port = client.base_url.port
    assert restore(
        client, headers={"Host": f"localhost:{port}", "Origin": f"http://localhost:{port}"}
    ).is_success
    for host in ("photos.example", f"localhost.example:{port}", "["):
        assert restore(client, headers={"Host": host}).status_code == 400
    for origin in ("http://photos.example", "null", f"http://127.0.0.1:{port + 1}"):
        assert restore(client, headers={"Origin": origin}).status_code == 403


def test_a_large_upload_is_refused_with_or_without_a_stated_length(client):
    assert restore(client, bytes(1_100_000)).status_code == 413
    request = client.build_request("POST", "/api/restore", files={"file": ("a.png", bytes(1_100_000))})
    kind = {"Content-Type": request.headers["Content-Type"]}
    assert client.post("/api/restore", content=iter([request.read()]), headers=kind).status_code == 413


def test_eight_clients_get_their_own_pixels_and_a_ninth_is_turned_away(client, restorer):
    def call(exposure):
        return exposure, restore(client, exposure=exposure, job="held")

    restorer.running.clear()
    with ThreadPoolExecutor(9) as pool:
        answers = as_completed([pool.submit(call, tenth / 10) for tenth in range(1, 10)])
        _, refused = next(answers).result()
        assert client.get("/api/health").is_success
        wait_until(lambda: client.get("/api/progress/held").json() == 0.5)
        restorer.running.set()
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "5")
        for exposure, response in (answer.result() for answer in answers):
            assert np.array_equal(decoded(response), restorer(PIXELS, Options(exposure)))


def test_work_stops_when_its_client_has_gone(client, restorer):
    photo, renders = add(client), restorer.renders
    restorer.running.clear()
    with pytest.raises(httpx.ReadTimeout):
        client.get(f"{photo}/export", timeout=0.2)
    with pytest.raises(httpx.ReadTimeout):
        client.get(f"{photo}/export", timeout=0.5)
    time.sleep(0.3)
    restorer.running.set()
    assert restore(client).is_success
    assert restorer.renders == renders + 1


def test_a_view_is_the_same_region_of_the_export(client):
    photo = add(client)
    query = {"left": 7, "top": 9, "width": 30, "height": 20, "size": 30, "exposure": 0.3}
    views = [decoded(client.get(f"{photo}/view", params=query | {"show": "restored"}))]
    export = decoded(client.get(f"{photo}/export", params={"exposure": 0.3}))
    views.append(decoded(client.get(f"{photo}/view", params=query | {"show": "restored"})))
    assert all(np.array_equal(view, export[9:29, 7:37]) for view in views)
    assert np.array_equal(
        decoded(client.get(f"{photo}/view", params=query | {"show": "original"})), PIXELS[9:29, 7:37]
    )
    draft = decoded(client.get(f"{photo}/view", params=query | {"show": "draft"}))
    assert np.array_equal(draft, export[9:29, 7:37])
    assert decoded(client.get(f"{photo}/view", params={"show": "draft", "size": 30})).shape == (20, 30, 3)
    assert client.get(f"{photo}/view", params=query | {"show": "restored", "left": 80}).status_code == 422


def test_few_photos_stay_in_memory_and_none_on_disk(client, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    photos = [add(client) for _ in range(10)]
    assert all(restore(client).is_success for _ in range(10))
    assert client.delete(photos[-1]).is_success
    assert [client.get(f"{photo}/export").status_code for photo in photos] == [404] * 6 + [200] * 3 + [404]
    gc.collect()
    assert sum(type(thing) is Photo for thing in gc.get_objects()) == 3
    assert not list(tmp_path.iterdir())


def test_a_photo_that_nobody_asks_for_is_dropped(client, monkeypatch):
    monkeypatch.setattr(recent, "IDLE_SECONDS", 0)
    assert client.get(f"{add(client)}/export").status_code == 404


def test_another_strength_or_region_does_not_run_the_network_again():
    restorer, runs = Restorer.load(), []
    restorer.chain.denoiser.register_forward_hook(lambda *_: runs.append(1))
    part = {"left": 7, "top": 9, "width": 30, "height": 20, "size": 90, "denoise": 0.5, "deblur": 0.25}
    draft = part | {"show": "draft", "unless_ready": True}
    with serving(restorer) as address, httpx.Client(base_url=address, trust_env=False, timeout=30) as client:
        photo = add(client)
        assert client.get(f"{photo}/view", params={"show": "restored", "size": 90}).is_success
        assert client.get(f"{photo}/view", params=draft).status_code == 204
        view = decoded(client.get(f"{photo}/view", params=part | {"show": "restored"}))
        assert len(runs) == 1
        assert client.get(f"{photo}/view", params=draft | {"exposure": 0.5}).status_code == 200
        brighter = decoded(client.get(f"{photo}/view", params=part | {"show": "restored", "exposure": 0.5}))
    for pixels, exposure in ((view, "auto"), (brighter, 0.5)):
        assert np.array_equal(
            pixels, restorer(PIXELS, exposure=exposure, denoise=0.5, deblur=0.25)[9:29, 7:37]
        )


def test_kept_tiles_are_bounded():
    tiles = KeptTiles().of(analysis := object())
    for left in range(0, 20_000, 1000):
        tiles[Box(left, 0, left + 1000, 1000)] = left
    assert tiles.cover(analysis, Box(7000, 10, 20_000, 900))
    assert not tiles.cover(analysis, Box(6999, 10, 20_000, 900))
