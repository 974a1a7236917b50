"""Each rule that a trainer's loader has, as a test of `prepare`'s files and of `check --for`."""

import ast
import json
import math
import shlex
from collections import Counter
from dataclasses import replace
from itertools import product

import av
import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from scipy.spatial.transform import Rotation

import demoreel
from demoreel import edit
from demoreel.cli.main import commands
from demoreel.trainers.lerobot import eval_split
from support import hdf5_files, zarr_buffers
from support.memory import in_memory, numbered, numbered_episode
from support.painted import read_paint
from support.trainer_sources import LENGTHS, TRAINING, joints, motions, one_arm, poses, two_arms

SHORT = (4, 3, 5, 3, 4, 3)
ONE = ("cam_high",)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def prepare(source, destination, trainer, **options):
    return demoreel.prepare(source, destination, trainer, workers=1, quiet=True, **options)


def write(source, destination, format, **options):
    demoreel.write(source, destination, format, workers=1, quiet=True, **options)
    return destination


def check(source, trainer, **options):
    return demoreel.check(source, trainer=trainer, workers=1, quiet=True, **options)


def refusals(source, trainer):
    return "\n".join(f.text for f in check(source, trainer).errors if f.code == "trainer-refuses")


def load(path):
    return json.loads(path.read_text())


def constants(folder):
    """The literals that the generated configuration assigns."""
    (file,) = folder.rglob("prepared_config.py")
    found = {}
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Assign) and isinstance(
            node.value, ast.Constant | ast.List | ast.Dict
        ):
            try:
                found[ast.unparse(node.targets[0])] = ast.literal_eval(node.value)
            except ValueError:
                found[ast.unparse(node.targets[0])] = ast.unparse(node.value)
    return found


def assert_summary(found, rows, names=("mean", "std", "min", "max", "q01", "q99")):
    rows = np.asarray(rows, float)
    for name in names:
        is_quantile = name[1:].isdigit()
        wanted = (
            np.quantile(rows, int(name[1:]) / 100, 0) if is_quantile else getattr(rows, name)(0)
        )
        np.testing.assert_allclose(found[name], wanted, atol=1e-5, rtol=1e-5, err_msg=name)


def change_json(path, change):
    content = load(path)
    change(content)
    path.write_text(json.dumps(content))


@pytest.mark.parametrize(
    ("trainer", "format"),
    [
        *(("lerobot", "lerobot"), ("openpi", "lerobot-v2.1"), ("gr00t", "lerobot-v2.1")),
        *(("act", "aloha"), ("act++", "aloha"), ("diffusion-policy", "zarr"), ("umi", "zarr")),
    ],
)
def test_a_plain_copy_with_held_out_episodes_fails(trainer, format, out):
    write(two_arms(SHORT, {"train": range(5), "val": [5]}, lambda _: "fold", ONE), out, format)
    assert "would train on the 1 episode of val" in refusals(out, trainer)


def test_lerobots_share_is_found_whenever_there_is_one():
    for kept, held in product(product(range(7), repeat=2), product(range(4), repeat=2)):
        training, validation = (["a"] * a + ["b"] * b for a, b in (kept, held))
        totals, wanted = Counter(training + validation), Counter(validation)

        def fits(share, totals=totals, wanted=wanted):
            return all(math.ceil(n * share) == wanted[task] for task, n in totals.items())

        share = eval_split(training, validation)
        exists = bool(validation) and any(fits(step / 200) for step in range(1, 200))
        assert fits(share) if exists else share is None


def test_lerobot_validates_on_the_last_episodes_with_training_statistics(out):
    report = prepare(two_arms(task=lambda _: "fold", cameras=ONE), out, "lerobot")
    assert "--dataset.eval_split=0.2 --eval_steps=" in report.command
    assert load(out / "meta/info.json")["splits"] == {"train": "0:4", "val": "4:5"}
    stats = load(out / "meta/stats.json")
    assert_summary(stats["action"], np.vstack([joints(e, LENGTHS[e])[1] for e in TRAINING]))
    assert np.shape(stats["observation.images.cam_high"]["mean"]) == (3, 1, 1)
    assert check(out, "lerobot").ok


