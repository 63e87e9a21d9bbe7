"""`varlide serve`: the local page."""

import signal
import socket
from contextlib import suppress
from dataclasses import asdict
from typing import Annotated

from cyclopts import Parameter, validators

from varlide.cli.common import DEFAULT_MODEL, ModelFlags, console
from varlide.errors import VarlideError, import_extra
from varlide.media.formats import MAX_MEGAPIXELS

Positive = Annotated[float, Parameter(validator=validators.Number(gt=0))]


def serve(
    *,
    port: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=65535))] = 8000,
    host: str = "127.0.0.1",
    max_upload_mb: Positive = 256,
    max_megapixels: Positive = MAX_MEGAPIXELS,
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
    """
    uvicorn = import_extra("uvicorn", "web")
    for module in ("fastapi", "python_multipart"):
        import_extra(module, "web")
    is_ipv6 = ":" in host
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET)
    except OSError as error:
        raise VarlideError(f"cannot listen on {host}, port {port}: {error.strerror}") from error

    with listener:
        from varlide.restorer import Restorer
        from varlide.web.app import create_app

        restorer = Restorer.load(**asdict(model))
        app = create_app(restorer, host=host, max_upload_mb=max_upload_mb, max_megapixels=max_megapixels)
        address = f"http://{f'[{host}]' if is_ipv6 else host}:{listener.getsockname()[1]}"
        console.print(f"Open {address} (restoring on {restorer.device}; Ctrl+C stops)")
        config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2)
        # Leave as Ctrl+C does, so that work on an upload gets to remove its temporary file.
        for ending in {"SIGTERM", "SIGHUP"} & set(signal.Signals.__members__):
            signal.signal(signal.Signals[ending], signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])
