"""`--ray` on a real cluster, on loopback and, where the system allows it, in a network namespace."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from files_kit import Inverter, save, scene

from varlide.batch.cluster import worker_pool
from varlide.batch.record import RECORD
from varlide.batch.worker import Worker
from varlide.cli.main import run


def isolated(*command):
    prefix = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    possible = (
        shutil.which("unshare") and subprocess.run([*prefix, "true"], capture_output=True).returncode == 0
    )
    return [*prefix, *command] if possible else list(command)


def test_two_nodes_match_a_local_run_through_killed_workers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = [f"{number:02}.png" for number in range(16)] + ["once.png", "夜景.jpg"]
    for number, name in enumerate(names):
        save(Path("in", name), scene() // (number + 1))
    monkeypatch.setattr(Worker, "restorer", Inverter())
    assert run(["restore", "in", "-o", "local"]) == 0
    save(Path("in/poison.png"))
    save(Path("other/00.png"), scene() // 99)  # an earlier memory card has taken this name
    assert run(["restore", "other", "-o", "out"]) == 0
    earlier = Path("out/00.png").read_bytes()
    Path("in/empty.jpg").touch()

    with tempfile.TemporaryDirectory() as short:  # Ray's sockets need a short path
        environment = {
            "PYTHONPATH": os.pathsep.join(sys.path),
            "SCENARIO": str(tmp_path),
            "RAY_TMPDIR": short,
        }
        command = isolated(sys.executable, "-c", "import ray_scenario; ray_scenario.main()")
        subprocess.run(command, env=os.environ | environment, check=True, timeout=400)

    first, second = (
        {"status": status, "lines": [json.loads(line) for line in printed.splitlines()]}
        for status, printed in json.loads(Path("runs.json").read_text())
    )
    assert first["status"] == 1
    assert sorted((line["input"], line["status"]) for line in first["lines"]) == sorted(
        [(f"in/{name}", "restored") for name in names]
        + [("in/empty.jpg", "failed"), ("in/poison.png", "failed")]
    )
    assert Path("died").exists()
    written, expected = (
        {path.name: path.read_bytes() for path in Path(name).iterdir() if not path.name.startswith(RECORD)}
        for name in ("out", "local")
    )
    assert written == expected | {"00.png": earlier, "00-2.png": expected["00.png"]}  # and no partial file
    for lines in (first["lines"], second["lines"]):
        assert [line["output"] for line in lines if line["input"] == "in/00.png"] == ["out/00-2.png"]

    loads = [line.split() for line in Path("loads.txt").read_text().splitlines()]
    assert len({node for node, _ in loads}) == 2
    assert len({process for _, process in loads}) == len(loads)
    assert (second["status"], [line["status"] for line in second["lines"]]) == (0, ["skipped"] * len(names))


@pytest.mark.parametrize(
    ("nodes", "device", "expected"),
    [
        ([{"CPU": 8, "GPU": 2, "memory": 64e9}, {"CPU": 4, "memory": 64e9}], None, (2, {"num_gpus": 1})),
        ([{"CPU": 8, "GPU": 2, "memory": 64e9}, {"CPU": 4, "memory": 64e9}], "cpu", (12, {"num_cpus": 1})),
        ([{"CPU": 8, "GPU": 1, "accelerator_type:M2-Pro": 1, "memory": 64e9}], None, (8, {"num_cpus": 1})),
        ([{"CPU": 16, "memory": 9e9}, {"memory": 1e9}], None, (4, {"num_cpus": 4})),
    ],
)
def test_workers_take_a_gpu_or_enough_memory(nodes, device, expected):
    ray = SimpleNamespace(nodes=lambda: [{"Alive": True, "Resources": node} for node in nodes])
    assert worker_pool(ray, device) == expected
