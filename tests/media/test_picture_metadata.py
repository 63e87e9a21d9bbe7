"""What is kept, what is stripped, and what would be stale."""

import io
import os
import struct
import zlib
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pillow_heif
import pytest
from files_kit import XMP, camera_exif, exiftool, save, scene, tags_of
from PIL import Image, IptcImagePlugin, PngImagePlugin
from PIL.ExifTags import GPS, IFD, Base
from PIL.TiffImagePlugin import IFDRational

from varlide.errors import VarlideError
from varlide.media.colour.icc import SRGB_CURVE, build_profile
from varlide.media.colour.primaries import PRIMARIES
from varlide.media.picture import Metadata
from varlide.media.pictures import (
    Picture,
    check_writable,
    read_pages,
    read_picture,
    write_pages,
    write_picture,
)

SUFFIXES = [".jpg", ".png", ".tif", ".webp", ".avif", ".heic"]
P3 = build_profile("P3", PRIMARIES[12], SRGB_CURVE)


@pytest.fixture
def photo(tmp_path):
    return read_picture(
        save(tmp_path / "photo.jpg", exif=camera_exif(), xmp=XMP, icc_profile=P3, dpi=(300, 300))
    )


def open_elsewhere(path):
    return (
        pillow_heif.open_heif(path).to_pillow()
        if path.suffix == ".heic"
        else Image.open(io.BytesIO(path.read_bytes()))
    )


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_exif_xmp_and_profile_survive_two_generations(tmp_path, photo, suffix):
    first, second = tmp_path / f"first{suffix}", tmp_path / f"second{suffix}"
    write_picture(photo, first)
    write_picture(read_picture(first), second)
    image = open_elsewhere(second)
    exif = image.getexif()
    assert exif[Base.Make] == "Lantern"
    assert exif[Base.Copyright].encode("latin-1").decode() == "© Zoë"
    assert exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] == "2024:11:05 23:41:07"
    assert exif.get_ifd(IFD.Exif).get(Base.ExifImageWidth) == (None if suffix == ".tif" else 64)
    assert exif.get_ifd(IFD.GPSInfo)[GPS.GPSLatitude] == (12, 34, 56)
    assert image.info["xmp"] == XMP
    assert image.info["icc_profile"] == P3
    if suffix in (".jpg", ".png", ".tif"):
        assert read_picture(second).dpi == pytest.approx((300, 300), abs=0.1)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_stripping_leaves_only_the_profile(tmp_path, photo, suffix):
    write_picture(photo, tmp_path / f"bare{suffix}", strip_metadata=True)
    image = open_elsewhere(tmp_path / f"bare{suffix}")
    assert not {Base.Make, IFD.Exif, IFD.GPSInfo} & set(image.getexif())
    assert not image.info.get("xmp")
    assert image.info["icc_profile"] == P3


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_exif_thumbnail_is_not_carried_over(tmp_path, suffix):
    thumbnail = b"\xff\xd8the dark original\xff\xd9"
    main = struct.pack("<HHHI4sI", 1, Base.Make, 2, 4, b"Lux", 26)
    second = struct.pack(
        "<HHHIIHHIII", 2, Base.JpegIFOffset, 4, 1, 56, Base.JpegIFByteCount, 4, 1, len(thumbnail), 0
    )
    source = save(tmp_path / "a.jpg", exif=b"Exif\0\0II*\0\x08\0\0\0" + main + second + thumbnail)
    write_picture(read_picture(source), tmp_path / f"b{suffix}")
    assert b"the dark original" not in (tmp_path / f"b{suffix}").read_bytes()
    exif = open_elsewhere(tmp_path / f"b{suffix}").getexif()
    assert exif[Base.Make] == "Lux"
    assert not exif.get_ifd(IFD.IFD1)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_damaged_exif_does_not_cost_the_picture(tmp_path, suffix):
    source = save(tmp_path / "a.jpg", exif=camera_exif()[:70])
    write_picture(read_picture(source), tmp_path / f"b{suffix}")
    assert read_picture(tmp_path / f"b{suffix}").pixels.shape == scene().shape


