import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

ROOT = Path(__file__).parents[1]
OFFLINE = """
import sys
def refuse(event, arguments):
    assert not event.startswith(("socket.connect", "socket.getaddrinfo", "socket.sendto")), arguments
sys.addaudithook(refuse)
import varlide.cli.main
assert varlide.__file__.startswith(sys.argv[1]), varlide.__file__
sys.exit(varlide.cli.main.run(sys.argv[2:]))
"""


def test_the_wheel_restores_the_sample_from_any_folder_with_no_network(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    site, sample = tmp_path / "site", ROOT / "docs/images/sample.jpg"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    command = [sys.executable, "-c", OFFLINE, site, "restore", sample, "-o", "out.png"]
    subprocess.run(command, cwd=tmp_path, check=True, env=os.environ | {"PYTHONPATH": str(site)})
    assert np.mean(Image.open(tmp_path / "out.png")) > 2 * np.mean(Image.open(sample))
