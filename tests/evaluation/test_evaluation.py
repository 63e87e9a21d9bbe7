import csv
import importlib
import json
import sys
from html.parser import HTMLParser
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from skimage import data, filters
from skimage.color import rgb2ycbcr
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from varlide import Restorer
from varlide.cli.main import run
from varlide.evaluation import metrics, scoring
from varlide.evaluation.datasets import find_dataset

PHOTO = data.astronaut()[40:168:2, 160:320:2]


def save(path, pixels=PHOTO):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.asarray(pixels).round().clip(0, 255).astype(np.uint8)).save(path)


def noisy(spread):
    return PHOTO + np.random.default_rng(0).normal(0, spread, PHOTO.shape)


def planes(pixels):
    return torch.tensor(pixels / 255).permute(2, 0, 1)


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def pairs():
    for name, spread in (("a", 2), ("b", 30), ("c", 10)):
        save(Path(f"set/low/{name}.png"), PHOTO / 5)
        save(Path(f"set/ref/{name}.png"))
        save(Path(f"out/{name}.png"), noisy(spread))


@pytest.fixture
def evaluate(capsys):
    def call(*arguments):
        assert run(["eval", *map(str, arguments), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return call


@pytest.fixture
def refusal(capsys):
    def call(*arguments, status=1):
        assert run(["eval", *arguments]) == status
        assert not Path("evaluation/scores.json").exists()
        return capsys.readouterr().err.splitlines()[-1]

    return call


def test_psnr_and_ssim_agree_with_scikit_image():
    spoiled = noisy(12).clip(0, 255)
    lumas = [rgb2ycbcr(pixels / 255)[..., 0] for pixels in (spoiled, PHOTO)]
    ssim = structural_similarity(*lumas, data_range=255, gaussian_weights=True, use_sample_covariance=False)
    batch, truth = torch.stack([planes(spoiled), planes(PHOTO)]), planes(PHOTO).expand(2, -1, -1, -1)
    assert metrics.ssim(batch, truth).tolist() == pytest.approx([ssim, 1])
    assert metrics.psnr(batch, truth).tolist() == pytest.approx(
        [peak_signal_noise_ratio(PHOTO / 255, spoiled / 255), 100]
    )


def test_blur_effect_rises_with_blur():
    versions = [filters.gaussian(PHOTO, sigma, channel_axis=2) * 255 for sigma in (0, 1, 3)] + [0 * PHOTO]
    effects = [metrics.blur_effect(planes(version)).item() for version in versions]
    assert 0 < effects[0] < effects[1] < effects[2] < effects[3] == 1


@pytest.fixture
def judge(shared, monkeypatch):
    monkeypatch.syspath_prepend(shared / "tools")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return importlib.import_module("judge")


def test_agrees_with_the_yardstick(shared, judge, evaluate):
    score = judge.score
    score.niqe = lambda _picture: 0
    for kind in ("low", "ref"):
        for path in sorted((shared / "data/check/lol" / kind).iterdir())[:2]:
            save(Path(kind, path.name), Image.open(path))
    expected = score.score_folder(Path("low"), Path("ref"))
    for row in evaluate("--outputs", "low", "--references", "ref")["pictures"]:
        for name in ("psnr", "psnr_m", "ssim_m", "mean"):
            assert row[name] == pytest.approx(expected[Path(row["name"]).stem][name], abs=1e-9)


@pytest.mark.parametrize("name", ["levin", "kohler", "cc"])
def test_aligned_scores_and_damage_agree_with_the_yardstick(shared, judge, evaluate, name):
    low, reference = (
        np.asarray(Image.open(min((shared / "data/check" / name / kind).iterdir())).convert("RGB"))[
            :520, :400
        ]
        for kind in ("low", "ref")
    )
    output = low.copy()
    output[:140] = np.roll(low[:140], 4, axis=1)
    for folder, pixels in (("set/low", low), ("set/ref", reference), ("out", output)):
        save(Path(folder, "a.png"), pixels)
    pictures = [judge.read(Path(folder, "a.png")) for folder in ("out", "set/low", "set/ref")]
    expected = judge.shake(*pictures) | judge.still(*pictures)
    summary = evaluate("set", "--outputs", "out")["summary"]
    assert {column: summary[column] for column in expected} == pytest.approx(expected, abs=0.005)


def test_a_folder_is_scored_against_itself(evaluate):
    photo = data.astronaut()[:256, :256]
    save(Path("photos/a.png"), photo)
    untouched = ("--exposure", "off", "--denoise", 0, "--deblur", 0)
    summary = evaluate("photos", "--references", "photos", *untouched)["summary"]
    assert (summary["psnr"], summary["damaged"], summary["detail"]) == (100, 0, 1)
    assert summary["psnr_a"] > 80
    save(Path("out/a.png"), np.roll(photo, 5, axis=0))
    summary = evaluate("photos", "--references", "photos", "--outputs", "out")["summary"]
    assert summary["damaged"] == 100 and summary["psnr_a"] > summary["psnr_m"] + 15
    assert "damaged" not in evaluate("--references", "photos", "--outputs", "out")["summary"]


@pytest.mark.parametrize("size", [(11, 11), (13, 300), (130, 140)])
@pytest.mark.parametrize("level", [0, 90])
def test_flat_and_narrow_pictures_get_every_figure(evaluate, size, level):
    save(Path("flat/a.png"), np.full(size, level))
    summary = evaluate("flat", "--references", "flat", "--outputs", "flat")["summary"]
    assert [summary[name] for name in ("psnr_a", "ssim_a", "damaged", "detail")] == pytest.approx(
        [100, 1, 0, 1]
    )


def test_exposure_matching_has_columns_of_its_own(evaluate):
    save(Path("ref/a.png"))
    save(Path("out/a.png"), 0.8 * PHOTO)
    summary = evaluate("--outputs", "out", "--references", "ref")["summary"]
    assert summary["psnr"] < 20 and summary["ssim"] < 0.97
    assert summary["psnr_m"] > 50 and summary["ssim_m"] > 0.999


@pytest.mark.parametrize(
    ("inputs", "references", "given", "layout"),
    [
        ("test/low_blur_noise", "test/high_sharp_scaled", ".", "LOL-Blur"),
        ("test/low_blur_noise", "test/high_sharp_scaled", "test", "LOL-Blur"),
        ("eval15/low", "eval15/high", ".", "LOL"),
        ("eval15/low", "eval15/high", "eval15", "low and high folders"),
        ("low", "ref", ".", "low and ref folders"),
        ("low", "gt", ".", "low and gt folders"),
    ],
)
def test_published_layouts(inputs, references, given, layout):
    names = ["0012/0001.png", "0017/0001.png"]
    for folder in (inputs, references, "train/low_blur_noise", "test/low_blur", "our485/low"):
        for name in names:
            save(Path(folder, name))
    dataset = find_dataset(Path(given))
    assert dataset.layout == layout
    assert [(case.input, case.reference) for case in dataset.cases] == [
        (Path(inputs, name), Path(references, name)) for name in names
    ]


@pytest.mark.parametrize("references", ["Normal", "test/high_sharp_scaled/0012"])
def test_references_of_an_unknown_layout_are_not_taken_for_inputs(references, refusal):
    save(Path("set/dark/a.png"))
    save(Path("set", references, "a.png"))
    assert "--references" in refusal("set")


def test_a_comparison_is_not_taken_for_an_output():
    save(Path("out/a.png"))
    save(Path("out/a.png.compare.jpg"))
    assert [case.name for case in find_dataset(None, outputs=Path("out")).cases] == ["a.png"]


def test_the_model_is_scored_as_it_would_be_saved(pairs, evaluate):
    save(Path("saved/a.png"), Restorer.load()(np.asarray(Image.open("set/low/a.png")), exposure=0.3))
    result = evaluate("set", "--exposure", 0.3)
    assert "exposure 0.3" in result["protocol"]["controls"]
    for name in "bc":
        save(Path(f"saved/{name}.png"), Image.open("saved/a.png"))
    assert result["summary"] == pytest.approx(evaluate("set", "--outputs", "saved")["summary"])


def test_without_references_the_blurriest_comes_first(evaluate):
    save(Path("real/scene1/blur_1.png"))
    save(Path("real/scene1/blur_1.jpg"), PHOTO[..., 0])
    save(Path("real/scene2/blur_1.png"), filters.gaussian(PHOTO, 3, channel_axis=2) * 255)
    result = evaluate("real", "--exposure", "off", "--denoise", 0, "--deblur", 0)
    assert len(result["pictures"]) == 3 and result["pictures"][0]["name"] == "scene2/blur_1.png"
    assert result["protocol"]["references"] == "none" and "psnr" not in result["summary"]


def test_outputs_pair_across_formats_depths_and_channels(evaluate):
    grey = PHOTO[..., 1]
    save(Path("ref/a.png"), np.dstack([grey] * 3 + [255 - grey]))
    Path("out").mkdir()
    Image.fromarray(grey.astype(np.uint16) * 257).save("out/a.tif")
    assert evaluate("--outputs", "out", "--references", "ref")["summary"]["psnr"] == 100


@pytest.mark.parametrize("missing", ["set/low/b.png", "set/ref/b.png", "out/b.png"])
def test_a_missing_partner_is_named(pairs, refusal, missing):
    Path(missing).unlink()
    line = refusal("set", "--outputs", "out")
    assert "b.png: has no" in line and line.endswith(str(Path(missing).parent))


def test_mismatched_unclear_broken_and_tiny_pictures_are_named(pairs, refusal):
    save(Path("out/b.png"), PHOTO[:-1])
    assert "out/b.png is 80×63" in refusal("set", "--outputs", "out")
    Path("out/b.png").write_text("no picture")
    assert "out/b.png" in refusal("set", "--outputs", "out")
    Path("out/b.png").rename("out/b.jpg")
    save(Path("out/b.tif"))
    assert "b.png: its output in out is unclear" in refusal("set", "--outputs", "out")
    save(Path("tiny/a.png"), PHOTO[:10])
    assert "tiny/a.png: under 11 pixels" in refusal("--outputs", "tiny")


def test_calls_that_cannot_work(pairs, refusal, monkeypatch):
    assert "give a data set" in refusal(status=2)
    assert "cannot be chosen" in refusal("set", "--outputs", "out", "--deblur", "0", status=2)
    assert "nowhere: no such folder" in refusal("nowhere")
    assert "which lpips needs" in refusal("--outputs", "out", "--metrics", "lpips")
    save(Path("half/test/low_blur_noise/0012/0001.png"))
    assert "high_sharp_scaled: no such folder" in refusal("half")
    monkeypatch.setitem(sys.modules, "pyiqa", None)
    assert "[metrics]" in refusal("set", "--metrics", "niqe")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.titles = [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, _attributes):
        self.tags.append(tag)

    def handle_data(self, text):
        if self.tags[-1:] == ["h3"]:
            self.titles.append(text)


def test_reports_run_worst_first_with_views_of_the_worst(pairs, capsys, monkeypatch):
    monkeypatch.setattr(scoring, "PREVIEWED", 2)
    assert run(["eval", "set", "--outputs", "out", "-o", "report"]) == 0
    scores = json.loads(Path("report/scores.json").read_text())
    rows = list(csv.DictReader(Path("report/scores.csv").read_text().splitlines()))
    assert [row["name"] for row in rows] == ["b.png", "c.png", "a.png"]
    assert [float(row["psnr"]) for row in rows] == [row["psnr"] for row in scores["pictures"]]
    mean = np.mean([row["psnr"] for row in scores["pictures"]])
    printed = capsys.readouterr().out
    assert f"{mean:.4f}" in printed and all(text in printed for text in scores["protocol"].values())
    page = Page(Path("report/report.html"))
    assert page.titles == ["b.png", "c.png"] and page.tags.count("img") == 6


def test_file_names_stay_text(evaluate):
    names = {"=1+1.png", "<b>bold & so.png", '夜景, "é".png', "-2.png"}
    for name in names:
        save(Path("out", name))
    assert {row["name"] for row in evaluate("--outputs", "out")["pictures"]} == names
    lines = Path("evaluation/scores.csv").read_text(encoding="utf-8").splitlines()
    cells = [row["name"] for row in csv.DictReader(lines)]
    assert {Path(cell).name for cell in cells} == names and not any(cell[0] in "=+-@" for cell in cells)
    page = Page(Path("evaluation/report.html"))
    assert set(page.titles) == names and "b" not in page.tags


def test_pyiqa_gets_pictures_pairs_or_folders_as_each_metric_needs(pairs, evaluate, monkeypatch):
    def create_metric(name, device):
        print("Loading pretrained model")

        def fid(outputs, references, **_settings):
            return 10 * len(list(Path(outputs).iterdir())) + len(list(Path(references).iterdir()))

        metric = {"fid": fid, "lpips": lambda a, b: (a - b).abs().mean(), "musiq": lambda a: -a.diff().std()}[
            name
        ]
        metric.lower_better = name != "musiq"
        return metric

    monkeypatch.setitem(sys.modules, "pyiqa", SimpleNamespace(create_metric=create_metric, __version__="0"))
    result = evaluate("set", "--outputs", "out", "--metrics", "lpips", "fid")
    assert result["summary"]["fid"] == 33
    assert result["pictures"][-1]["lpips"] == pytest.approx(2 / 255 * 0.8, rel=0.1)
    result = evaluate("--outputs", "out", "--metrics", "musiq")
    assert [row["name"] for row in result["pictures"]] == ["b.png", "c.png", "a.png"]
