"""A folder's time alone and beside one busy process: `python benchmarks/busy_machine.py FOLDER`.

Run it on an idle machine. Each row is one way for OpenMP's threads to wait.
"""

import os
import subprocess
import sys
import tempfile
import time

POLICIES = {
    "varlide's": {},
    "OpenMP's own": {"GOMP_SPINCOUNT": "300000", "KMP_BLOCKTIME": "200"},
    "passive": {"OMP_WAIT_POLICY": "passive"},
}


def seconds(variables: dict[str, str]) -> float:
    with tempfile.TemporaryDirectory() as results:
        command = [sys.executable, "-m", "varlide", "restore", sys.argv[1], "-o", results]
        start = time.perf_counter()
        subprocess.run(command, env=os.environ | variables, check=True, capture_output=True)
        return time.perf_counter() - start


seconds({})  # fills the file cache
for name, variables in POLICIES.items():
    alone = seconds(variables)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            beside = seconds(variables)
        finally:
            busy.kill()
    print(f"{name:14}{alone:6.1f} s alone {beside:6.1f} s beside {beside / alone:5.2f}×")
