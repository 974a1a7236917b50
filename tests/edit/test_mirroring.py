import io
from dataclasses import replace

import h5py
import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

import demoreel
from demoreel import DemoreelError, UsageError, edit
from demoreel.api.mirroring import mirror_files
from demoreel.media.jpeg_flip import turbojpeg
from demoreel.model.schema import Schema
from support import hdf5_files
from support.memory import in_memory
from support.outputs import decode, digests, notes_of
from support.painted import read_paint

CAMERAS = ("cam_high", "cam_left_wrist", "cam_low", "cam_right_wrist")
SEEN_BY = {"cam_high": 0, "cam_left_wrist": 3, "cam_low": 2, "cam_right_wrist": 1}
JOINTS = ("observations/qpos", "observations/qvel", "observations/effort", "action")


def mirrored_arms(values):
    signs = np.array([-1, 1, 1, -1, 1, -1, 1], values.dtype)
    return np.hstack([values[:, 7:] * signs, values[:, :7] * signs])


def stored_frames(file, camera):
    """In the scene's colours, from a file of padded, channel-swapped JPEGs."""
    rows = file[f"observations/images/{camera}"][:]
    return [np.array(Image.open(io.BytesIO(row.tobytes())))[..., ::-1] for row in rows]


def spec_file(tmp_path, text):
    (tmp_path / "robot.toml").write_text(text)
    return tmp_path / "robot.toml"


@pytest.fixture
def folder(tmp_path):
    return hdf5_files.write_aloha(tmp_path / "aloha", (3, 2), cameras=CAMERAS, base=True)


@pytest.mark.parametrize("compress", [True, False])
def test_the_old_script_form_writes_its_files_beside_the_originals(tmp_path, compress):
    folder = hdf5_files.write_aloha(
        tmp_path / "aloha", (3, 2, 2), cameras=CAMERAS, base=True, compress=compress, sim=True
    )
    before = digests(folder)
    written = mirror_files(folder, 2, workers=1)
    names = ["episode_0_mirror_video.mp4", "mirror_episode_0.hdf5", "mirror_episode_1.hdf5"]
    assert [path.name for path in written] == names
    assert sorted(path.name for path in folder.iterdir()) == sorted([*before, *names])
    assert before.items() <= digests(folder).items()

    with h5py.File(folder / "episode_1.hdf5") as old, h5py.File(written[2]) as new:
        assert dict(new.attrs) == {"sim": True, "compress": True}
        assert new["compress_len"].shape == (4, 2)
        for name in JOINTS:
            assert np.array_equal(new[name], mirrored_arms(old[name][:]))
        assert np.array_equal(new["base_action"], old["base_action"][:] * np.float32([1, -1]))
        for camera, seen_by in SEEN_BY.items():
            painted = [read_paint(frame[:, ::-1]) for frame in stored_frames(new, camera)]
            assert painted == [(1, 0, seen_by), (1, 1, seen_by)]

    times, frames = decode(written[0])
    assert times == pytest.approx([0, 0.02, 0.04])
    tiles = np.split(frames[2], 4, axis=1)
    assert [read_paint(tile[:, ::-1]) for tile in tiles] == [(0, 2, c) for c in SEEN_BY.values()]


@pytest.mark.parametrize("compress", [True, False])
@pytest.mark.parametrize(("full", "size"), [(False, (40, 160)), (True, (80, 320))])
def test_the_preview_is_half_size_unless_asked(tmp_path, compress, full, size):
    folder = hdf5_files.write_aloha(
        tmp_path / "aloha", (3,), cameras=CAMERAS, compress=compress, size=(80, 320)
    )
    frames = decode(mirror_files(folder, full_size_preview=full, workers=1)[0])[1]
    assert np.shape(frames) == (3, size[0], 4 * size[1], 3)
    tiles = np.split(frames[2], 4, axis=1)
    assert [read_paint(tile[:, ::-1]) for tile in tiles] == [(0, 2, c) for c in SEEN_BY.values()]


def test_a_missing_episode_is_an_error_before_anything_is_written(folder):
    before = digests(folder)
    with pytest.raises(DemoreelError, match=r"episode_2\.hdf5 does not exist"):
        mirror_files(folder, 3)
    assert digests(folder) == before


