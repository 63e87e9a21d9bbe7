"""The fields of requests and answers, which are also their OpenAPI description."""

import dataclasses
from typing import TYPE_CHECKING, Any, Literal, Self

from fastapi import HTTPException, UploadFile
from pydantic import BaseModel, ConfigDict, Field, create_model

from varlide.media.formats import QUALITIES, WRITABLE_PICTURES
from varlide.options import RANGES, Options
from varlide.pages import Findings
from varlide.web.photos import Choices, Photo

if TYPE_CHECKING:
    from varlide.restorer import Analysis

_FORMATS = sorted(suffix[1:] for suffix in WRITABLE_PICTURES | {".dng"})
_OPTIONS: dict[str, Any] = {
    field.name: (field.type, Field(field.default, description=f"{str(RANGES[field.name]).capitalize()}."))
    for field in dataclasses.fields(Options)
}
_OptionFields: Any = create_model("OptionFields", **_OPTIONS)


class Controls(_OptionFields):
    job: str = Field("", description="A name of your choice, for /api/progress.")

    def options(self) -> Options:
        try:
            return Options(**{name: getattr(self, name) for name in _OPTIONS})
        except ValueError as error:
            raise HTTPException(422, str(error)) from error


class Export(Controls):
    format: str | None = Field(None, description=f"One of {', '.join(_FORMATS)}. By default the upload's.")
    quality: int | None = Field(
        None,
        ge=QUALITIES[0],
        le=QUALITIES[-1],
        description="For lossy formats.",
    )
    strip_metadata: bool = Field(False, description="Leave out all that tells where, when or who.")

    def choices(self) -> Choices:
        name = self.format and self.format.lower().removeprefix(".")
        if self.format and name not in _FORMATS:
            raise HTTPException(422, f"format must be one of {', '.join(_FORMATS)}")
        return Choices(self.options(), f".{name}" if name else None, self.quality, self.strip_metadata)


class Restore(Export):
    model_config = ConfigDict(extra="forbid")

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
    shake: str = Field(description="What shake was found, in words.")
    notes: list[str] = Field(description="What was converted or left out in reading.")

    @classmethod
    def of(cls, key: str, photo: Photo, analysis: Analysis) -> Self:
        first, count = photo.pages[0], len(photo.pages)
        shown = [f"first of {count} pages or frames"] if count > 1 else []
        return cls(
            id=key,
            width=photo.whole[2],
            height=photo.whole[3],
            bits=first.bits or 8 * first.pixels.itemsize,
            notes=[*shown, *first.notes],
            **Findings.of(analysis)._asdict(),
        )


class Tone(BaseModel):
    exposure: float = Field(description="The result's mean brightness, before `ev`.")
    shadows: float

    @classmethod
    def of(cls, analysis: Analysis) -> Self:
        return cls(exposure=analysis.tone.mean.item(), shadows=analysis.tone.shadows.item())


class Setup(BaseModel):
    defaults: dict[str, str | float]
    ranges: dict[str, dict[str, Any]]
    pictures: list[str] = Field(description="Suffixes, as are `raw` and `videos`.")
    raw: list[str]
    videos: list[str]
    housekeeping: list[str] = Field(description="Names to pass over in a folder, in lower case.")
    max_upload_mb: float
    keep_mb: float = Field(description="How much of the photos the page keeps in the browser.")
    restore_flags: str = Field(description="What `varlide restore` needs to work as this server does.")
