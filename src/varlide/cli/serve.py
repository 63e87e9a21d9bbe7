"""`varlide serve`: the local page."""

import os
import shlex
import socket
import subprocess
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter, validators

from varlide.cli.common import DEFAULT_MODEL, ModelFlags, Positive, console
from varlide.errors import VarlideError, import_extra
from varlide.media.formats import MAX_MEGAPIXELS
from varlide.options import ModelChoice


def serve(
    *,
    port: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=65535))] = 8000,
    host: str = "127.0.0.1",
    max_upload_mb: Positive = 256,
    max_megapixels: Positive = MAX_MEGAPIXELS,
    keep_mb: Annotated[float, Parameter(validator=validators.Number(gte=0))] = 2000,
    model: ModelFlags = DEFAULT_MODEL,
) -> None:
    """Serve a page for restoring photos in a browser, and its HTTP interface.

    Parameters
    ----------
    port
        The port to listen on; 0 picks a free one.
    host
        The address to listen on. There is no login: anyone who can reach it can use the server.
    max_upload_mb
        Refuse larger uploads.
    max_megapixels
        Refuse larger pictures.
    keep_mb
        How much of the open photos the browser keeps between visits; 0 keeps only names and settings.
    """
    for module in ("uvicorn", "fastapi", "python_multipart"):
        import_extra(module, "web")
    is_ipv6 = ":" in host
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET)
    except OSError as error:
        raise VarlideError(f"cannot listen on {host}, port {port}: {error.strerror}") from error

    with listener:
        from varlide.restorer import Restorer
        from varlide.web.app import create_app
        from varlide.web.server import Server

        restorer = Restorer.load(**asdict(model))
        app = create_app(
            restorer,
            host=host,
            max_upload_mb=max_upload_mb,
            max_megapixels=max_megapixels,
            keep_mb=keep_mb,
            restore_flags=_restore_flags(model, max_megapixels),
        )
        address = f"http://{f'[{host}]' if is_ipv6 else host}:{listener.getsockname()[1]}"
        server = Server(app)
        with server.stopped_by_signals():
            console.print(f"Open {address} (restoring on {restorer.device}; Ctrl+C stops)")
            server.run([listener])


def _restore_flags(model: ModelChoice, max_megapixels: float) -> str:
    """This call's flags that `varlide restore` shares, quoted for the shell and valid in any folder."""
    given: dict[str, Any] = asdict(model) | {"max_megapixels": max_megapixels}
    defaults = asdict(DEFAULT_MODEL) | {"max_megapixels": MAX_MEGAPIXELS}
    words = []
    for name, value in given.items():
        if value != defaults[name]:
            is_path = isinstance(value, Path) or (name == "vlm" and Path(value).is_dir())
            words += [f"--{name.replace('_', '-')}", str(Path(value).absolute() if is_path else value)]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
