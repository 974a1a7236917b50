"""The `aloha` and `robomimic` workloads: real robot footage, stored as their recorders do."""

import json

import av
import h5py
import numpy as np
import simplejpeg
from PIL import Image

ALOHA_CAMERAS = ("cam_high", "cam_left_wrist", "cam_right_wrist")
_FOOTAGE_FPS = 30


def _videos(samples, name):
    return sorted((samples / "lerobot" / name).rglob("*.mp4"))


def _footage(path, steps):
    """Images at 30 a second, played forwards and then backwards to fill `steps`."""
    with av.open(str(path)) as container:
        held = round(_FOOTAGE_FPS / container.streams.video[0].average_rate)
        frames = [frame for frame in container.decode(video=0) for _ in range(held)]
    return (frame.to_image() for frame in (frames + frames[::-1])[:steps])


def _panned(images, phase):
    """As a wrist camera would move."""
    for step, image in enumerate(images):
        left, top = (1 + np.sin(phase + step / 60)) * (80, 60)
        box = (left, top, left + 480, top + 360)
        yield image.resize((640, 480), Image.Resampling.BILINEAR, box=box)


def _create_aloha(path, numbers, cameras):
    sizes = np.array([[len(data) for data in files] for files in cameras.values()])
    with h5py.File(path, "w") as file:
        file.attrs["sim"], file.attrs["compress"] = False, True
        for name, values in numbers.items():
            file.create_dataset(name, data=values, dtype="float32")
        file.create_dataset("compress_len", data=sizes, dtype="float32")
        for name, files in cameras.items():
            shape = (len(files), sizes.max())
            rows = file.create_dataset(name, shape, "uint8", chunks=(1, shape[1]))
            for step, data in enumerate(files):
                rows[step] = np.frombuffer(data.ljust(shape[1], b"\0"), np.uint8)


def write_aloha(folder, samples, episodes=4, steps=400):
    folder.mkdir()
    humanoid, arm = _videos(samples, "g1_humanoid"), _videos(samples, "cr5")
    for number in range(episodes):
        rng = np.random.default_rng(number)
        views = (
            _footage(humanoid[number], steps),
            _panned(_footage(humanoid[number + 2], steps), rng.uniform(0, 2 * np.pi, 2)),
            _panned(_footage(arm[number], steps), rng.uniform(0, 2 * np.pi, 2)),
        )
        # The recorder hands RGB to an encoder that expects BGR.
        cameras = {
            f"observations/images/{name}": [
                simplejpeg.encode_jpeg(np.asarray(image), 50, "BGR", "420") for image in view
            ]
            for name, view in zip(ALOHA_CAMERAS, views, strict=True)
        }
        qvel = rng.normal(0, 0.2, (steps, 14))
        qpos = np.cumsum(qvel, axis=0) / 50
        numbers = {
            "observations/qpos": qpos,
            "observations/qvel": qvel,
            "observations/effort": rng.normal(0, 100, (steps, 14)),
            "action": qpos + rng.normal(0, 0.01, (steps, 14)),
            "base_action": rng.normal(0, 0.1, (steps, 2)),
        }
        _create_aloha(folder / f"episode_{number}.hdf5", numbers, cameras)


def recut_aloha(source, folder, episodes, steps, cameras):
    folder.mkdir()
    names = ["action", "base_action", *(f"observations/{n}" for n in ("qpos", "qvel", "effort"))]
    for number in range(episodes):
        with h5py.File(source / f"episode_{number}.hdf5") as file:
            order = np.arange(steps) % len(file["action"])
            numbers = {name: file[name][:][order] for name in names}
            footage = {}
            for rows in list(file["observations/images"].values())[-cameras:]:
                files = [row.tobytes().rstrip(b"\0") for row in rows]
                footage[rows.name] = [files[step] for step in order]
        _create_aloha(folder / f"episode_{number}.hdf5", numbers, footage)


def write_robomimic(folder, samples, demos=200, steps=100, side=84):
    folder.mkdir()
    clips = []
    for path in _videos(samples, "g1_humanoid") + _videos(samples, "cr5"):
        pairs = [
            (image.resize((side, side), box=(80, 0, 560, 480)), image.resize((160, 120)))
            for image in _footage(path, 2 * steps)
        ]
        clips.append([np.stack(view) for view in zip(*pairs, strict=True)])
    with h5py.File(folder / "image.hdf5", "w") as file:
        data = file.create_group("data")
        data.attrs["total"] = demos * steps
        arguments = {"env_name": "Lift", "type": 1, "env_kwargs": {"control_freq": 20}}
        data.attrs["env_args"] = json.dumps(arguments)
        for number in range(demos):
            rng = np.random.default_rng(number)
            start, phase = rng.integers(steps), rng.uniform(0, 2 * np.pi, 2)
            fixed, moving = clips[number % len(clips)][0], clips[(number + 5) % len(clips)][1]
            corners = ((1 + np.sin(phase + np.arange(steps)[:, None] / 20)) * (18, 38)).astype(int)
            wrist = [
                frame[top : top + side, left : left + side]
                for frame, (top, left) in zip(moving[start:], corners, strict=False)
            ]
            demo = data.create_group(f"demo_{number}")
            demo.attrs["num_samples"] = steps
            demo["actions"] = rng.uniform(-1, 1, (steps, 7))
            demo["states"] = rng.normal(0, 1, (steps, 32))
            demo["rewards"] = (np.arange(steps) == steps - 1).astype(float)
            demo["dones"] = (np.arange(steps) == steps - 1).astype(int)
            demo["obs/agentview_image"] = fixed[start : start + steps]
            demo["obs/robot0_eye_in_hand_image"] = np.stack(wrist)
            for name, size in (("eef_pos", 3), ("eef_quat", 4), ("gripper_qpos", 2)):
                demo[f"obs/robot0_{name}"] = rng.normal(0, 1, (steps, size))
        names = np.array([f"demo_{number}" for number in range(demos)], "S")
        file["mask/train"], file["mask/valid"] = names[demos // 10 :], names[: demos // 10]
