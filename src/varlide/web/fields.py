"""The fields of requests and answers, which are also their OpenAPI description."""

from typing import Literal

from fastapi import HTTPException, UploadFile
from pydantic import BaseModel, Field

from varlide.media.formats import WRITABLE_PICTURES
from varlide.options import Exposure, Options

_FORMATS = sorted(suffix[1:] for suffix in WRITABLE_PICTURES)


class Controls(BaseModel):
    exposure: Exposure = Field(Options.exposure, description="auto, off, or a mean between 0 and 1.")
    denoise: float = Field(Options.denoise, description="From 0 to 1.")
    deblur: float = Field(Options.deblur, description="From 0 to 1.")
    job: str = Field("", description="A name of your choice, for /api/progress.")

    def options(self) -> Options:
        try:
            return Options(self.exposure, self.denoise, self.deblur)
        except ValueError as error:
            raise HTTPException(422, str(error)) from error


class Export(Controls):
    format: str | None = Field(None, description=f"One of {', '.join(_FORMATS)}. By default the upload's.")
    strip_metadata: bool = Field(False, description="Leave out EXIF, XMP, IPTC and comments.")

    def suffix(self) -> str | None:
        if not self.format:
            return None
        name = self.format.lower().removeprefix(".")
        if name not in _FORMATS:
            raise HTTPException(422, f"format must be one of {', '.join(_FORMATS)}")
        return f".{name}"


class Restore(Export, extra="forbid"):
    file: UploadFile


class View(Controls):
    show: Literal["original", "restored", "draft"] = Field(
        description="restored: the export's pixels. draft: a quicker, shrunken approximation."
    )
    unless_ready: bool = Field(False, description="Answer 204 if the export's own pixels are at hand.")
    size: int = Field(ge=1, le=8192, description="The answer is shrunk if its long side is longer.")
    left: int = Field(0, ge=0)
    top: int = Field(0, ge=0)
    width: int | None = Field(None, ge=1)
    height: int | None = Field(None, ge=1)

    def region(self, photo_width: int, photo_height: int) -> tuple[int, int, int, int]:
        across, down = photo_width - self.left, photo_height - self.top
        width, height = self.width or across, self.height or down
        if not (0 < width <= across and 0 < height <= down):
            raise HTTPException(422, f"the region is not inside the photo's {photo_width}×{photo_height}")
        return self.left, self.top, width, height


class PhotoFacts(BaseModel):
    id: str
    width: int
    height: int
    bits: int
    visibility: float
    blur: float
    notes: list[str] = Field(description="What was converted or left out in reading.")
