"""Each view shows a place where its labels say that it is."""

import nibabel
import numpy as np
import pytest

from boldfold.report import brains
from boldfold.spaces import MNI_6MM
from boldfold.spaces.meshes import midthickness_mm


def red_pixels(figure):
    """The columns and rows of what is painted red."""
    colours = np.asarray(figure.axes[0].images[0].get_array(), dtype=int)
    rows, columns = np.nonzero(colours[..., 0] - colours[..., 2] > 40)
    return columns, rows


def nearest_labels(figure, columns):
    texts = figure.axes[0].texts
    places = np.array([text.get_position()[0] for text in texts])
    return {texts[each].get_text() for each in np.abs(columns[:, None] - places).argmin(axis=1)}


def spot(place_mm):
    distances = np.linalg.norm(MNI_6MM.coordinates_mm() - place_mm, axis=-1)
    return MNI_6MM.image((distances < 7).reshape(MNI_6MM.shape).astype(np.float32))


@pytest.mark.parametrize("is_reoriented", [False, True])
@pytest.mark.parametrize(("x", "labels"), [(-48, {"left", "L"}), (48, {"right", "R"})])
def test_a_spot_shows_on_its_own_side_in_any_orientation(x, labels, is_reoriented):
    image = spot((x, -18, 6))
    image = nibabel.as_closest_canonical(image) if is_reoriented else image
    figure = brains.draw_volume(brains.on_view_grid(image), below=0)
    assert nearest_labels(figure, red_pixels(figure)[0]) == labels


def test_an_edge_ends_where_the_volume_shows_its_regions():
    start, end = np.array([[-48.0, -60, 30]]), np.array([[-24.0, 48, 0]])
    ends = brains.draw_edges(start, end, np.ones(1), below=0).axes[0].lines[0].get_xydata()
    assert len(ends) == 6  # not in the right hemisphere's view
    volume = brains.on_view_grid(spot(start[0])) + brains.on_view_grid(spot(end[0]))
    painted = np.column_stack(red_pixels(brains.draw_volume(volume, below=0)))
    assert np.linalg.norm(ends[:, None] - painted, axis=-1).min(axis=1).max() < 1


@pytest.mark.parametrize(
    ("place_mm", "label", "is_left_of_centre"),
    [
        ((-48, 30, 15), "L lateral", True),
        ((-4, 45, 15), "L medial", False),
        ((4, 45, 15), "R medial", True),
        ((48, 30, 15), "R lateral", False),
    ],
)
def test_a_frontal_patch_shows_in_one_view_of_the_cortex(place_mm, label, is_left_of_centre):
    patch = np.linalg.norm(midthickness_mm() - place_mm, axis=1) < 8
    halves = dict(zip(("left", "right"), np.split(patch.astype(float), 2), strict=True))
    side = "left" if place_mm[0] < 0 else "right"
    figure = brains.draw_cortex({side: halves[side]}, below=0)
    columns, _ = red_pixels(figure)
    assert nearest_labels(figure, columns) == {label}
    centre = next(text for text in figure.axes[0].texts if text.get_text() == label)
    assert (columns.mean() < centre.get_position()[0]) == is_left_of_centre