def test_a_second_run_carries_on_and_replaces_only_on_request(folder):
    (folder / "mirror_episode_0.hdf5").write_text("mine")
    assert folder / "mirror_episode_0.hdf5" not in mirror_files(folder, workers=1)
    assert (folder / "mirror_episode_0.hdf5").read_text() == "mine"
    assert len(mirror_files(folder, overwrite=True, workers=2)) == 3
    assert h5py.is_hdf5(folder / "mirror_episode_0.hdf5")


def test_a_damaged_frame_leaves_no_part_of_its_file(folder):
    with h5py.File(folder / "episode_1.hdf5", "a") as file:
        file["observations/images/cam_low"][1, 700:] = 0
    with pytest.raises(DemoreelError, match="cam_low, step 1"):
        mirror_files(folder, workers=1)
    assert [path.name for path in folder.glob("*mirror*") if "video" not in path.name] == [
        "mirror_episode_0.hdf5"
    ]


@pytest.mark.parametrize("compress", [True, False])
def test_mirroring_twice_gives_back_numbers_and_pixels(tmp_path, compress):
    if compress and not turbojpeg():
        pytest.skip("turbojpeg has no wheel here")
    hdf5_files.write_aloha(tmp_path / "0", (3,), cameras=CAMERAS, base=True, compress=compress)
    for step in (0, 1):
        mirrored = edit.mirror(demoreel.open(tmp_path / str(step)))
        demoreel.write(mirrored, tmp_path / str(step + 1), "aloha", workers=1)
    assert (tmp_path / "1/mirror_episode_0.hdf5").exists()
    with (
        h5py.File(tmp_path / "0/episode_0.hdf5") as old,
        h5py.File(tmp_path / "2/episode_0.hdf5") as new,
    ):
        for name in (*JOINTS, "base_action"):
            assert new[name][:].tobytes() == old[name][:].tobytes()
        for camera in CAMERAS:
            name = f"observations/images/{camera}"
            both = [stored_frames(f, camera) if compress else f[name][:] for f in (old, new)]
            assert np.array_equal(*both)


@pytest.mark.parametrize("format", ["lerobot", "rlds"])
def test_copies_in_other_formats_are_recognised(folder, tmp_path, convert, format):
    source = demoreel.open(folder)
    demoreel.write(edit.set_task(source, "lift the left arm"), tmp_path / "copy", format, workers=1)
    (tmp_path / "copy" / "demoreel.json").unlink(missing_ok=True)
    output = convert(edit.mirror(demoreel.open(tmp_path / "copy", fps=50)))
    expected = np.vstack([mirrored_arms(episode["action"][:]) for episode in source])
    assert np.array_equal(output.values("action")[:, :14], expected)
    assert output.stats["action"]["min"][:14] == pytest.approx(expected.min(axis=0))
    assert output.step_tasks() == ["lift the right arm"] * 5
    for camera, seen_by in SEEN_BY.items():
        frame = output.frames(f"observation.images.{camera}")[4]
        assert read_paint(frame[:, ::-1]) == (1, 1, seen_by)


def test_both_halves_keep_a_pair_in_one_split(folder):
    data = replace(demoreel.open(folder), splits={"train": (0,), "val": (1,)})
    both = edit.mirror(data, keep_original=True)
    assert [(e.origin.episode, e.origin.mirrored) for e in both] == [
        *[(0, False), (1, False)],
        *[(0, True), (1, True)],
    ]
    assert both.splits == {"train": (0, 2), "val": (1, 3)}
    redrawn = edit.make_split(both, {"val": 0.5})
    assert redrawn.splits["val"] in ((0, 2), (1, 3))


def test_depth_flips_and_changes_places_and_the_base_may_end_the_action():
    depth = np.arange(50, dtype=np.uint16).reshape(2, 1, 5, 5)
    episode = {"depth/left": depth[0], "depth/right": depth[1], "action": np.arange(16.0)[None]}
    (mirrored,) = edit.mirror(in_memory([episode]), "aloha")
    assert np.array_equal(mirrored["depth/left"], depth[1][..., ::-1])
    assert mirrored["action"][0].tolist() == [
        *(-7, 8, 9, -10, 11, -12, 13),
        *(0, 1, 2, -3, 4, -5, 6),
        14,
        -15,
    ]


