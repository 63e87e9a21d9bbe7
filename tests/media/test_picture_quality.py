"""The quality and the size of lossy results."""

from dataclasses import replace

import numpy as np
import pillow_heif
import pytest
from files_kit import distance, save, scene
from PIL import Image, JpegImagePlugin

from varlide.media.pictures import Picture, read_picture, write_picture

LOSSY = [".jpg", ".webp", ".avif", ".heic"]


def textured(height=100, width=124):
    """A dim scene with detail at every scale."""
    rng, size = np.random.default_rng(0), (width, height)
    layers = (
        Image.fromarray(rng.normal(0, 5, (height // n, width // n)).astype("f")).resize(size)
        for n in (1, 2, 4, 8)
    )
    return (
        (scene(3, np.uint8, height, width) // 2 + sum(map(np.array, layers))[..., None])
        .clip(0, 255)
        .astype(np.uint8)
    )


def lossy(path, quality):
    if path.suffix != ".heic":
        return save(path, textured(), quality=quality)
    pillow_heif.from_pillow(Image.fromarray(textured())).save(
        path, quality=quality, enc_params={"preset": "fast"}
    )
    return path


def rewritten(source, change=lambda pixels: pixels, **options):
    """The result's path, and its error against the pixels that were written."""
    picture, target = read_picture(source), source.with_stem("result")
    write_picture(replace(picture, pixels=change(picture.pixels)), target, **options)
    return target, distance(read_picture(target).pixels, change(picture.pixels))


def sharpened(_):
    """All the detail that the input lost, and off its grid of blocks, which would flatter the encoder."""
    return np.ascontiguousarray(textured()[::-1, ::-1])


@pytest.mark.parametrize("quality", [45, 90])
@pytest.mark.parametrize("suffix", LOSSY)
def test_a_result_loses_no_more_than_its_input_did_and_grows_by_half_at_most(tmp_path, suffix, quality):
    source = lossy(tmp_path / f"a{suffix}", quality)
    target, error = rewritten(source, sharpened)
    assert target.stat().st_size <= 1.5 * source.stat().st_size
    assert error <= distance(read_picture(source).pixels, textured())


@pytest.mark.parametrize("suffix", LOSSY)
def test_a_brightened_result_takes_the_bytes_that_it_needs(tmp_path, suffix):
    source = lossy(tmp_path / f"a{suffix}", 45)
    target, error = rewritten(source, lambda _: textured() + 60)
    assert target.stat().st_size > 1.5 * source.stat().st_size and error < 2


@pytest.mark.parametrize("subsampling", [0, 1, 2])
def test_a_jpeg_is_nowhere_coarser_than_its_input(tmp_path, subsampling):
    tables = np.random.default_rng(0).integers(1, 30, (2, 64))
    source = save(tmp_path / "a.jpg", textured(), qtables=tables.tolist(), subsampling=subsampling)
    result = Image.open(rewritten(source, lambda _: textured()[::-1])[0])
    assert (np.array(list(result.quantization.values())) <= tables).all()
    assert JpegImagePlugin.get_sampling(result) <= subsampling


def test_a_heic_keeps_its_full_chroma(tmp_path):
    pillow_heif.from_pillow(Image.fromarray(scene())).save(tmp_path / "a.heic", chroma=444)
    assert pillow_heif.open_heif(rewritten(tmp_path / "a.heic")[0]).info["chroma"] == 444


def test_the_limit_holds_where_the_sampled_blocks_mislead(tmp_path):
    pixels = textured(1024, 1024)
    pixels[np.arange(1024) // 64 % 2 == 1] = 64
    source = save(tmp_path / "a.jpg", pixels, quality=70)
    forced, chosen = (rewritten(source, lambda _: pixels, quality=q)[0].stat().st_size for q in (95, None))
    assert chosen <= 1.5 * source.stat().st_size < forced


@pytest.mark.parametrize("suffix", LOSSY)
def test_a_given_quality_overrules_the_input(tmp_path, suffix):
    source = lossy(tmp_path / f"a{suffix}", 60)
    low, usual, high = (
        rewritten(source, sharpened, quality=quality)[0].stat().st_size for quality in (20, None, 100)
    )
    assert low < source.stat().st_size < usual < high


@pytest.mark.parametrize("quality", [0, 101, 0.5])
def test_a_quality_out_of_range_is_refused(tmp_path, quality):
    with pytest.raises(ValueError, match="from 1 to 100"):
        write_picture(Picture(scene()), tmp_path / "a.jpg", quality=quality)