def test_lerobot_leaves_validation_out_if_a_skipped_episode_spoils_the_share(out):
    episodes = [numbered_episode(e, 3, cameras=ONE) for e in (0, 1, 3, 4)]
    episodes[3]["action"][1] = np.nan
    data = in_memory(episodes, splits={"train": [0, 1], "val": [2, 3]})
    assert "--dataset.episodes=[0,1]" in prepare(data, out, "lerobot", skip_bad=True).command


def test_openpi_gets_its_gripper_and_the_statistics_of_relative_chunks(out):
    prepare(two_arms(), out, "openpi")
    chunks, states = [], []
    for episode in TRAINING:
        state, action = joints(episode, LENGTHS[episode])
        for rows in (state, action):
            rows[:, [6, 13]] = 1 - rows[:, [6, 13]]
        states += list(state)
        for step, start in enumerate(state * ([1] * 6 + [0] + [1] * 6 + [0])):
            chunks += [action[min(step + k, len(action) - 1)] - start for k in range(50)]
    stats = load(out / "norm_stats.json")["norm_stats"]
    assert_summary(stats["actions"], chunks, ("mean", "std", "q01", "q99"))
    assert_summary(stats["state"], states, ("mean", "std", "q01", "q99"))
    config = constants(out)
    assert config["DELTA_MASK"] == ([True] * 6 + [False]) * 2
    assert [key.rpartition(".")[2] for key in config["VIEWS"].values()] == [
        *("cam_high", "cam_left_wrist", "cam_right_wrist")
    ]


def test_openpi_refuses_what_it_cannot_know_or_load(out):
    with pytest.raises(demoreel.UsageError, match=r"what each action value means.*embodiment"):
        prepare(numbered(), out, "openpi")
    assert "at most 32 action values, and this has 33" in refusals(numbered(width=33), "openpi")
    slow = replace(two_arms((3, 4), {}, cameras=ONE), fps=0.002)
    assert "over 1,024 s, and this has 1,500 (in 1 episode: 1)" in refusals(slow, "openpi")
    assert "this goes from 1 open to 0 closed" in refusals(slow, "openpi")


def test_openpi_turns_degrees_into_radians(out):
    episode = numbered_episode(0, 3, cameras=ONE)
    episode["action"] = episode["observation/state"] = np.tile([180.0] * 5 + [100], (3, 1))
    prepare(edit.set_embodiment(in_memory([episode]), "so101"), out, "openpi")
    assert demoreel.open(out)[0]["action"][0] == pytest.approx([np.pi] * 5 + [0])


def test_openpi_cannot_read_the_list_type_of_newer_datasets(out, tmp_path):
    prepare(two_arms(SHORT[:2], {}, cameras=ONE), out, "openpi")
    file = out / "data/chunk-000/episode_000001.parquet"
    declared = json.dumps({"info": {"features": {"action": {"_type": "List"}}}})
    pq.write_table(pq.read_table(file).replace_schema_metadata({"huggingface": declared}), file)
    assert "List type" in refusals(out, "openpi")
    prepare(out, tmp_path / "again", "openpi")
    assert check(tmp_path / "again", "openpi").ok


def test_a_plain_v2_copy_suits_gr00t_until_its_metadata_is_wrong(out):
    write(two_arms(SHORT[:2], {}, cameras=ONE), out, "lerobot-v2.1")
    assert check(out, "gr00t-n1.5").ok
    assert {len(v) for v in load(out / "meta/stats.json")["action"].values()} == {14}
    change_json(out / "meta/stats.json", lambda stats: stats["action"].update(count=[7]))
    assert "fails on count" in refusals(out, "gr00t-n1.5")
    assert not refusals(out, "gr00t-n1.7")
    modality = out / "meta/modality.json"
    change_json(modality, lambda content: content["video"].update(side={}))
    assert "its camera side is no video" in refusals(out, "gr00t-n1.7")
    change_json(modality, lambda content: content["state"]["left_arm"].update(end=15))
    assert "state.left_arm lies outside" in refusals(out, "gr00t-n1.7")
    prepare(out, out.with_name("fixed"), "gr00t")
    assert check(out.with_name("fixed"), "gr00t").ok


