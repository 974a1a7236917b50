"""Side by side, the dashboard and the plots."""

from dataclasses import replace
from itertools import pairwise

import matplotlib
import numpy as np
import pytest
from PIL import Image

from demoreel.model.schema import Schema
from demoreel.rendering import charts
from demoreel.rendering.curves import CurveReader
from demoreel.rendering.dashboard import arrange
from support.memory import in_memory, numbered, numbered_episode
from support.outputs import decode, expected_paint
from support.painted import paint, read_paint

BLUE, ORANGE = (0x5A, 0xB0, 0xFF), (0xFF, 0xA2, 0x4C)


def two_sizes(length):
    """Cameras of 60x80 and 30x30, and an action of 14 values."""
    episode = numbered_episode(0, length, (60, 80), ["top"], width=14)
    episode["observation/wrist"] = np.array([paint(0, step, 1, 30, 30) for step in range(length)])
    return episode


def inside(frame, box):
    return frame[box.top : box.top + box.height, box.left : box.left + box.width]


def panels_of(state, action, state_names=None, action_names=None):
    dataset = in_memory([{"observation/state": state, "action": action}])
    names = {"observation/state": state_names, "action": action_names}
    fields = [replace(f, dimension_names=names[f.name]) for f in dataset.schema.values()]
    return CurveReader(Schema(fields, dataset.schema.vectors), dataset[0]).joints()


@pytest.fixture
def written_text(monkeypatch):
    texts, write = [], charts.Sheet.write

    def recording(sheet, left, middle, text, *more):
        texts.append(text)
        return write(sheet, left, middle, text, *more)

    monkeypatch.setattr(charts.Sheet, "write", recording)
    return texts


def test_cameras_of_two_sizes_share_one_video_in_their_own_shapes(render):
    out = render(in_memory([two_sizes(4)]), layout="side-by-side")
    assert [path.name for path in out.glob("*.mp4")] == ["episode_0_side_by_side.mp4"]
    frames = decode(out / "episode_0_side_by_side.mp4")[1]
    assert frames[0].shape == (60, 80 + 60, 3)
    assert [read_paint(frame[:, :80]) for frame in frames] == expected_paint([4], 0)
    assert [read_paint(frame[:, 80:]) for frame in frames] == expected_paint([4], 1)


@pytest.mark.parametrize(("finals", "count"), [(("top", "wrist"), 3), (("top",), 2)])
def test_a_final_frame_is_shown_only_if_every_camera_has_one(render, finals, count):
    final = {f"observation/{name}": paint(0, 2, at) for at, name in enumerate(finals)}
    out = render(numbered([2], finals=[final]), layout="side-by-side")
    frames = decode(out / "episode_0_side_by_side.mp4")[1]
    assert [read_paint(frame[:, 40:]) for frame in frames] == expected_paint([count], 1)


def test_a_row_too_wide_for_players_is_scaled_down(render):
    out = render(numbered([1], (100, 2000), ["a", "b", "c"]), layout="side-by-side")
    (frame,) = decode(out / "episode_0_side_by_side.mp4")[1]
    assert 4000 < frame.shape[1] <= 4096
    assert [read_paint(part)[2] for part in np.array_split(frame, 3, axis=1)] == [0, 1, 2]


