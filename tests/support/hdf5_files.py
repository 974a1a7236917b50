"""Painted HDF5 datasets, written with plain h5py the way their recorders write them.

Episode e, step s, camera c shows `paint(e, s, c)`, and its vectors hold `numbers(e, ...)`.
"""

import json

import h5py
import numpy as np

from support.painted import encode, paint

ALOHA_CAMERAS = ("cam_high", "cam_left_wrist", "cam_right_wrist")
ROBOMIMIC_CAMERAS = ("agentview_image", "robot0_eye_in_hand_image")
ENV_ARGS = {"env_name": "Lift", "type": 1, "env_kwargs": {"control_freq": 20}}


def numbers(episode, length, width, offset=0, dtype=np.float64):
    """Value k of step s is episode + s / 8 + k / 1000 + offset, which float32 cannot hold."""
    return (episode + np.arange(length)[:, None] / 8 + np.arange(width) / 1000 + offset).astype(
        dtype
    )


def frames(episode, length, camera=0, size=(40, 40)):
    painted = [paint(episode, step, camera, *size) for step in range(length)]
    return np.array(painted, np.uint8).reshape(length, *size, 3)


def jpegs(pixels, swapped=True):
    """`swapped` is what `cv2.imencode` makes of RGB arrays."""
    return [encode(np.ascontiguousarray(p[..., ::-1] if swapped else p)) for p in pixels]


def padded(files, width=None):
    width = width or max(map(len, files))
    return np.array([np.frombuffer(data.ljust(width, b"\0"), np.uint8) for data in files])


def write_file(path, arrays, attrs=None, **storage):
    """`arrays` by path. `attrs` maps a group's path to its attributes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file.create_dataset(name, data=values, **(storage if np.ndim(values) else {}))
        for name, values in (attrs or {}).items():
            (file[name] if name in file else file.create_group(name)).attrs.update(values)
    return path


def write_aloha_episode(
    path,
    episode,
    length,
    *,
    compress=True,
    swapped=True,
    cameras=ALOHA_CAMERAS,
    size=(48, 64),
    base=False,
    sim=False,
):
    """qpos has offset 0, qvel 10, effort 20, action 30 and base_action 40."""
    names = ("observations/qpos", "observations/qvel", "observations/effort", "action")
    arrays = {n: numbers(episode, length, 14, 10 * k, np.float32) for k, n in enumerate(names)}
    if base:
        arrays["base_action"] = numbers(episode, length, 2, 40, np.float32)
    pictures = {
        f"observations/images/{name}": frames(episode, length, camera, size)
        for camera, name in enumerate(cameras)
    }
    if compress and cameras:
        files = {name: jpegs(pixels, swapped) for name, pixels in pictures.items()}
        sizes = np.array([list(map(len, camera)) for camera in files.values()])
        arrays["compress_len"] = sizes.astype(np.float32)
        pictures = {name: padded(camera, sizes.max()) for name, camera in files.items()}
    write_file(path, arrays, {"/": {"sim": sim, **({"compress": True} if compress else {})}})
    with h5py.File(path, "a") as file:
        for name, values in pictures.items():
            file.create_dataset(name, data=values, chunks=(1, *values.shape[1:]))
    return path


def write_aloha(folder, lengths=(5, 3, 4), **options):
    for episode, length in enumerate(lengths):
        write_aloha_episode(folder / f"episode_{episode}.hdf5", episode, length, **options)
    return folder


def write_robomimic(
    path,
    lengths=(5, 3, 4),
    *,
    demos=None,
    cameras=ROBOMIMIC_CAMERAS,
    size=(40, 40),
    next_obs=True,
    masks=None,
    env_args=ENV_ARGS,
    **storage,
):
    """`demos` are the numbers in the names, and in the paint. `masks` list such numbers.

    actions have offset 0, states 10, robot0_eef_pos 20 and robot0_gripper_qpos 30.
    """
    arrays, attrs = {}, {"data": {"total": sum(lengths)}}
    if env_args is not None:
        attrs["data"]["env_args"] = json.dumps(env_args)
    for demo, length in zip(demos or range(len(lengths)), lengths, strict=True):
        seen = {name: frames(demo, length + 1, c, size) for c, name in enumerate(cameras)}
        seen["robot0_eef_pos"] = numbers(demo, length + 1, 3, 20)
        seen["robot0_gripper_qpos"] = numbers(demo, length + 1, 2, 30)
        found = {
            "actions": numbers(demo, length, 7),
            "states": numbers(demo, length, 9, 10),
            "rewards": np.arange(length) / 4,
            "dones": (np.arange(length) == length - 1).astype(np.int64),
            **{f"obs/{name}": values[:-1] for name, values in seen.items()},
            **{f"next_obs/{name}": values[1:] for name, values in seen.items() if next_obs},
        }
        arrays |= {f"data/demo_{demo}/{name}": values for name, values in found.items()}
        attrs[f"data/demo_{demo}"] = {"num_samples": length, "model_file": f"<mujoco {demo}/>"}
    write_file(path, arrays, attrs, **storage)
    with h5py.File(path, "a") as file:
        for name, members in (masks or {}).items():
            file[f"mask/{name}"] = np.array([f"demo_{demo}" for demo in members], "S")
    return path


def write_libero(path, lengths=(5, 3), instruction="put the bowl on the plate", size=(40, 40)):
    """Frames are stored bottom row first."""
    problem = {"problem_name": "p", "domain_name": "robosuite", "language_instruction": instruction}
    arrays = {}
    attrs = {
        "data": {
            "env_args": json.dumps(ENV_ARGS),
            "problem_info": json.dumps(problem),
            "macros_image_convention": "opengl",
            "num_demos": len(lengths),
            "total": sum(lengths),
        }
    }
    for demo, length in enumerate(lengths):
        last = (np.arange(length) == length - 1).astype(np.uint8)
        found = {
            "actions": numbers(demo, length, 7),
            "states": numbers(demo, length, 9, 10),
            "robot_states": numbers(demo, length, 9, 50),
            "rewards": last,
            "dones": last,
            "obs/agentview_rgb": frames(demo, length, 0, size)[:, ::-1],
            "obs/eye_in_hand_rgb": frames(demo, length, 1, size)[:, ::-1],
            "obs/ee_states": numbers(demo, length, 6, 20),
            "obs/gripper_states": numbers(demo, length, 2, 30),
            "obs/joint_states": numbers(demo, length, 7, 40),
        }
        arrays |= {f"data/demo_{demo}/{name}": values for name, values in found.items()}
        attrs[f"data/demo_{demo}"] = {"num_samples": length, "init_state": np.arange(9.0) + demo}
    return write_file(path, arrays, attrs)


def said(holder, kind=None):
    """The notes of a dataset, an episode or a report, as one text."""
    return "\n".join(note.text for note in holder.notes if kind in (None, note.kind))


def contents(path):
    """Every array and attribute of a file, as h5py reads it. Attributes are `path@name`."""
    found = {}

    def visit(name, member):
        found.update({f"{name}@{key}": value for key, value in member.attrs.items()})
        if isinstance(member, h5py.Dataset):
            found[name] = member[()]

    with h5py.File(path) as file:
        visit("", file)
        file.visititems(visit)
    return found
