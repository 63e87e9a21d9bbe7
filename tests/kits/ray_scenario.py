"""Run by test_ray_cluster.py in a process of its own: a folder on two nodes, with workers that get killed."""

import contextlib
import io
import json
import os
import signal
from functools import cached_property
from pathlib import Path

from files_kit import Inverter

from varlide.batch.worker import Worker
from varlide.media.atomic import atomic_path


class Mortal(Worker):
    """Dies while it writes once.png for the first time, and poison.png every time."""

    @cached_property
    def restorer(self):
        import ray

        with Path(os.environ["SCENARIO"], "loads.txt").open("a") as loads:
            print(ray.get_runtime_context().get_node_id(), os.getpid(), file=loads)
        return Inverter()

    def write(self, work):
        target, mark = Path(work.job.target), Path(os.environ["SCENARIO"], "died")
        if target.name == "poison.png" or (target.name == "once.png" and not mark.exists()):
            if target.name == "once.png":
                mark.touch()
            with atomic_path(target) as partial:
                partial.write_text("half a picture")
                os.kill(os.getpid(), signal.SIGKILL)
        return super().write(work)


def main():
    import varlide.batch.worker
    from varlide.batch.ray_session import private_nodes
    from varlide.cli.main import run

    varlide.batch.worker.Worker = Mortal
    with private_nodes():
        from ray.cluster_utils import Cluster

        cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 1, "include_dashboard": False})
        cluster.add_node(num_cpus=1)
    runs = []
    try:
        for _ in range(2):
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                status = run(["restore", "in", "-o", "out", "--json", "--ray", cluster.address])
            runs.append((status, printed.getvalue()))
            Path("in/poison.png").unlink(missing_ok=True)
            Path("in/empty.jpg").unlink(missing_ok=True)
    finally:
        cluster.shutdown()
    Path("runs.json").write_text(json.dumps(runs))