def test_stale_xmp_goes_and_the_rest_is_still_xml(tmp_path):
    stale = XMP.replace(
        b'night"/>',
        b'night" tiff:Orientation="6" hdrgm:Version="1.0" GCamera:MotionPhoto="1">'
        b"<Container:Directory><rdf:Seq><rdf:li/></rdf:Seq></Container:Directory>"
        b"<xmp:Thumbnails><rdf:Alt/></xmp:Thumbnails><dc:rights>mine</dc:rights></rdf:Description>",
    )
    picture = read_picture(save(tmp_path / "a.jpg", xmp=stale))
    assert len(picture.notes) == 2
    write_picture(picture, tmp_path / "b.jpg")
    description = ElementTree.fromstring(open_elsewhere(tmp_path / "b.jpg").info["xmp"])[0][0]
    assert list(description.attrib.values()) == ["harbour at night"]
    assert [child.text for child in description] == ["mine"]


def test_iptc_keywords_travel_between_jpeg_and_tiff(tmp_path):
    picture = Picture(scene(), metadata=Metadata(iptc=b"\x1c\x02\x19\x00\x06quayed"))
    for name in ("a.jpg", "b.tif", "c.jpg"):
        write_picture(picture, tmp_path / name)
        picture = read_picture(tmp_path / name)
    assert IptcImagePlugin.getiptcinfo(open_elsewhere(tmp_path / "c.jpg")) == {(2, 25): b"quayed"}


@pytest.mark.parametrize("more_frames", [0, 1])
def test_png_text_is_kept_or_stripped(tmp_path, more_frames):
    words = {"Creation Time": "2024-11-05", "Copyright": "© Zoë", "Title": "夜景"}
    words |= {f"exif:Tag{number}": "value" for number in range(70)}
    text = PngImagePlugin.PngInfo()
    for keyword, value in words.items():
        text.add_text(keyword, value, zip=keyword == "Title")
    frames = {"save_all": True, "append_images": [Image.fromarray(255 - scene())] * more_frames}
    pages = read_pages(save(tmp_path / "a.png", pnginfo=text, **frames))
    for strip, expected in ((False, words), (True, {})):
        write_pages(pages, tmp_path / "b.png", strip_metadata=strip)
        assert open_elsewhere(tmp_path / "b.png").text == expected


def test_png_metadata_may_follow_the_pixels(tmp_path):
    chunks = b"tEXtAuthor\0me", b"eXIf" + camera_exif(6)[6:], b"iTXtXML:com.adobe.xmp" + bytes(5) + XMP
    late = b"".join((len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) for chunk in chunks)
    plain = save(tmp_path / "a.png").read_bytes()
    (tmp_path / "a.png").write_bytes(plain[:-12] + late + plain[-12:])
    write_picture(read_picture(tmp_path / "a.png"), tmp_path / "b.png")
    image = open_elsewhere(tmp_path / "b.png")
    assert np.array_equal(image, np.rot90(scene(), -1))
    assert (image.text["Author"], image.info["xmp"]) == ("me", XMP)
    assert (image.getexif()[Base.Make], image.getexif()[Base.Orientation]) == ("Lantern", 1)


def test_a_jpegs_comment_is_kept_or_stripped(tmp_path):
    picture = read_picture(save(tmp_path / "a.jpg", comment="Zoë at the quay"))
    for strip, expected in ((False, "Zoë at the quay".encode()), (True, None)):
        write_picture(picture, tmp_path / "b.jpg", strip_metadata=strip)
        assert open_elsewhere(tmp_path / "b.jpg").info.get("comment") == expected


def test_malformed_xmp_too_long_for_jpeg_is_an_error_not_a_loss(tmp_path, photo):
    with pytest.raises(VarlideError, match="XMP is too long"):
        write_picture(replace(photo, metadata=Metadata(xmp=XMP * 400)), tmp_path / "long.jpg")


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_a_jpegs_extended_xmp_is_kept(tmp_path, suffix):
    source, story = save(tmp_path / "a.jpg", xmp=XMP), "Zoë & <the> night\n" * 8000 + "End"
    (tmp_path / "story").write_bytes(story.encode())
    exiftool(f"-XMP:Description<={tmp_path / 'story'}", "-XMP:Rating=4", source)
    assert b"/xmp/extension/" in source.read_bytes()
    assert not write_picture(read_picture(source), tmp_path / f"b{suffix}")
    tags = tags_of(tmp_path / f"b{suffix}")
    assert (tags["Description"], tags["Rating"], tags["Source"]) == (story, 4, "harbour at night")
    assert "Warning" not in tags


