"""A floor on real photos for each promise about sharpness and noise. They need ../shared."""

import pytest
from PIL import Image

from varlide import Restorer
from varlide.evaluation.datasets import find_dataset
from varlide.evaluation.scoring import evaluate_dataset


@pytest.fixture
def scores(shared, tmp_path):
    def of(kind, name):
        """The figures of one pair, as it is and restored."""
        for role in ("low", "ref"):
            (path,) = (shared / "data/check" / kind / role).glob(f"{name}*")
            (tmp_path / role).mkdir()
            Image.open(path).save(tmp_path / role / "photo.bmp")
        restorer, dataset = Restorer.load(device="cpu"), find_dataset(tmp_path)
        return [
            evaluate_dataset(dataset, restore).summary
            for restore in (lambda pixels: pixels, lambda pixels: restorer(pixels, exposure="off"))
        ]

    return of


def test_a_tripod_photo_of_tiles_is_not_damaged(scores):
    before, after = scores("still", "Nikon800_stair")
    assert after["damaged"] <= 0.3 and after["detail"] >= 0.95
    assert after["psnr"] > before["psnr"] + 1.5


@pytest.mark.parametrize(("kind", "name"), [("levin", "im1_k7"), ("levin", "im2_k4"), ("kohler", "im2_k06")])
def test_real_hand_shake_is_undone(scores, kind, name):
    before, after = scores(kind, name)
    assert after["psnr_a"] > before["psnr_a"] + 4


def test_a_shake_of_100_pixels_is_not_made_worse(scores):
    before, after = scores("kohler", "im2_k08")
    assert after["psnr_a"] > before["psnr_a"] - 0.3


@pytest.mark.parametrize("name", ["d800_iso3200", "d800_iso6400"])
def test_real_noise_is_removed(scores, name):
    before, after = scores("cc", name)
    assert after["psnr"] > before["psnr"] + 3 and after["detail"] >= 0.95