def test_gr00t_keeps_a_users_valid_modality_file(out, tmp_path):
    source = write(two_arms(SHORT[:2], {}, cameras=ONE), tmp_path / "source", "lerobot-v2.1")
    renamed = {"mine": {"original_key": "observation.images.cam_high"}}
    change_json(source / "meta/modality.json", lambda content: content.update(video=renamed))
    prepare(source, out, "gr00t-n1.5")
    assert constants(out)["video_keys"] == ["video.mine"]


@pytest.mark.parametrize(("trainer", "codec"), [("gr00t-n1.5", "h264"), ("gr00t-n1.7", "av1")])
def test_av1_is_copied_only_where_gr00t_decodes_it(trainer, codec, out, tmp_path):
    source = edit.resize(two_arms((3,), {}, cameras=ONE), (64, 64))
    source = write(source, tmp_path / "av1", "lerobot-v2.1", codec="av1")
    assert ("AV1" in refusals(source, trainer)) == (codec == "h264")
    prepare(source, out, trainer)
    with av.open(str(next(out.rglob("*.mp4")))) as video:
        assert video.streams.video[0].codec.canonical_name == codec


def test_gr00t_gets_videos_of_image_columns(out, tmp_path):
    source = write(two_arms((3,), {}, cameras=ONE), tmp_path / "in", "lerobot-v2.1", images=True)
    assert "mp4" in refusals(source, "gr00t-n1.7")
    prepare(source, out, "gr00t-n1.7")
    assert check(out, "gr00t-n1.7").ok


def test_gr00t_gets_groups_and_statistics_for_each_step_of_a_relative_chunk(out):
    prepare(two_arms(cameras=ONE), out, "gr00t")
    assert constants(out)["RELATIVE"] == {"left_arm": "left_arm", "right_arm": "right_arm"}
    assert load(out / "meta/modality.json")["action"]["right_gripper"] == {"start": 13, "end": 14}
    chunks = []
    for state, action in (joints(episode, LENGTHS[episode]) for episode in TRAINING):
        chunks += [action[s : s + 16, 7:13] - state[s, 7:13] for s in range(len(state) - 15)]
    assert_summary(load(out / "meta/relative_stats.json")["right_arm"], chunks)


@pytest.mark.parametrize(("trainer", "steps"), [("gr00t", 16), ("openvla-oft", 25)])
def test_an_episode_shorter_than_a_chunk_is_not_dropped_in_silence(trainer, steps, out):
    with pytest.raises(demoreel.DemoreelError, match=f"under {steps} steps, and this has 9"):
        prepare(two_arms((26, 9), {}, cameras=ONE), out, trainer)


def test_openvla_gets_motions_a_gripper_of_1_open_and_training_statistics(out):
    prepare(one_arm(), out, "openvla")
    data = demoreel.open(out)
    np.testing.assert_allclose(data[1]["action"][:], motions(2), atol=1e-4)
    assert data.schema["action"].dtype == data.schema["observation/state"].dtype == np.float32
    stats = load(out / "training/dataset_statistics.json")
    assert_summary(stats["action"], np.vstack([motions(episode) for episode in TRAINING]))
    assert (stats["num_transitions"], stats["num_trajectories"]) == (116, 4)
    assert "'primary': 'front'" in constants(out)["configs.OXE_DATASET_CONFIGS[NAME]"]


def test_openvla_keeps_robomimics_motion_and_turns_its_gripper(out, tmp_path):
    source = demoreel.open(hdf5_files.write_robomimic(tmp_path / "in.hdf5"), embodiment="robomimic")
    prepare(edit.set_task(source, "lift"), out, "openvla")
    recorded = hdf5_files.numbers(0, 5, 7)
    wanted = np.hstack([recorded[:, :6], (1 - recorded[:, 6:]) / 2])
    np.testing.assert_allclose(demoreel.open(out)[0]["action"][:], wanted, atol=1e-6)


def test_openvla_gets_the_gripper_last(out):
    prepare(edit.select_dimensions(one_arm(), ["action[7,3:7,0:3]"]), out, "openvla")
    np.testing.assert_allclose(demoreel.open(out)[0]["action"][:], motions(0), atol=1e-4)