REGIONS = XMP.replace(
    b'night"/>',
    b"""night" xmlns:mwg-rs="http://www.metadataworkinggroup.com/schemas/regions/"
    xmlns:stArea="http://ns.adobe.com/xmp/sType/Area#" xmlns:stDim="http://ns.adobe.com/xap/1.0/sType/Dimensions#"
    xmlns:MPReg="http://ns.microsoft.com/photo/1.2/t/Region#" MPReg:Rectangle="0.125, 0.375, 0.25, 0.5">
    <mwg-rs:Regions rdf:parseType="Resource"><mwg-rs:AppliedToDimensions stDim:w="64" stDim:h="48"/>
    <mwg-rs:RegionList><rdf:Bag><rdf:li rdf:parseType="Resource"><mwg-rs:Area stArea:x="0.25" stArea:w="0.25">
    <stArea:y>0.625</stArea:y><stArea:h>0.5</stArea:h></mwg-rs:Area></rdf:li></rdf:Bag></mwg-rs:RegionList>
    </mwg-rs:Regions></rdf:Description>""",
)


def region_fields(picture):
    fields = {}
    for element in ElementTree.fromstring(picture.metadata.xmp).iter():
        fields |= {
            name.rpartition("/")[2]: value for name, value in [*element.items(), (element.tag, element.text)]
        }
    return fields


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".jpg", ".avif", ".heic"])
def test_regions_stay_on_the_face_when_the_pixels_turn(tmp_path, suffix, orientation):
    pixels, source, exif = np.zeros((48, 64, 3), np.uint8), tmp_path / f"a{suffix}", Image.Exif()
    pixels[18:42, 8:24] = 255
    exif.update({Base.Orientation: orientation, IFD.Exif: {0x9214: (16, 30, 16, 24)}})
    if suffix == ".heic":
        pillow_heif.from_bytes("RGB", (64, 48), pixels.tobytes()).save(
            source, exif=exif.tobytes(), xmp=REGIONS
        )
    else:
        save(source, pixels, exif=exif, xmp=REGIONS)
    write_picture(read_picture(source), tmp_path / "b.png")
    result = read_picture(tmp_path / "b.png")

    height, width = result.pixels.shape[:2]
    left, top, right, bottom = Image.fromarray(result.pixels[..., 0] > 128).getbbox()
    face = np.array([(left + right) / 2, (top + bottom) / 2, right - left, bottom - top])
    fields, sides = region_fields(result), (width, height) * 2
    assert [float(fields[f"Area#}}{name}"]) for name in "xywh"] == pytest.approx(face / sides)
    assert (fields["Dimensions#}w"], fields["Dimensions#}h"]) == (str(width), str(height))
    rectangle = [float(value) for value in fields["Region#}Rectangle"].split(",")]
    assert rectangle == pytest.approx(np.array([left, top, *face[2:]]) / sides)
    assert open_elsewhere(tmp_path / "b.png").getexif().get_ifd(IFD.Exif)[0x9214] == tuple(face)


def test_regions_that_were_measured_upright_are_left(tmp_path):
    upright = REGIONS.replace(b'w="64" stDim:h="48"', b'w="48" stDim:h="64"')
    write_picture(
        read_picture(save(tmp_path / "a.jpg", exif=camera_exif(6), xmp=upright)), tmp_path / "b.jpg"
    )
    assert region_fields(read_picture(tmp_path / "b.jpg"))["Area#}x"] == "0.25"


