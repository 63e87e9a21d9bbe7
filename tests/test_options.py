"""The controls and their ranges."""

from dataclasses import fields

import pytest

from varlide.options import RANGES, Options


def test_every_control_has_a_range():
    assert list(RANGES) == [field.name for field in fields(Options)]


@pytest.mark.parametrize(
    ("control", "message"),
    [
        ({"ev": 3.1}, "ev must be from -3 to 3, not 3.1"),
        ({"ev": float("nan")}, "ev must be from -3 to 3, not nan"),
        ({"ev": "auto"}, "ev must be from -3 to 3, not 'auto'"),
        ({"shadows": "off"}, "shadows must be auto or from 0 to 1, not 'off'"),
        ({"shadows": -0.1}, "shadows must be auto or from 0 to 1, not -0.1"),
        ({"white_balance": None}, "white balance must be from 0 to 1, not None"),
        ({"exposure": 1}, "exposure must be auto, off or between 0 and 1, not 1"),
    ],
)
def test_a_value_out_of_range_is_named_with_the_range(control, message):
    with pytest.raises(ValueError, match=f"^{message}$"):
        Options(**control)


def test_tone_only_keeps_all_but_the_strengths():
    assert Options(0.3, 0.5, 1, -3, 1, 1).tone_only() == Options(0.3, 0, 0, -3, 1, 1)
