import copy
import json

import pytest
import torch
from PIL import Image
from skimage import data
from torch.nn import functional

from varlide import Restorer
from varlide.cli.main import run
from varlide.models.assessor import VIEW
from varlide.models.chain import Chain, ChainConfig
from varlide.models.weights import load_chain
from varlide.training.corpus import Corpus
from varlide.training.loop import Schedule, start_accelerator
from varlide.training.pretraining import split
from varlide.training.stages import labels
from varlide.training.stages.student import Distillation, train_student

CPU = torch.device("cpu")
SCENE = torch.tensor(data.astronaut()).permute(2, 0, 1)[None] / 255


@pytest.fixture
def asked(monkeypatch):
    """Puts a quick teacher and small views in the VLM's place, and lists the views that it scores."""
    seen = []

    def teacher(views):
        seen.extend(views)
        return torch.stack([views.mean((1, 2, 3)), torch.full((len(views),), 0.9)], 1)

    monkeypatch.setattr(labels, "VlmAssessor", lambda _name, _device: teacher)
    monkeypatch.setattr(labels, "VIEW", 64)
    monkeypatch.setattr(labels, "POOL_SIDE", 64)
    return seen


def test_the_shipped_student_tells_dark_from_bright_and_blurred_from_sharp():
    shaken = functional.avg_pool2d(SCENE, (1, 15), 1, (0, 7), count_include_pad=False)
    good, dark, blurred, both = load_chain().student(torch.cat([SCENE, SCENE / 8, shaken, shaken / 8]))
    assert max(dark[0], both[0]) + 0.1 < min(good[0], blurred[0])
    assert max(good[1], dark[1]) + 0.1 < min(blurred[1], both[1])


def test_visibility_is_the_same_for_a_small_view():
    student, views = load_chain().student, torch.cat([SCENE, SCENE / 8])
    small = functional.interpolate(views, (128, 128), mode="bilinear", antialias=True)
    assert torch.allclose(student(small)[:, 0], student(views)[:, 0], atol=0.03)


def test_flat_black_is_less_visible_than_flat_white():
    scores = load_chain().student(torch.tensor([0.0, 1.0]).view(2, 1, 1, 1).expand(2, 3, VIEW, VIEW))
    assert scores.isfinite().all() and scores[0, 0] + 0.2 < scores[1, 0]


def test_labels_are_paid_for_once_per_teacher_and_corpus(asked, tmp_path):
    corpus = Corpus([data.astronaut()], CPU)
    first = labels.Labeller("one", tmp_path).label(corpus, 8)
    more = labels.Labeller("one", tmp_path).label(corpus, 16)
    assert len(asked) == 16 and torch.equal(more.views[:8], first.views)
    assert not torch.equal(more.views[8:], first.views)
    assert torch.equal(more.views / 255, torch.stack(asked))
    labels.Labeller("another", tmp_path).label(corpus, 8)
    labels.Labeller("one", tmp_path).label(Corpus([data.coffee()], CPU), 8)
    assert len(asked) == 32


def test_distilling_lowers_both_losses_and_resumes(asked, tmp_path):
    pytest.importorskip("accelerate")
    photos = split([data.coffee(), data.astronaut()], CPU)
    schedule = Schedule(3e-3, steps=5, validation_batches=1, checkpoint_seconds=0)
    recipe = Distillation(labels=16, held_out_labels=8, truth=schedule, fitting=schedule)
    torch.manual_seed(0)
    chain, progress = Chain(ChainConfig()), []
    again = copy.deepcopy(chain)
    train_student(
        chain, photos, tmp_path, start_accelerator("cpu"), lambda done, _: progress.append(done), recipe
    )
    for stage in ("truth", "teacher"):
        log = [json.loads(line) for line in (tmp_path / stage / "log.jsonl").read_text().splitlines()]
        assert log[-1]["loss"] < log[0]["loss"]
    assert progress == sorted(progress) and 0.95 < progress[-1] <= 1
    train_student(again, photos, tmp_path, start_accelerator("cpu"), recipe=recipe)
    assert len(asked) == 24 and torch.equal(again.student(SCENE), chain.student(SCENE))


def test_assess_prints_every_picture_and_goes_past_a_bad_one(tmp_path, capsys):
    Image.fromarray(data.astronaut()).save(tmp_path / "bright.png")
    (tmp_path / "broken.jpg").write_text("no picture")
    Image.fromarray(data.camera()[:1, :1]).save(tmp_path / "dot.png")
    assert run(["assess", str(tmp_path), "--json"]) == 1
    printed = capsys.readouterr()
    bright, broken, dot = map(json.loads, printed.out.splitlines())
    expected = list(Restorer.load().assess(data.astronaut()))
    assert bright["shake"] == "no shake"
    assert [bright["visibility"], bright["blur"]] == pytest.approx(expected, abs=1e-3)
    assert "broken.jpg" in broken["error"] and "broken.jpg" in printed.err and 0 <= dot["blur"] <= 1
    assert run(["assess", bright["input"]]) == 0
    assert capsys.readouterr().out.startswith(
        f"visibility {bright['visibility']:.2f}  blur {bright['blur']:.2f}"
    )