def test_a_tiffs_exif_is_valid_and_keeps_its_signs(tmp_path):
    source = save(tmp_path / "a.jpg")
    exiftool("-ExposureCompensation=0.7", "-BrightnessValue=-2.5", "-SceneType=Directly photographed", source)
    for name in ("b.tif", "c.tif"):
        write_picture(read_picture(source), source := tmp_path / name)
        tags = tags_of(source, "-validate", "-all")
        assert (tags["ExposureCompensation"], tags["BrightnessValue"]) == (0.7, -2.5)
        assert tags["Validate"] == "0 0 0", tags["Warning"]


MAKER_NOTES = Image.Exif()
MAKER_NOTES[IFD.Exif] = {Base.MakerNote: b"private", Base.ExposureTime: IFDRational(1, 4)}


@pytest.mark.parametrize(
    ("picture", "suffix", "note"),
    [
        (
            Picture(scene(), metadata=Metadata(iptc=b"\x1c\2\x19\0\1a", comments=(b"a",))),
            ".png",
            "IPTC, JPEG comments",
        ),
        (Picture(scene(), metadata=Metadata(text=((b"tEXt", b"a\0b"),))), ".jpg", "PNG text"),
        (Picture(scene(), metadata=Metadata(camera_exif(), XMP)), ".bmp", "EXIF, XMP"),
        (Picture(scene(), metadata=Metadata(MAKER_NOTES.tobytes())), ".tif", "maker's notes"),
        (Picture(scene(3, np.uint16)), ".webp", "8 bits"),
        (Picture(scene(4)), ".jpg", "transparency"),
        (Picture(scene(), duration=40), ".tif", "timing"),
    ],
)
def test_what_a_format_cannot_hold_is_named_before_and_after(tmp_path, picture, suffix, note):
    notes = check_writable([picture], tmp_path / f"a{suffix}")
    assert len(notes) == 1 and note in notes[0]
    assert write_picture(picture, tmp_path / f"a{suffix}") == notes


def test_what_reading_leaves_out_is_named(tmp_path):
    segments = {0xEB: b"JP\0\0jumdc2pa", 0xE5: b"maker", 0xED: b"Photoshop 3.0\08BIM\x07\xd0\0\0\0\0\0\2ab"}
    extra = b"".join(bytes([0xFF, marker, 0, len(data) + 2]) + data for marker, data in segments.items())
    path = save(tmp_path / "a.jpg", extra=extra)
    path.write_bytes(path.read_bytes() + b"a phone's trailer")
    assert set(read_picture(path).notes) == {
        "segments left out: Content Credentials, APP5",
        "Photoshop's paths left out",
        "data after the picture left out",
    }


def test_a_result_is_as_private_and_as_old_as_its_input_and_never_replaces_it(tmp_path):
    source = save(tmp_path / "a.jpg")
    source.chmod(0o600)
    os.utime(source, (0, 1_550_000_000))
    original, picture = source.read_bytes(), read_picture(source)
    for strip in (False, True):
        write_picture(picture, tmp_path / "b.jpg", strip_metadata=strip)
        status = (tmp_path / "b.jpg").stat()
        assert status.st_mode & 0o777 == 0o600 and (status.st_mtime == 1_550_000_000) != strip
    with pytest.raises(VarlideError, match="overwrite an input"):
        write_picture(picture, source)
    assert source.read_bytes() == original


@pytest.mark.parametrize("name", ["xmp_test.jpg", "london.jpg", "apple_gainmap_old.jpg", "flower.webp"])
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_real_cameras_keep_every_exif_tag(shared, tmp_path, name, suffix):
    source = shared / "data" / "formats" / name
    write_picture(
        replace(read_picture(source), pixels=np.zeros((8, 8, 3), np.uint8)), tmp_path / f"a{suffix}"
    )
    before, after = (
        open_elsewhere(path).getexif().get_ifd(IFD.Exif) for path in (source, tmp_path / f"a{suffix}")
    )
    moved = {IFD.Interop, Base.ExifImageWidth, Base.ExifImageHeight} | (
        {Base.MakerNote, Base.ComponentsConfiguration, Base.CompressedBitsPerPixel}
        if suffix == ".tif"
        else set()
    )
    assert {tag: repr(after.get(tag)) for tag in before.keys() - moved} == {
        tag: repr(before[tag]) for tag in before.keys() - moved
    }