def test_wrist_cameras_that_cannot_change_places_are_refused():
    def warnings(*cameras):
        frames = dict.fromkeys(cameras, np.zeros((1, 16, 16, 3), np.uint8))
        data = in_memory([frames | {"action": np.zeros((1, 14))}])
        return notes_of(edit.mirror(data, "aloha"), "warning")

    with pytest.raises(UsageError, match="wrist_l, wrist_r must move to the other arm"):
        warnings("top", "wrist_l", "wrist_r")
    assert not warnings("top", "wrist_left", "wrist_right")


def test_only_whole_words_change_sides(tmp_path):
    text = "Left arm: put the leftover upright on the RIGHT-hand left_plate, clockwise"
    data = in_memory([{"task": [text], "action": np.zeros((1, 14))}], robot="aloha")
    swapped = "Right arm: put the leftover upright on the LEFT-hand right_plate, counterclockwise"
    assert edit.mirror(data)[0]["task"][0] == swapped
    assert edit.mirror(data, keep_instructions=True)[0]["task"][0] == text
    spec = spec_file(tmp_path, 'keep = ["action"]\nwords = [["clockwise", "anticlockwise"]]')
    assert edit.mirror(data, spec)[0]["task"][0].endswith(", anticlockwise")


def test_what_the_spec_does_not_cover_is_an_error_with_the_remedy():
    episode = {
        "action": np.ones((1, 14)),
        "observations/eef": np.ones((1, 14)),
        "sim": np.ones((1, 3)),
        "tokens": np.ones((1, 3), int),
    }
    data = in_memory([episode])
    with pytest.raises(UsageError, match=r"not recognised as ALOHA.*spec="):
        edit.mirror(data)
    with pytest.raises(UsageError, match=r"not cover observations/eef.*keep.*observations/eef"):
        edit.mirror(data, "aloha")
    with pytest.raises(UsageError, match=r"not cover sim .*keep.*sim"):
        edit.mirror(data, "aloha", keep="eef")
    mirrored = edit.mirror(data, "aloha", keep="eef,sim")
    assert (mirrored[0]["observations/eef"][:] == 1).all()
    assert "tokens is not mirrored" in notes_of(mirrored, "warning")


def test_fourteen_values_in_another_order_are_not_taken_for_alohas():
    data = in_memory([{"action": np.ones((1, 14))}])
    labels = tuple(f"{side}_{joint}" for joint in range(7) for side in ("left", "right"))
    data = replace(data, schema=Schema([replace(data.schema["action"], dimension_names=labels)]))
    with pytest.raises(UsageError, match="does not cover action"):
        edit.mirror(data, "aloha")


def _from_6d(first, second):
    return np.stack([first, second, np.cross(first, second)], axis=1)


FORMS = {
    "rotation_vector": (Rotation.as_rotvec, lambda v: Rotation.from_rotvec(v).as_matrix()),
    "quaternion_xyzw": (Rotation.as_quat, lambda v: Rotation.from_quat(v).as_matrix()),
    "quaternion_wxyz": (
        lambda r: np.roll(r.as_quat(), 1, axis=1),
        lambda v: Rotation.from_quat(np.roll(v, -1, axis=1)).as_matrix(),
    ),
    "rotation_matrix": (lambda r: r.as_matrix().reshape(-1, 9), lambda v: v.reshape(-1, 3, 3)),
    "rotation_6d": (
        lambda r: r.as_matrix()[:, :2].reshape(-1, 6),
        lambda v: _from_6d(v[:, :3], v[:, 3:]),
    ),
    "rotation_6d (columns)": (
        lambda r: r.as_matrix().swapaxes(1, 2)[:, :2].reshape(-1, 6),
        lambda v: _from_6d(v[:, :3], v[:, 3:]).swapaxes(1, 2),
    ),
    "rotation_6d_interleaved": (
        lambda r: r.as_matrix()[:, :, :2].reshape(-1, 6),
        lambda v: _from_6d(v[:, 0::2], v[:, 1::2]).swapaxes(1, 2),
    ),
    **{
        f"euler_{axes}": (
            lambda r, axes=axes: r.as_euler(axes),
            lambda v, axes=axes: Rotation.from_euler(axes, v).as_matrix(),
        )
        for axes in ("xyz", "ZYX", "zxz")
    },
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("plane", "normal"), [("yz", 0), ("xz", 1), ("xy", 2)])
def test_poses_are_reflected_as_scipy_reflects_them(tmp_path, form, plane, normal):
    encode, to_matrices = FORMS[form]
    rng = np.random.default_rng(0)
    rotations, positions = Rotation.from_quat(rng.normal(size=(20, 4))), rng.normal(size=(20, 3))
    data = in_memory([{"action": np.hstack([positions, encode(rotations), np.ones((20, 1))])}])
    layout = f'layout = ["position", "{form.split()[0]}", "keep"]'
    spec = spec_file(tmp_path, f'plane = "{plane}"\n[fields.action]\n{layout}')
    values = edit.mirror(data, spec)[0]["action"][:]

    reflection = np.eye(3)
    reflection[normal, normal] = -1
    assert np.array_equal(values[:, :3], positions @ reflection)
    expected = reflection @ rotations.as_matrix() @ reflection
    assert np.allclose(to_matrices(values[:, 3:-1]), expected, atol=1e-12)
    assert (values[:, -1] == 1).all()


