"""`clstream preview` draws the right planes."""

from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

from clstream.cli import picture, planes


@pytest.fixture
def drawn(clstream, monkeypatch):
    """The panels of the picture that a command line would save, by title."""
    figures = []
    monkeypatch.setattr(picture, "save", lambda shown, _: figures.append(picture.draw(shown)))

    def drawn(arguments):
        clstream(f"preview job.yaml {arguments} -o p.png")
        return {panel.get_title(): panel for panel in figures.pop().axes}

    return drawn


def test_a_picture_is_all_that_is_written(clstream):
    clstream("preview job.yaml bright -o p.png")
    height, width, _ = imread("p.png").shape
    assert width > 2 * height > 600
    assert {path.name for path in Path().iterdir()} == {"job.yaml", "scan.h5", "p.png"}


@pytest.mark.parametrize(
    ("arguments", "title", "key"),
    [
        ("", "[3, :, :]", np.s_[3]),
        ("--index -1", "[5, :, :]", np.s_[5]),
        ("--axis 2 --index 7", "[:, :, 7]", np.s_[:, :, 7]),
    ],
)
def test_a_step_is_beside_its_input_with_colour_bars(drawn, raw, bright, arguments, title, key):
    panels = drawn(f"bright {arguments}")
    assert list(panels) == [f"raw{title}", f"bright{title}"]
    for panel, expected in zip(panels.values(), (raw, bright), strict=True):
        [image] = panel.images
        np.testing.assert_array_equal(image.get_array(), expected[key])
        assert image.colorbar


def test_a_parameter_can_be_tried(drawn, bright):
    [image] = drawn("bright --set steps.gain=4")["bright[3, :, :]"].images
    np.testing.assert_array_equal(image.get_array(), 2 * bright[3])


def test_one_axis_is_a_curve(drawn, raw):
    [line] = drawn("top --set 'steps.top=raw[:, 0, 0]'")["top"].lines
    np.testing.assert_array_equal(line.get_ydata(), raw[:, 0, 0])


def test_a_long_axis_is_sampled_and_the_title_says_so(drawn, raw, monkeypatch):
    monkeypatch.setattr(planes, "MAX_SIDE", 20)
    [image] = drawn("raw")["raw[3, :, ::2]"].images
    np.testing.assert_array_equal(image.get_array(), raw[3, :, ::2])


@pytest.mark.parametrize(
    ("values", "limits", "caption"),
    [
        (np.full((20, 30), np.nan, "f4"), (0, 1), "float32, 600 NaN or infinite"),
        (np.zeros((20, 30), "u1"), (-1, 1), "uint8, 0 to 0"),
        (np.eye(20, dtype=bool), (-0.5, 1.5), "bool, 5.0% true"),
        (np.tile(np.int8([-3, 4]), (20, 15)), (-4, 4), "int8, -3 to 4"),
        (np.uint16([1, 2] * 299 + [1, 60000]).reshape(20, 30), (1, 2), "uint16, 1 to 60000"),
    ],
)
def test_contrast_suits_the_values(values, limits, caption):
    axes = [planes.Axis("", length, False) for length in values.shape]
    [panel] = picture.draw([planes.Plane("x", values, axes)]).axes
    assert panel.images[0].get_clim() == limits
    assert panel.texts[0].get_text() == caption


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("brigth -o p.png", "Did you mean 'bright'?"),
        ("gain -o p.png", "is a number"),
        ("top -o p.png", "no plane"),
        ("bright --index 6 -o p.png", "axis 0 has 6 planes"),
        ("bright --axis 3 -o p.png", "has 3 axes"),
        ("bright -o scan.h5", "ends in one of .png"),
        ("bright -o absent/p.png", "no folder 'absent'"),
    ],
)
def test_a_refusal(clstream, arguments, said):
    assert said in clstream(f"preview job.yaml {arguments}", 2).stderr
