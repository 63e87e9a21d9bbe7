"""`varlide serve` itself, with the shipped model."""

import io
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
from local_server import wait_until
from made_clips import texture
from PIL import Image

from varlide.cli.main import run
from varlide.cli.serve import _restore_flags
from varlide.options import ModelChoice


def test_eight_clients_get_what_the_command_writes_and_ctrl_c_leaves_nothing(tmp_path):
    source, target, scratch = tmp_path / "night.png", tmp_path / "out.png", tmp_path / "scratch"
    Image.fromarray((255 * texture()).astype(np.uint8)).save(source)
    scratch.mkdir()
    with subprocess.Popen(
        [sys.executable, "-m", "varlide", "serve", "--port", "0"],
        env=os.environ | {"TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
        text=True,
    ) as server:
        try:
            assert run(["restore", str(source), "-o", str(target), "--denoise", "0.5"]) == 0
            address = re.search(r"http://127\.0\.0\.1:\d+", server.stderr.readline())[0]
            form = {"files": {"file": (source.name, source.read_bytes())}, "data": {"denoise": "0.5"}}
            with httpx.Client(base_url=address, trust_env=False, timeout=60) as client:
                with ThreadPoolExecutor(8) as pool:
                    answers = list(pool.map(lambda _: client.post("/api/restore", **form), range(8)))
                assert client.post("/api/photos", files=form["files"]).is_success
                Image.fromarray(np.zeros((2000, 2000, 3), np.uint8)).save(large := io.BytesIO(), "JPEG")
                slow = {"files": {"file": ("a.jpg", large.getvalue())}, "data": {"job": "slow"}}
                with ThreadPoolExecutor(1) as pool:
                    interrupted = pool.submit(client.post, "/api/restore", **slow)
                    wait_until(lambda: client.get("/api/progress/slow").json() is not None)
                    server.send_signal(signal.SIGINT)
        except BaseException:
            server.kill()
            raise
        assert interrupted.result().json() == {"detail": "the server is stopping"}
        assert server.communicate(timeout=120)[1] == ""
    assert server.returncode == 0
    assert not [path for path in scratch.rglob("*") if path.is_file()]
    for answer in answers:
        assert np.array_equal(Image.open(io.BytesIO(answer.content)), Image.open(target))


def test_the_page_learns_the_flags_that_load_the_same_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert _restore_flags(ModelChoice(), 250) == ""
    flags = shlex.split(_restore_flags(ModelChoice(Path("my weights")), 40))
    assert flags == ["--weights", str(tmp_path / "my weights"), "--max-megapixels", "40"]


def test_a_port_in_use_is_one_line(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert run(["serve", "--port", str(port)]) == 1
    assert capsys.readouterr().err.startswith(f"varlide: cannot listen on 127.0.0.1, port {port}: ")