def test_openvla_refuses_joints_a_folder_that_tfds_cannot_name_and_undecoded_floats(out):
    with pytest.raises(demoreel.UsageError, match="pose of joint targets"):
        prepare(two_arms(SHORT), out, "openvla")
    with pytest.raises(demoreel.UsageError, match="Call the output my_demos"):
        prepare(one_arm(SHORT), out.with_name("My-Demos"), "openvla")
    write(one_arm(SHORT), out.with_name("my-demos"), "rlds", names="source")
    text = refusals(out.with_name("my-demos"), "openvla")
    assert "action would arrive as a string" in text
    assert "the folder my_demos/<version>" in text


def test_the_episodes_that_octo_and_openvla_would_hold_out_are_named_val(out):
    prepare(one_arm((2,) * 3, {}), out, "octo")
    assert {k: list(v) for k, v in demoreel.open(out).splits.items()} == {
        "train": [0, 1],
        "val": [2],
    }
    assert set(load(out / "training/dataset_statistics.json")["action"]) >= {"p01", "p99"}
    assert "two episodes" in refusals(one_arm((2,), {}), "octo")
    prepare(one_arm((2,) * 12, {}), out, "openvla", overwrite=True)
    assert load(out / "training/dataset_statistics.json")["num_trajectories"] == 11


def test_steps_without_motion_are_counted_for_openvla(out):
    episode = numbered_episode(0, 4, cameras=ONE)
    episode["action"] = np.array([[0.0] * 7, [0.0] * 6 + [1], [0.0] * 6 + [1], [0.1] * 7])
    report = prepare(edit.set_embodiment(in_memory([episode]), "bridge"), out, "openvla")
    assert any("in 2 training steps of 4 the action is no motion" in n.text for n in report.notes)


@pytest.mark.parametrize(
    ("cameras", "folder", "mixture"),
    [(None, "towels", "aloha_towels"), (("top", "wrist"), "aloha_towels", "robot_towels")],
)
def test_oft_gets_a_name_that_selects_its_views(cameras, folder, mixture, tmp_path):
    prepare(two_arms(SHORT, cameras=cameras), tmp_path / folder, "openvla-oft")
    config = constants(tmp_path)
    assert (config["MIXTURE"], config["constants.ACTION_DIM"]) == (mixture, 14)
    assert config["constants.NUM_ACTIONS_CHUNK"] == min(SHORT)


def test_act_gets_raw_frames_numbered_files_and_a_derived_velocity(out, tmp_path):
    source = hdf5_files.write_aloha(tmp_path / "aloha", (3, 3), base=True)
    assert "never decodes JPEG" in refusals(source, "act")
    assert check(source, "act++").ok
    data = edit.drop(demoreel.open(source), "qvel")
    assert "observations/qvel" in refusals(data, "act++")
    report = prepare(edit.mirror(data, keep_original=True), out, "act")
    assert any("qvel is derived" in note.text for note in report.notes)
    assert sorted(file.name for file in out.glob("*.hdf5")) == [
        f"episode_{n}.hdf5" for n in range(4)
    ]
    with h5py.File(out / "episode_1.hdf5") as file:
        assert not file.attrs["compress"]
        assert read_paint(file["observations/images/cam_high"][2])[:2] == (1, 2)
        assert (file["action"].shape, file["base_action"].shape) == ((3, 14), (3, 2))
        np.testing.assert_allclose(file["observations/qvel"], np.full((3, 14), 50 / 8), 1e-4)
    assert "PaddedDataset" not in (out / "training/prepared_config.py").read_text()
    (out / "episode_0.hdf5").rename(out / "mirror_episode_0.hdf5")
    assert "there is no episode_0.hdf5" in refusals(out, "act")


def test_act_pads_unequal_episodes_and_takes_only_14_joints(out):
    prepare(two_arms(cameras=ONE), out, "act")
    assert "PaddedDataset" in (out / "training/prepared_config.py").read_text()
    actions = np.vstack([joints(episode, LENGTHS[episode])[1] for episode in TRAINING])
    stats = load(out / "training/dataset_stats.json")
    np.testing.assert_allclose(stats["action_std"], actions.std(axis=0, ddof=1), 1e-5)
    assert "takes 14 action values, and this has 3" in refusals(numbered(), "act")


