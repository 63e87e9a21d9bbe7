"""Frames draw on those before them, and exposure holds still, within a shot. Both follow a cut at once."""

import numpy as np
import pytest
from gain_restorer import GainRestorer
from made_clips import planes, read_frames, texture, write_clip
from made_frames import noisy, psnr, view
from skimage import data

from varlide import Restorer
from varlide.cli import main
from varlide.clips import FrameRestorer, ShotTracker, restore_clip
from varlide.engine.analysis import BEYOND_REPAIR
from varlide.media.video.source import read_format
from varlide.options import Options


def lamp_scene(frames, seed=0, level=0.05, noise=0.004):
    """A still, noisy, dark shot whose lamp, in the top left corner, blinks every third frame."""
    pictures = texture(seed, level=level).repeat(4, 0).repeat(4, 1) + np.random.default_rng(seed).normal(
        0, noise, (frames, 192, 256, 3)
    )
    pictures[np.arange(frames) // 3 % 2 == 1, 8:40, 8:40] = 1
    return list(pictures.clip(0, 1).astype(np.float32))


def flicker(backgrounds):
    means = np.mean(backgrounds, axis=(1, 2))
    return np.abs(np.diff(means) / means[1:]).max()


def run(frames, restorer=None, **controls):
    restore = FrameRestorer(restorer or GainRestorer(), Options(**controls))
    return np.stack([restore(frame, number / 30) for number, frame in enumerate(frames)])


def test_a_blinking_lamp_leaves_the_background_steady(tmp_path):
    frames = lamp_scene(24)
    assert flicker([GainRestorer()(frame, Options())[48:, :, 1] for frame in frames]) > 0.2
    restore_clip(GainRestorer(), write_clip(tmp_path / "in.mp4", frames), tmp_path / "out.mp4", Options())
    assert flicker([planes(frame)[0, 48:] - 16 for frame in read_frames(tmp_path / "out.mp4")]) < 0.005


def test_frames_beyond_repair_are_counted_in_a_note(tmp_path, monkeypatch):
    source = write_clip(tmp_path / "in.mp4", lamp_scene(4))
    assert restore_clip(GainRestorer(), source, tmp_path / "sound.mp4", Options()) == []
    notes = iter([[BEYOND_REPAIR], [], [BEYOND_REPAIR], []])
    monkeypatch.setattr("gain_restorer.Analysis.notes", property(lambda analysis: next(notes)))
    assert restore_clip(GainRestorer(), source, tmp_path / "shaken.mp4", Options()) == [
        f"in 2 of the frames {BEYOND_REPAIR}"
    ]


@pytest.mark.parametrize("level", [0.015, 0.05, 0.2])
def test_the_frame_after_a_cut_equals_the_still(level):
    frames = lamp_scene(6) + lamp_scene(1, seed=1, level=level)
    results = run(frames)
    for at in (0, 6):
        assert np.array_equal(results[at], GainRestorer()(frames[at], Options()))


def test_a_flash_leaves_no_mark_on_the_frames_after_it():
    means = run([texture(level=level) for level in (0.05, 0.05, 0.4, 0.15, 0.05, 0.05)]).mean((1, 2, 3))
    assert means[4:] == pytest.approx(means[0], rel=0.02)


def test_a_pan_that_gathers_speed_is_not_a_cut():
    tracker, scene = ShotTracker(), texture(width=256)
    shifts = np.cumsum([0, 1, 2, 4, 7, 10, 10, 10, 10])
    inertias = [tracker.inertia(scene[:, shift : shift + 64], at / 30) for at, shift in enumerate(shifts)]
    assert inertias[0] is None
    assert all(inertia > 0.8 for inertia in inertias[1:])


def test_exposure_follows_a_slow_change_of_light():
    levels = [*np.geomspace(0.03, 0.2, 60), *[0.2] * 30]
    means = run([texture(level=level) for level in levels]).mean((1, 2, 3))
    assert means.max() < 0.5
    assert means[-1] == pytest.approx(0.35, rel=0.12)


def test_a_sources_own_wobble_is_evened_out():
    frames = [texture(level=0.05 * (1 + 0.015 * (number % 2))) for number in range(10)]
    restore = FrameRestorer(GainRestorer(), Options(denoise=0, deblur=0))
    results = np.stack([restore(frame, number / 30) for number, frame in enumerate(frames)])
    assert flicker(results[..., 1]) < 0.005


def test_leftover_noise_is_held_still():
    frames = noisy([view()] * 12)
    alone = np.stack([GainRestorer()(frame, Options()) for frame in frames])
    assert np.abs(np.diff(run(frames)[4:], axis=0)).mean() < 0.35 * np.abs(np.diff(alone, axis=0)).mean()


@pytest.mark.parametrize("noise", [0, 0.004])
@pytest.mark.parametrize("contrast", [0.02, 0.05, 0.1, 0.5])
def test_a_moving_thing_leaves_no_visible_trail(contrast, noise):
    clean = np.full((8, 32, 32, 3), 0.3, np.float32)
    clean[:-1, 8:16, 8:16] += contrast
    clean[-1, 8:16, 20:28] += contrast
    trail = run(noisy(clean, noise), exposure="off")[-1] - clean[-1]
    assert np.abs(trail.mean(-1)).max() < 0.016


def crossed(at):
    frame = view(0.7 * at)
    frame[20:80, 13 * at : 13 * at + 24] = view(photo=data.astronaut)[20:80, 60:84]
    return frame


@pytest.mark.parametrize(
    ("make", "least_gain"),
    [
        (lambda at: view(0.7 * at, 0.3 * at, 0.1 * at), 5),
        (lambda at: view(21.3 * at - 80, 2.1 * at), 3),
        (lambda at: view(0.7 * at, photo=data.coffee if at < 4 else data.astronaut), 2),
        (lambda at: view(0.7 * at) * (2.5 if at == 4 else 1), 2),
        (lambda at: view(0.7 * at) * 0.97**at, 4),
        (crossed, 3),
    ],
    ids=["slow pan and roll", "fast pan", "cut", "flash", "fade", "crossing object"],
)
def test_frames_gain_from_their_neighbours_and_none_loses(make, least_gain):
    clean = [make(at) for at in range(8)]
    frames = noisy(clean)
    results = run(frames, exposure="off")
    gains = [
        psnr(new, truth) - psnr(old, truth) for new, old, truth in zip(results, frames, clean, strict=True)
    ]
    assert min(gains) >= 0
    assert gains[-1] > least_gain


def test_without_denoising_frames_are_not_merged():
    frames = noisy([view()] * 4)
    assert np.std(run(frames, exposure="off", denoise=0)[-1] - view()) == pytest.approx(0.02, rel=0.05)


@pytest.mark.parametrize("shape", [(1, 1), (2, 40), (50, 51), (49, 700)])
@pytest.mark.parametrize("level", [0, 0.2, 1])
def test_blank_frames_of_any_shape_stay_as_they_are(shape, level):
    frames = np.full((3, *shape, 3), level, np.float32)
    assert np.allclose(run(frames, exposure="off"), frames, atol=1e-4)


def test_with_the_controls_off_frames_are_untouched():
    restore = FrameRestorer(GainRestorer(), Options("off", 0, 0))
    for number, frame in enumerate(lamp_scene(5)):
        assert np.array_equal(restore(frame, number / 30), frame)


def test_the_shipped_model_is_steady_and_starts_with_the_still():
    restorer = Restorer.load()
    frames = data.coffee()[::3, ::3] / 255 * 0.12 + np.random.default_rng(0).normal(
        0, 0.008, (8, 134, 200, 3)
    )
    frames[3:6, 8:32, 8:32] = 1
    frames = frames.clip(0, 1).astype(np.float32)
    results = run(frames, restorer)
    assert np.array_equal(results[0], restorer(frames[0]))
    assert flicker(results[:, 64:, :, 1]) < 0.005


def test_the_command_restores_a_clip_in_a_folder(tmp_path):
    (tmp_path / "in").mkdir()
    source = write_clip(tmp_path / "in" / "night.MOV", [texture(level=0.05)], audio="aac")
    assert main.run(["restore", str(source.parent), "-o", str(tmp_path / "out")]) == 0
    to_pixels = read_format(source).to_pixels
    before, after = (to_pixels(read_frames(path)[0]) for path in (source, tmp_path / "out" / source.name))
    assert np.abs(after - Restorer.load()(before)).mean() < 0.01  # What the encoder loses.
