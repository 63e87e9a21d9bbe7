"""Joining a Ray cluster, or starting one that talks to nothing outside this machine."""

import logging
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from types import ModuleType
from unittest.mock import patch

from varlide.errors import VarlideError, import_extra


@contextmanager
def ray_session(address: str) -> Iterator[ModuleType]:
    """Yield the `ray` module, connected to `address`: auto, local or HOST:PORT."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")  # else Ray Data itself sets off a long warning
    quiet = {"logging_level": logging.ERROR, "log_to_driver": False}
    if address == "local":
        with private_nodes() as ray:
            ray.init("local", include_dashboard=False, object_store_memory=200 << 20, **quiet)
    else:
        ray = import_extra("ray", "ray")
        try:
            ray.init(address, **quiet)
        except (ConnectionError, ValueError, RuntimeError) as error:
            raise VarlideError(f"Ray at {address}: {' '.join(str(error).split())}") from error
    with redirect_stdout(sys.stderr):  # Ray prints its remarks on dead workers, and stdout is for --json
        try:
            yield ray
        except ray.exceptions.RayError as error:
            raise VarlideError(f"Ray at {address}: {str(error).strip().splitlines()[-1]}") from error
        finally:
            ray.shutdown()


@contextmanager
def private_nodes() -> Iterator[ModuleType]:
    """Nodes started in this block stay on loopback and ask for a token. Enter it before importing Ray."""
    os.environ.update(
        RAY_USAGE_STATS_ENABLED="0",
        # Despite its name, this is what keeps Ray on 127.0.0.1 on Linux too.
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN=secrets.token_hex(32),
    )
    ray = import_extra("ray", "ray")
    if ray._private.ray_constants.ENABLE_RAY_CLUSTER:
        raise VarlideError("Ray was imported too early to be kept on loopback")
    # With the dashboard and statistics off, Ray still starts its API server, whose statistics module asks
    # the cloud providers' metadata addresses where it is. No option prevents that, and we need no server.
    with patch.object(ray._private.node.Node, "start_api_server"):
        yield ray
