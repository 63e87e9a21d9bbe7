"""What the stages ask of their networks."""

import pytest
import torch
from tiny import photos, planes

from varlide.ops.colour import luma
from varlide.ops.deconvolution import candidate_motions
from varlide.training.stages.blur import motion_loss
from varlide.training.stages.exposure import saturation_error, well_exposed


def test_saturation_sees_faded_colours_and_not_a_cast():
    photo = planes(photos()[0])
    faded, grey = photo.lerp(luma(photo), 0.25), luma(photo).expand_as(photo)
    assert saturation_error(faded, photo).item() == pytest.approx(
        saturation_error(grey, photo).item() / 4, rel=1e-3
    )
    assert saturation_error(grey, photo) > 0.03
    assert saturation_error(photo + torch.tensor([0.1, 0, -0.1])[:, None, None], photo) < 1e-6


def test_a_dim_scene_is_lifted_with_its_hues():
    scene = torch.tensor([0.24, 0.1, 0.05]).reshape(1, 3, 1, 1)
    gains = well_exposed(scene, scene) / scene
    assert gains.min() > 1.5
    assert gains.max() / gains.min() < 1.02


def test_a_motion_in_a_quarter_of_a_cell_outweighs_the_still_rest():
    down, across = candidate_motions()
    still, moving = (((across == length) & (down == 0)).float()[None, :, None, None] for length in (0, 10))
    motion = torch.zeros(1, 2, 8, 8)
    assert motion_loss(20 * still, motion) < 1e-3
    motion[:, 0, :2] = 20
    assert motion_loss(20 * moving, motion) < motion_loss(20 * still, motion) / 3
