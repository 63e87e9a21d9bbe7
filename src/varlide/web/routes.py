"""The routes that take photos: once, held for many views, or into a ZIP."""

from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Query, Request, Response, UploadFile

from varlide.options import Options
from varlide.web.archives import Archives, ZipDownload
from varlide.web.fields import Controls, Export, PhotoFacts, Restore, Tone, View
from varlide.web.jobs import Jobs, Progress
from varlide.web.photos import Exported
from varlide.web.recent import RecentPhotos
from varlide.web.responses import PICTURE_ROUTE, attachment, notes_header
from varlide.web.tiles import KeptTiles
from varlide.web.uploads import Reader

RestoreForm = Annotated[Restore, Form(media_type="multipart/form-data")]


async def _restore(jobs: Jobs, reader: Reader, request: Request, fields: Restore) -> Exported:
    choices = fields.choices()
    return await jobs.run(request, lambda tell: reader.restore(fields.file, choices, tell), fields.job)


def _download(exported: Exported) -> Response:
    return Response(exported.data, headers=attachment(exported.path.name) | notes_header(exported.notes))


def restore_routes(jobs: Jobs, reader: Reader) -> APIRouter:
    router = APIRouter(prefix="/api")

    @router.post("/restore", **PICTURE_ROUTE)
    async def restore(request: Request, fields: RestoreForm) -> Response:
        """Restore one picture and keep nothing of it."""
        return _download(await _restore(jobs, reader, request, fields))

    @router.post("/photos/miniature", **PICTURE_ROUTE)
    async def miniature(request: Request, file: UploadFile) -> Response:
        """A small PNG of the photo as it is, to restore as a thumbnail. Nothing is held."""
        data = await jobs.run(request, lambda _: reader.read(file).miniature())
        return Response(data, media_type="image/png")

    return router


def photo_routes(jobs: Jobs, reader: Reader) -> APIRouter:
    router, tiles = APIRouter(prefix="/api/photos"), KeptTiles()
    photos = RecentPhotos(on_drop=lambda photo: jobs.later(lambda: photo.release(tiles)))

    @router.post("")
    async def add_photo(request: Request, file: UploadFile, owner: str = "") -> PhotoFacts:
        """Decode and score a photo, and hold it for views and exports. Only the last few are held."""
        photo = await jobs.run(request, lambda _: reader.read(file))
        analysis = await jobs.run(request, lambda _: photo.analysis(Options()))
        return PhotoFacts.of(photos.add(photo, owner), photo, analysis)

    @router.get("/{key}/tone")
    async def tone(request: Request, key: str, fields: Annotated[Controls, Query()]) -> Tone:
        """The numbers that `auto` and `off` stand for in these controls."""
        photo, options = photos.get(key), fields.options()
        return await jobs.run(request, lambda _: Tone.of(photo.analysis(options)))

    @router.get("/{key}/view", **PICTURE_ROUTE)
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

    @router.get("/{key}/export", **PICTURE_ROUTE)
    async def export(request: Request, key: str, fields: Annotated[Export, Query()]) -> Response:
        """The restored photo at full size."""
        photo, choices = photos.get(key), fields.choices()
        if choices.suffix == ".dng":
            raise HTTPException(422, "a DNG is made from the file itself: send that to /api/restore")
        return _download(await jobs.run(request, lambda tell: photo.export(choices, tell, tiles), fields.job))

    @router.delete("/{key}", status_code=204)
    async def remove_photo(key: str) -> None:
        photos.remove(key)

    @router.delete("", status_code=204)
    async def remove_photos(owner: Annotated[str, Query(min_length=1)]) -> None:
        """Drop every photo that was sent with this `owner`."""
        photos.remove_all_of(owner)

    return router


def archive_routes(jobs: Jobs, reader: Reader, archives: Archives) -> APIRouter:
    router = APIRouter(prefix="/api")

    @router.post("/archives")
    async def open_archive() -> str:
        """Begin a ZIP, and return its key."""
        return archives.open()

    @router.post("/restore/into/{key}", status_code=204)
    async def restore_into(request: Request, key: str, fields: RestoreForm) -> Response:
        """Restore a picture into the ZIP, once its download has taken the one before."""
        archive = archives.get(key)
        with archive.in_use():
            exported = await _restore(jobs, reader, request, fields)
            await archive.add(request, exported)
        return Response(status_code=204, headers=notes_header(exported.notes))

    @router.get("/archives/{key}", response_class=Response)
    async def download_archive(key: str) -> Response:
        """The ZIP, streamed to one client as it grows."""
        return ZipDownload(archives.get(key))

    @router.post("/archives/{key}/close")
    async def close_archive(request: Request, key: str) -> int:
        """End the ZIP. Once all of it has been sent, returns how many pictures it holds."""
        return await archives.get(key).finish(request)

    @router.delete("/archives/{key}", status_code=204)
    async def remove_archive(key: str) -> None:
        """End the ZIP and forget it. A download that has begun still ends well."""
        archives.remove(key)

    return router
