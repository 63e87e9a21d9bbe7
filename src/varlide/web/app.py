"""The routes of `varlide serve`."""

import mimetypes
import re
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote

from fastapi import FastAPI, Form, Query, Request, Response, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from varlide.errors import VarlideError
from varlide.media.formats import MAX_MEGAPIXELS
from varlide.options import Options
from varlide.web.fields import Export, PhotoFacts, Restore, View
from varlide.web.guards import BoundedQueue, SameSiteOnly
from varlide.web.jobs import Jobs, Progress
from varlide.web.photos import Photo
from varlide.web.recent import RecentPhotos
from varlide.web.tiles import KeptTiles

if TYPE_CHECKING:
    from varlide.restorer import Restorer

_STATIC = Path(__file__).with_name("static")
_PICTURE: dict[str, Any] = {
    "response_class": Response,
    "responses": {
        200: {"description": "The picture.", "content": {"image/*": {}}},
        413: {"description": "The upload is over the limit."},
        422: {"description": "A bad file or field. `detail` gives the cause."},
        503: {"description": "The queue is full."},
    },
}


def create_app(
    restorer: "Restorer",
    *,
    host: str = "127.0.0.1",
    max_upload_mb: float = 256,
    max_megapixels: float = MAX_MEGAPIXELS,
    queue: int = 16,
) -> FastAPI:
    """The page and its interface, for a server that listens on `host`."""
    app = FastAPI(
        title="varlide",
        version=version("varlide"),
        docs_url=None,  # Both viewers load their scripts from the network.
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers={VarlideError: _refuse, RequestValidationError: _refuse},
    )
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=round(max_upload_mb * 1e6))
    app.add_middleware(BoundedQueue, places=queue, paths=("/api/restore", "/api/photos"))
    app.add_middleware(SameSiteOnly, host=host)
    app.mount("/static", StaticFiles(directory=_STATIC))
    jobs, photos, tiles = Jobs(), RecentPhotos(), KeptTiles()

    def read(file: UploadFile) -> Photo:
        return Photo.read(restorer, file.file, file.filename or "", max_megapixels)

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(_STATIC / "index.html")

    @app.get("/api/health")
    async def health() -> dict[str, str]:
        """Answers at once, however long the queue is."""
        return {"status": "ok", "version": app.version, "device": str(restorer.device)}

    @app.post("/api/restore", **_PICTURE)
    async def restore(
        request: Request, fields: Annotated[Restore, Form(media_type="multipart/form-data")]
    ) -> Response:
        """Restore one picture and keep nothing of it."""
        how = fields.options(), fields.suffix(), fields.strip_metadata
        name, data = await jobs.run(request, lambda tell: read(fields.file).export(*how, tell), fields.job)
        return _download(name, data)

    @app.post("/api/photos")
    async def add_photo(request: Request, file: UploadFile) -> PhotoFacts:
        """Decode and score a photo, and hold it for views and exports. Only the last few are held."""

        def work(_: Progress) -> tuple[Photo, dict[str, float]]:
            photo = read(file)
            return photo, photo.analysis(Options()).scores._asdict()

        photo, scores = await jobs.run(request, work)
        first = photo.pages[0]
        pages = [f"first of {len(photo.pages)} pages or frames"] if len(photo.pages) > 1 else []
        return PhotoFacts(
            id=photos.add(photo),
            width=photo.whole[2],
            height=photo.whole[3],
            bits=first.bits or 8 * first.pixels.itemsize,
            notes=[*pages, *first.notes],
            **scores,
        )

    @app.get("/api/photos/{key}/view", **_PICTURE)
    async def view(request: Request, key: str, fields: Annotated[View, Query()]) -> Response:
        """A region of the photo, by default all of it, as a PNG with its colour profile."""
        photo, options = photos.get(key), fields.options()
        region = fields.region(*photo.whole[2:])

        def work(progress: Progress) -> Response:
            if fields.unless_ready and photo.is_ready(region, options, tiles):
                return Response(status_code=204)
            if fields.show == "draft":
                pixels = photo.draft(region, fields.size, options)
            elif fields.show == "restored":
                pixels = photo.restored(region, options, progress, tiles)
            else:
                pixels = photo.original(region)
            return Response(photo.as_png(pixels, fields.size), media_type="image/png")

        return await jobs.run(request, work, fields.job)

    @app.get("/api/photos/{key}/export", **_PICTURE)
    async def export(request: Request, key: str, fields: Annotated[Export, Query()]) -> Response:
        """The restored photo at full size."""
        photo, how = photos.get(key), (fields.options(), fields.suffix(), fields.strip_metadata)
        return _download(*await jobs.run(request, lambda tell: photo.export(*how, tell, tiles), fields.job))

    @app.delete("/api/photos/{key}", status_code=204)
    async def remove_photo(request: Request, key: str) -> None:
        if photo := photos.remove(key):
            await jobs.run(request, lambda _: photo.release(tiles))

    @app.get("/api/progress/{job}")
    async def progress(job: str) -> float | None:
        """The finished share of the running request with this `job` name, or null."""
        return jobs.shares.get(job)

    return app


def _download(name: str, data: bytes) -> Response:
    # The plain name is for clients such as curl, which do not read the encoded one.
    plain, exact = re.sub(r"[^A-Za-z0-9.-]", "_", name), quote(name, safe="")
    return Response(
        data,
        media_type=mimetypes.guess_type(plain)[0] or f"image/{Path(name).suffix[1:].lower()}",
        headers={"Content-Disposition": f"attachment; filename=\"{plain}\"; filename*=UTF-8''{exact}"},
    )


async def _refuse(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        causes = (f"{'.'.join(map(str, fault['loc'][1:2]))}: {fault['msg']}" for fault in error.errors())
        return JSONResponse({"detail": "; ".join(causes)}, 422)
    return JSONResponse({"detail": str(error)}, 422)