def test_the_dashboard_has_cameras_instruction_counter_and_a_moving_cursor(render, written_text):
    episode = two_sizes(5) | {
        "language_instruction": ["pay $5 or $\\bad{ 杯"] * 3 + ["put it down"] * 2
    }
    with matplotlib.rc_context({"text.usetex": True}):
        out = render(in_memory([episode]), layout="dashboard")
    frames = decode(out / "episode_0_dashboard.mp4")[1]
    layout = arrange([80 / 60, 1], 16)
    for camera, box in enumerate(layout.cameras):
        assert [read_paint(inside(frame, box)) for frame in frames] == expected_paint([5], camera)
    assert {"pay $5 or $\\bad{ 杯", "put it down", "wrist", "action[13]"} <= set(written_text)

    def changes(region):
        parts = [frame[region].astype(int) for frame in frames]
        return [np.abs(a - b).max() > 100 for a, b in pairwise(parts)]

    assert changes(np.s_[26:60, :1000]) == [False, False, True, False]
    assert changes(np.s_[20:60, 1100:]) == [True] * 4

    # The cursor is the only white column in a panel.
    first_panel = layout.grid._replace(width=layout.grid.width // 4, height=100)
    whiteness = [inside(frame, first_panel)[30:80].min(axis=2).mean(axis=0) for frame in frames]
    cursors = [np.flatnonzero(columns > 200) for columns in whiteness]
    assert [len(columns) for columns in cursors] == [2] * 5
    moves = np.diff([columns[0] for columns in cursors])
    assert moves.min() > 50
    assert np.ptp(moves) <= 2


@pytest.mark.parametrize("cameras", [0, 1, 2, 5, 12])
@pytest.mark.parametrize("panels", [0, 1, 7, 17, 36])
@pytest.mark.parametrize("shape", [0.5, 4 / 3, 4])
def test_nothing_on_a_dashboard_overlaps_or_sticks_out(cameras, panels, shape):
    layout = arrange([shape] * cameras, panels)
    covered = np.zeros((layout.height, 1440), np.uint8)
    boxes = [*layout.cameras, *([layout.legend, layout.grid] if panels else [])]
    for box in boxes:
        assert min(box) >= 0
        assert not any(value % 2 for value in box)
        inside(covered, box)[...] = 1
    assert np.count_nonzero(covered) == sum(box.width * box.height for box in boxes)
    assert layout.height % 2 == 0


def test_a_dataset_with_no_camera_gets_a_dashboard_and_plots(render):
    out = render(numbered([3], cameras=[], width=2), layout="dashboard", plots=True)
    assert len(decode(out / "episode_0_dashboard.mp4")[1]) == 3
    assert (out / "episode_0_plots.png").exists()


def test_plots_draw_the_state_and_the_command_under_the_joints_name(render, written_text):
    rising = np.linspace(0, 1, 20)[:, None]
    falling = np.where(rising == rising[3], np.nan, 1 - rising)
    dataset = in_memory([{"observation/state": rising, "action": falling}])
    fields = [replace(field, dimension_names=("elbow",)) for field in dataset.schema.values()]
    dataset = replace(dataset, schema=Schema(fields, dataset.schema.vectors))
    with Image.open(render(dataset, plots=True) / "episode_0_plots.png") as image:
        pixels = np.asarray(image, int)[95:, 60:-70]
    assert "elbow" in written_text
    for colour, slope in ((BLUE, -1), (ORANGE, 1)):
        rows, columns = np.nonzero(np.abs(pixels - colour).max(axis=2) < 30)
        assert np.ptp(columns) > 1000
        assert np.corrcoef(rows, columns)[0, 1] == pytest.approx(slope, abs=0.01)


def test_joints_pair_by_name_whatever_their_order():
    state = np.arange(12.0).reshape(4, 3)
    panels = panels_of(state, state[:, ::-1], ("a", "b", "c"), ("c", "grip", "a"))
    assert [(panel.title, [curve.index for curve in panel.curves]) for panel in panels] == [
        ("a", [0, 2]),
        ("b", [1]),
        ("c", [2, 0]),
        ("grip", [1]),
    ]
    assert all(panel.one_scale for panel in panels)


def test_a_velocity_pairs_with_its_joint_on_a_scale_of_its_own():
    state = np.linspace([1, 2], [2, 3], 10)
    panels = panels_of(
        state, state * 0 + 0.1, ("joint_1", "joint_10"), ("joint_10_vel", "joint_1_vel")
    )
    assert [(panel.title, panel.one_scale) for panel in panels] == [
        ("joint_1 · joint_1_vel", False),
        ("joint_10 · joint_10_vel", False),
    ]


def test_unnamed_vectors_of_two_sizes_pair_only_where_the_values_agree():
    state = np.linspace([0, 100, 7], [50, 200, 9], 10)
    assert [len(panel.curves) for panel in panels_of(state, state[:, :2] + 1)] == [2, 2, 1]
    assert [len(panel.curves) for panel in panels_of(state, -state[:, :2])] == [1] * 5