def test_fields_that_change_places_share_a_rule(tmp_path):
    data = in_memory([{"action.left.arm": [[1.0, 2.0]], "action.right.arm": [[3.0, 4.0]]}])
    text = '\ufeffswap = [["left.arm", "right.arm"]]\r\n[fields.action.left.arm]\r\nsigns = [-1, 1]'
    (episode,) = edit.mirror(data, spec_file(tmp_path, text))
    assert [column[0].tolist() for column in episode.values()] == [[-3, 4], [-1, 2]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[fields.action]\nsigns = [1, -1]", "has 3 values"),
        ("[fields.action]\nsigns = [1, 2, 1]", "Signs are 1 or -1"),
        ("[fields.action]\norder = [1, 2, 0]", "twice would not give back"),
        ("[fields.action]\norder = [1, 0, 2]\nsigns = [1, -1, 1]", "twice would not give back"),
        ('[fields.action]\nlayout = ["position"]', "needs a plane"),
        ('plane = "xz"\n[fields.action]\nlayout = ["quaternion"]', "quaternion_xyzw"),
        ("[fields.action]\nsign = [1, 1, 1]", "'sign' is not known"),
        ("[fields.action]", "needs an order"),
        ("[fields.speed]\nsigns = [1]", "not a field"),
        ("[fields.count]\nsigns = [-1]", "uint8, which cannot change sign"),
        ('swap = ["action", "count"]', "must be a list"),
        ('swap = [["action", "count"]]', "cannot change places"),
        ("version = 2", "version 2"),
        ("fields = [", "not valid TOML"),
    ],
)
def test_bad_specs_are_refused_by_name(tmp_path, text, message):
    data = in_memory([{"action": np.ones((1, 3)), "count": np.ones(1, np.uint8)}])
    with pytest.raises(UsageError, match=rf"robot\.toml.*{message}"):
        edit.mirror(data, spec_file(tmp_path, text))


def test_other_words_that_the_mirror_makes_untrue_change_too():
    text = "turn the Leftmost knob anti-clockwise, then clockwise and rightwards"
    mirrored = "turn the Rightmost knob clockwise, then counterclockwise and leftwards"
    steps = {"task": [text], "action": np.zeros((1, 14))}
    (episode,) = edit.mirror(in_memory([steps], attrs=[{"instruction": text}]), "aloha")
    assert episode["task"][0] == episode.attrs["instruction"] == mirrored


@pytest.mark.parametrize("named", ["action", "extra.action"])
def test_a_rule_serves_a_field_and_its_exact_twin(tmp_path, convert, named):
    convert(in_memory([{"action": [[0.1, 0.2]], "task": ["wipe"]}]))
    data = demoreel.open(tmp_path / "out")
    (episode,) = edit.mirror(data, spec_file(tmp_path, f"fields.{named}.signs = [1, -1]"))
    assert episode["extra.action"][0].tolist() == [0.1, -0.2]
    assert episode["action"][0].tolist() == np.float32([0.1, -0.2]).tolist()
    assert edit.mirror(data, "aloha", keep=named)[0]["extra.action"][0].tolist() == [0.1, 0.2]