def test_diffusion_policy_gets_shape_meta_for_the_buffers_keys(out):
    prepare(two_arms(SHORT, cameras=ONE), out, "diffusion-policy")
    assert load(out / "training/task/prepared.yaml")["shape_meta"] == {
        "obs": {
            "cam_high": {"shape": [3, 40, 40], "type": "rgb"},
            "state": {"shape": [14], "type": "low_dim"},
        },
        "action": {"shape": [14]},
    }
    config = constants(out)
    arrays = [*config["CAMERAS"].values(), *config["VECTORS"].values()]
    assert all((out / "data" / name / ".zarray").is_file() for name in arrays)
    assert config["TRAINING_EPISODES"] == 4
    blind = in_memory([{"action": np.ones((3, 2))}])
    assert "a camera or a state" in refusals(blind, "diffusion-policy")


def test_diffusion_policy_gets_uint8_frames_of_a_buffer_of_floats(out, tmp_path):
    frames = np.moveaxis(zarr_buffers.frames((3, 4)), -1, 1).astype(np.float32) / 255
    arrays = {"img": frames, "action": zarr_buffers.counters((3, 4))}
    zarr_buffers.write_buffer(tmp_path / "floats.zarr", (3, 4), arrays)
    prepare(tmp_path / "floats.zarr", out, "diffusion-policy")
    stored = load(out / "data" / constants(out)["CAMERAS"]["img"] / ".zarray")
    assert (stored["dtype"], stored["shape"]) == ("|u1", [7, 40, 40, 3])


def test_umi_gets_absolute_poses_in_metres_and_each_episodes_start(out):
    source = edit.to_action_space(one_arm(SHORT), "offset,tool")
    episode = demoreel.open(prepare(source, out, "umi").written.destination)[1]
    state, action = (
        np.hstack([v[:, :3] / 1000, Rotation.from_quat(v[:, 3:7]).as_rotvec(), v[:, 7:] < 0])
        for v in poses(2, SHORT[2])
    )
    np.testing.assert_allclose(episode["action"][:], action, atol=1e-6)
    np.testing.assert_allclose(episode["robot0_eef_pos"][:], state[:, :3], atol=1e-6)
    np.testing.assert_allclose(episode["robot0_demo_start_pose"][4], state[0, :6], atol=1e-6)
    assert episode["camera0_rgb"][0].shape == (224, 224, 3)


def test_umis_refusal_names_what_the_state_lacks(out):
    source = edit.select_dimensions(one_arm(), ["observation/state[0:7]"])
    with pytest.raises(demoreel.UsageError, match=r"known as the gripper\. .*drafts one\.$"):
        prepare(source, out, "umi")


def test_umis_own_buffer_is_taken_as_it_is(out, tmp_path):
    source = zarr_buffers.write_umi(tmp_path / "umi", size=(224, 224))
    assert not refusals(source, "umi")
    written = prepare(source, tmp_path / "copy.zarr.zip", "umi").written
    assert set(demoreel.open(written.destination).schema) == set(demoreel.open(source).schema)
    assert (tmp_path / "copy.zarr.zip.demoreel/training/task/prepared.yaml").is_file()


def test_robomimic_gets_filter_keys_and_scales_wide_actions(out, tmp_path):
    source = hdf5_files.write_robomimic(tmp_path / "in.hdf5", masks={"train": [0, 2], "valid": [1]})
    assert "from -1 to 1, and these go further (in 1 episode: 2)" in refusals(source, "robomimic")
    assert "hdf5_filter_key is train" in str(check(source, "robomimic"))
    prepare(source, out, "robomimic")
    config = load(out / "training/bc.json")
    keys = [config["train"][f"hdf5_{kind}filter_key"] for kind in ("", "validation_")]
    assert keys == ["train", "valid"]
    assert config["train"]["action_config"] == {"actions": {"normalization": "min_max"}}
    seen = config["observation"]["modalities"]["obs"]
    with h5py.File(out / "demo.hdf5") as file:
        assert {*seen["rgb"], *seen["low_dim"]} == set(file["data/demo_0/obs"])
    assert not [f for f in check(out, "robomimic").findings if f.code.startswith("trainer")]


def follow(command, **placeholders):
    """Run what `check` prints, and return the last output's name."""
    for step in command.split(" && "):
        words = [placeholders.get(word, word) for word in shlex.split(step)]
        result = CliRunner().invoke(commands, [*words[1:], "--workers=1"])
        assert result.exit_code == 0, result.output
    return words[3]


