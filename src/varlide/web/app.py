"""The server of `varlide serve`: its guards, the page's files, and the routes."""

from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from varlide.errors import VarlideError
from varlide.media import formats
from varlide.options import RANGES, Options
from varlide.web.archives import Archives
from varlide.web.fields import Setup
from varlide.web.guards import BoundedQueue, SameSiteOnly, Shutdown, UntilShutdown
from varlide.web.jobs import Jobs
from varlide.web.responses import media_type
from varlide.web.routes import archive_routes, photo_routes, restore_routes
from varlide.web.uploads import Reader

if TYPE_CHECKING:
    from varlide.restorer import Restorer

_STATIC = Path(__file__).with_name("static")


def create_app(
    restorer: Restorer,
    *,
    host: str = "127.0.0.1",
    max_upload_mb: float = 256,
    max_megapixels: float = formats.MAX_MEGAPIXELS,
    keep_mb: float = 2000,
    queue: int = 16,
    restore_flags: str = "",
) -> FastAPI:
    """The page and its interface, for a server that listens on `host`.

    `restore_flags` make `varlide restore` load the same model. Call `app.state.shutdown` before stopping.
    """
    app = FastAPI(
        title="varlide",
        version=version("varlide"),
        docs_url=None,  # Both viewers load their scripts from the network.
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers={VarlideError: _refuse, RequestValidationError: _refuse, Exception: _fail},
    )
    jobs, archives, reader = Jobs(), Archives(), Reader(restorer, max_megapixels)
    app.state.shutdown = Shutdown(archives.close_all)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=round(max_upload_mb * 1e6))
    app.add_middleware(BoundedQueue, places=queue, paths=("/api/restore", "/api/photos"))
    app.add_middleware(UntilShutdown, shutdown=app.state.shutdown)
    app.add_middleware(SameSiteOnly, host=host)
    app.mount("/static", _PageFiles(directory=_STATIC))
    app.include_router(restore_routes(jobs, reader))
    app.include_router(photo_routes(jobs, reader))
    app.include_router(archive_routes(jobs, reader, archives))

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(_STATIC / "index.html", media_type="text/html")

    @app.get("/api/health")
    async def health() -> dict[str, str]:
        """Answers at once, however long the queue is."""
        return {"status": "ok", "version": app.version, "device": str(restorer.device)}

    @app.get("/api/setup")
    async def setup() -> Setup:
        """The controls, file types and limits of this server."""
        return Setup(
            defaults=asdict(Options()),
            ranges={name: allowed._asdict() for name, allowed in RANGES.items()},
            pictures=sorted(formats.PICTURES),
            raw=sorted(formats.RAW),
            videos=sorted(formats.VIDEOS),
            housekeeping=sorted(formats.HOUSEKEEPING),
            max_upload_mb=max_upload_mb,
            keep_mb=keep_mb,
            restore_flags=restore_flags,
        )

    @app.get("/api/progress/{job}")
    async def progress(job: str) -> float | None:
        """The finished share of the running request with this `job` name, or null."""
        return jobs.shares.get(job)

    return app


class _PageFiles(StaticFiles):
    def file_response(self, full_path: Any, *args: Any, **kwargs: Any) -> Response:
        response = super().file_response(full_path, *args, **kwargs)
        response.headers["Content-Type"] = media_type(Path(full_path))
        return response


async def _refuse(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        causes = (f"{'.'.join(map(str, fault['loc'][1:2]))}: {fault['msg']}" for fault in error.errors())
        return JSONResponse({"detail": "; ".join(causes)}, 422)
    return JSONResponse({"detail": str(error)}, 422)


async def _fail(_: Request, error: Exception) -> JSONResponse:
    """Such as running out of memory. The traceback still goes to the terminal."""
    return JSONResponse({"detail": f"{type(error).__name__}: {error}"}, 500)