@pytest.mark.parametrize("trainer", ["lerobot", "openpi", "gr00t", "openvla-oft", "act++"])
def test_the_printed_command_gets_there(trainer, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = write(two_arms(SHORT, task=None, cameras=ONE), tmp_path / "my demos", "zarr")
    after = check(follow(check(source, trainer).command, TEXT="fold"), trainer)
    assert (after.ok, after.command) == (True, None), str(after)


def test_the_printed_command_reads_the_source_as_the_check_did(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pattern = f"{hdf5_files.write_aloha(tmp_path / 'aloha')}/episode_[02].hdf5"
    command = check(pattern, "lerobot", fps=12.5, robot="my arm", bgr=["none"]).command
    copy = demoreel.open(follow(command))
    assert (len(copy), copy.fps, copy.robot) == (2, 12.5, "my arm")
    assert "--bgr none" in command
    assert check(edit.trim(demoreel.open(pattern), 1), "lerobot").command is None
    assert check(pattern, "openvla").command is None


def test_the_printed_repair_names_a_format_where_it_must(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for episode, value in enumerate((1.0, np.nan)):
        arrays = {"action": np.full((4, 2), value), "state": np.ones((4, 2))}
        hdf5_files.write_file(tmp_path / f"own/{episode}.hdf5", arrays)
    report = check(follow(check("own", "lerobot").command, HZ="10"), "lerobot")
    assert (report.ok, report.episodes) == (True, 1)


def test_the_printed_command_also_meets_the_needs_behind_the_first(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ("action/arm", "action/hand", "obs/joint_pos", "obs/gripper")
    arrays = {name: np.arange(8.0).reshape(4, 2) for name in names}
    hdf5_files.write_file(tmp_path / "own/0.hdf5", arrays | {"obs/image": frames_of(4)})
    assert check(follow(check("own", "lerobot").command, HZ="10"), "lerobot").ok
    assert "--state obs/joint_pos,obs/gripper" in check("own", "lerobot").command
    report = check("own", "act")
    assert report.command is None
    assert "takes 14 action values, and this has 4" in str(report)
    # What OpenVLA makes of the action depends on an embodiment that is yet to be given.
    assert check("own", "openvla").command is None


def frames_of(steps):
    return np.zeros((steps, 40, 40, 3), np.uint8)


def test_the_printed_command_leaves_episodes_and_a_camera_to_train_on(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    splits = {"train": [0, 2], "val": [1]}
    short = write(two_arms((3, 26, 3), splits, cameras=ONE), tmp_path / "short", "zarr")
    assert check(short, "gr00t").command is None
    blank = write(two_arms((3,) * 3, splits, lambda e: "a" * (e == 1), ONE), "blank", "zarr")
    assert check(follow(check(blank, "openpi").command, TEXT="fold"), "openpi").ok
    # Octo validates on the last episode, which is the only one with an instruction.
    last = write(one_arm((3, 3), {}, lambda e: "a" * e), "last", "zarr")
    assert "--task TEXT" in check(last, "octo").command
    episodes = [numbered_episode(e, 3, cameras=[name]) for e, name in enumerate(("top", "wrist"))]
    assert check(write(in_memory(episodes), "apart.hdf5", "robomimic"), "gr00t").command is None


def test_the_printed_destination_is_free_and_outside_the_source(tmp_path, monkeypatch):
    monkeypatch.chdir(write(two_arms(SHORT[:2], {}, cameras=ONE), tmp_path / "demos", "zarr"))
    first, second = (follow(check(".", "lerobot").command) for _ in range(2))
    assert (first, second) == (str(tmp_path / "demos_lerobot"), str(tmp_path / "demos_lerobot_2"))


def test_no_note_suggests_an_option_that_gr00t_refuses(out):
    notes = prepare(two_arms((3,), {}, cameras=ONE), out, "gr00t").notes
    assert any("re-encoded with loss" in note.text for note in notes)
    assert not [note for note in notes if "images" in note.text.replace(".images.", "")]


def test_an_outside_camera_in_a_wrists_view_is_pointed_out(out):
    notes = prepare(two_arms((3,), {}, cameras=("top", "wrist", "side")), out, "openpi").notes
    (text,) = (note.text for note in notes if "by the cameras' names" in note.text)
    assert "no name marks observation/side as a wrist camera" in text
