"""Prepare data for NVIDIA's Isaac GR00T N1.5, N1.6 and N1.7."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from demoreel.contract.options import WriteOptions
from demoreel.contract.outputs import sample_episodes
from demoreel.edit.auxiliary_files import set_aside
from demoreel.edit.converting import to_float32
from demoreel.formats.lerobot.names import ACTION, STATE
from demoreel.formats.lerobot.paths import MODALITY, STATS
from demoreel.media.codecs import CODECS
from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.embodiment import Group
from demoreel.model.errors import DamagedDataError, DemoreelError, UsageError
from demoreel.model.field import Role
from demoreel.model.notes import Note
from demoreel.model.schema import Schema
from demoreel.model.stored import VideoClip
from demoreel.storage.source_file import read_json_object
from demoreel.trainers import rules, scripts
from demoreel.trainers.splits import nothing_held_out
from demoreel.trainers.statistics import summarise_columns
from demoreel.trainers.trainer import Need, Setup, Trainer, TrainingData, Written

ACTION_HORIZON = 16
_EPISODES_TRIED = 8
_VECTORS = {"state": (Role.STATE, STATE), "action": (Role.ACTION, ACTION)}

_N15_CONFIG = '''\
"""GR00T N1.5's data config for this dataset. Importing it registers the config."""

import os
import pathlib

from gr00t.data.dataset import ModalityConfig
from gr00t.data.transform import concat, state_action, video
from gr00t.data.transform.base import ComposedModalityTransform
from gr00t.experiment.data_config import DATA_CONFIG_MAP, BaseDataConfig
from gr00t.model.transforms import GR00TTransform

HERE = pathlib.Path(__file__).resolve().parent


class DataConfig(BaseDataConfig):
    video_keys = $video
    state_keys = $state
    action_keys = $action
    language_keys = $language
    observation_indices = [0]
    action_indices = list(range($horizon))

    def modality_config(self):
        now, chunk = self.observation_indices, self.action_indices
        return {
            "video": ModalityConfig(delta_indices=now, modality_keys=self.video_keys),
            "state": ModalityConfig(delta_indices=now, modality_keys=self.state_keys),
            "action": ModalityConfig(delta_indices=chunk, modality_keys=self.action_keys),
            "language": ModalityConfig(delta_indices=now, modality_keys=self.language_keys),
        }

    def transform(self):
        steps = []
        for key in self.video_keys:  # One at a time, since cameras may differ in size.
            steps += [
                video.VideoToTensor(apply_to=[key]),
                video.VideoCrop(apply_to=[key], scale=0.95),
                video.VideoResize(apply_to=[key], height=224, width=224, interpolation="linear"),
                video.VideoColorJitter(
                    apply_to=[key], brightness=0.3, contrast=0.4, saturation=0.5, hue=0.08
                ),
                video.VideoToNumpy(apply_to=[key]),
            ]
        for keys in (self.state_keys, self.action_keys):
            modes = dict.fromkeys(keys, "min_max")
            steps += [
                state_action.StateActionToTensor(apply_to=keys),
                state_action.StateActionTransform(apply_to=keys, normalization_modes=modes),
            ]
        steps += [
            concat.ConcatTransform(
                video_concat_order=self.video_keys,
                state_concat_order=self.state_keys,
                action_concat_order=self.action_keys,
            ),
            GR00TTransform(
                state_horizon=len(self.observation_indices),
                action_horizon=len(self.action_indices),
                max_state_dim=64,
                max_action_dim=32,
            ),
        ]
        return ComposedModalityTransform(transforms=steps)


# With several GPUs, the script starts processes that import the config by this name.
NAME = "prepared_config:DataConfig"
DATA_CONFIG_MAP[NAME] = DataConfig()
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))
ARGUMENTS = ["--dataset-path", str(HERE.parent), "--data-config", NAME, "--output-dir", $output]
'''

_CONFIG = '''\
"""GR00T's modality config for this dataset. Importing it registers the config."""

from gr00t.configs.data.embodiment_configs import register_modality_config
from gr00t.data import types
from gr00t.data.embodiment_tags import EmbodimentTag

# meta/relative_stats.json is that of these groups and this horizon.
ACTION_HORIZON = $horizon
ACTIONS = $action
# The state's group that each relative action starts from.
RELATIVE = $relative


def action_config(key):
    return types.ActionConfig(
        rep=types.ActionRepresentation["RELATIVE" if key in RELATIVE else "ABSOLUTE"],
        type=types.ActionType.NON_EEF,
        format=types.ActionFormat.DEFAULT,
        state_key=RELATIVE.get(key),
    )


CONFIG = {
    "video": types.ModalityConfig([0], $video),
    "state": types.ModalityConfig([0], $state),
    "action": types.ModalityConfig(
        list(range(ACTION_HORIZON)), ACTIONS, action_configs=[action_config(k) for k in ACTIONS]
    ),
    "language": types.ModalityConfig([0], $language),
}
register_modality_config(CONFIG, embodiment_tag=EmbodimentTag.NEW_EMBODIMENT)
'''


def _modality_faults(content: Mapping[str, Any], schema: Schema) -> Iterator[str]:
    for section, (_, usual) in _VECTORS.items():
        if not content.get(section):
            yield f"it has no {section}"
        for name, entry in content.get(section, {}).items():
            field = schema.get(entry.get("original_key") or usual)
            if field is None or not 0 <= entry["start"] < entry["end"] <= field.size:
                yield f"its slice {section}.{name} lies outside the data"
    if not content.get("video"):
        yield "it has no camera"
    for name, entry in content.get("video", {}).items():
        field = schema.get(entry.get("original_key") or f"observation.images.{name}")
        if field is None or not field.video:
            yield f"its camera {name} is no video of the dataset"
    if not content.get("annotation"):
        yield "it has no annotation"
    for name, entry in content.get("annotation", {}).items():
        key = entry.get("original_key") or f"annotation.{name}"
        if key != "task_index" and key not in schema:
            yield f"its annotation {name} is no column of the dataset"


def _read_modality(dataset: Dataset) -> tuple[Mapping[str, Any], str | None]:
    """Return the file's content, and its first fault."""
    # A file that demoreel wrote and nobody has changed is not among the auxiliary files.
    path = dataset.side_files.get(MODALITY) or dataset.folder / MODALITY
    try:
        content = json.loads(path.read_bytes())
        return content, next(_modality_faults(content, dataset.schema), None)
    except OSError:
        return {}, "there is none"
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return {}, "it is malformed"


def _modality(dataset: Dataset) -> Iterator[Need]:
    if fault := _read_modality(dataset)[1]:
        yield Need(f"it needs a {MODALITY} that fits the data, and {fault}")


def _own_modality(dataset: Dataset) -> Iterator[Need]:
    """Keep the user's file only if the configuration and the statistics can be made from it."""
    if MODALITY not in dataset.side_files:
        return
    content, fault = _read_modality(dataset)
    for section, (role, usual) in () if fault else _VECTORS.items():
        columns = {entry.get("original_key") or usual for entry in content[section].values()}
        if columns != {usual} or dataset.schema.vectors[role].parts != (usual,):
            fault = f"its {section} is not the dataset's"
    if fault:
        reason = f"is written anew, as {fault}"
        yield Need(reason, partial(set_aside, name=MODALITY, reason=reason), severity=None)


def _groups(dataset: Dataset) -> Iterator[Need]:
    if not rules.is_described(dataset.schema):
        yield Need(
            "without groups for arms and grippers, it cannot make the arms' actions relative",
            remedy="Describe them with --embodiment NAME or FILE",
            severity="warning",
        )


def _float32(dataset: Dataset) -> Iterator[Need]:
    # Joining the vectors casts them, and keeps a full-precision copy.
    parts = [*dataset.schema.parts(Role.STATE), *dataset.schema.parts(Role.ACTION)]
    wide = [
        part.name for part in parts if part.name in (STATE, ACTION) and part.dtype == np.float64
    ]
    if wide and dataset.format.startswith("lerobot"):
        names = " and ".join(wide)
        done = "the state and the action are rounded to float32"
        yield Need(f"its guide asks for {names} as float32", to_float32, done, severity="warning")


def _codecs(dataset: Dataset) -> set[str | None]:
    """Return the codecs of the cameras in a few episodes, with None for what is no video."""
    cameras = dataset.schema.with_role(Role.CAMERA)
    codecs: set[str | None] = {None for camera in cameras if not camera.video}
    videos = [camera.name for camera in cameras if camera.video]
    for episode in sample_episodes(dataset, _EPISODES_TRIED) if videos else ():
        for name in filter(episode.__contains__, videos):
            with suppress(DamagedDataError):
                clip = episode[name].stored()
                if isinstance(clip, VideoClip) and (packets := clip.packets()):
                    codecs.add(packets.stream.codec)
    return codecs


def _videos(takes_av1: bool, dataset: Dataset) -> Iterator[Need]:
    codecs = _codecs(dataset)
    if None in codecs:
        yield Need("it needs cameras stored as mp4")
    if "av1" in codecs and not takes_av1:
        yield Need("decord, which is N1.5's video backend, cannot read this AV1 video")


def _options(takes_av1: bool, dataset: Dataset, options: WriteOptions) -> WriteOptions:
    if options.codec == "av1" and not takes_av1:
        raise UsageError("GR00T N1.5 cannot read AV1. Use --codec h264, or --for gr00t-n1.7.")
    if options.images:
        raise UsageError("GR00T reads cameras only as mp4 files. Leave out --images.")
    if options.codec in CODECS:
        return options
    codecs = _codecs(dataset)
    must_encode = (None in codecs and options.native) or ("av1" in codecs and not takes_av1)
    if must_encode and options.codec:
        raise UsageError(f"GR00T needs these cameras as H.264. Leave out --codec {options.codec}.")
    return replace(options, codec="h264") if must_encode else options


def _statistics_by_dimension(dataset: Dataset) -> Iterator[Need]:
    with suppress(DemoreelError):
        path = dataset.folder / STATS
        stats = read_json_object(path) if path.is_file() else {}
        if any(isinstance(stats.get(k), dict) and "count" in stats[k] for k in (STATE, ACTION)):
            yield Need(f"N1.5 indexes every entry of {STATS} by dimension, and fails on count")


def _relative(schema: Schema) -> list[tuple[Group, Group]]:
    """Return the action's groups that are trained as relative, each with the state's group."""
    pairs = ((group, rules.measured_by(schema, group)) for group in schema.groups(Role.ACTION))
    return [(group, state) for group, state in pairs if state and group.kind == "joint"]


def _chunks(data: TrainingData, group: Group, state: Group, horizon: int) -> Iterator[Array]:
    """Yield (chunk step, dimension) x samples, for the chunks that lie wholly in an episode."""
    for episode in data.episodes():
        count = len(episode.action) - horizon + 1
        chunks = sliding_window_view(episode.action[:, group.span], count, axis=0)
        yield (chunks - episode.state[:count, state.span].T).reshape(-1, count)


def _statistics(data: TrainingData) -> dict[str, Any]:
    horizon = min(ACTION_HORIZON, *data.lengths)
    count = sum(length - horizon + 1 for length in data.lengths)
    found = {}
    for group, state in _relative(data.schema):
        summary = summarise_columns(_chunks(data, group, state, horizon), count)
        found[group.name] = {k: v.reshape(horizon, -1).tolist() for k, v in summary.items()}
    return found


def _modality_of(written: Written) -> tuple[dict[str, Any], list[str]]:
    """Return the output's modality file, and the key of its instruction."""
    content = json.loads((written.root / MODALITY).read_bytes())
    names = sorted(content["annotation"], key=lambda name: "task_description" not in name)
    return content, [f"annotation.{names[0]}"]


def _output(written: Written) -> str:
    return f"checkpoints/{scripts.identifier(written.path.name)}"


def _configure_n15(written: Written) -> Setup:
    modality, language = _modality_of(written)
    keys = {kind: [f"{kind}.{name}" for name in modality[kind]] for kind in ("video", *_VECTORS)}
    config = scripts.python_file(
        _N15_CONFIG, **keys, language=language, horizon=ACTION_HORIZON, output=_output(written)
    )
    files = {scripts.CONFIG: config, **scripts.launcher("GR00T", "scripts/gr00t_finetune.py")}
    return Setup(files, scripts.launch(written))


def _configure(model: str, written: Written) -> Setup:
    modality, language = _modality_of(written)
    state_names, action_names = (
        {(entry["start"], entry["end"]): name for name, entry in modality[kind].items()}
        for kind in _VECTORS
    )
    relative, stats = {}, {}
    for group, state in _relative(written.dataset.schema):
        name = action_names.get((group.start, group.stop))
        if name and (state_name := state_names.get((state.start, state.stop))):
            relative[name], stats[name] = state_name, written.statistics[group.name]
    horizon = min(ACTION_HORIZON, *written.lengths)
    keys = {kind: list(modality[kind]) for kind in ("video", *_VECTORS)}
    config = scripts.python_file(
        _CONFIG, **keys, language=language, horizon=horizon, relative=relative
    )
    notes = rules.chunk_notes(horizon, ACTION_HORIZON)
    if relative:
        text = f"makes {', '.join(relative)} relative to the state at each chunk's start"
        notes.append(Note("note", f"GR00T's configuration {text}"))
    command = [
        *("uv", "run", "python", "gr00t/experiment/launch_finetune.py"),
        *("--base-model-path", model, "--dataset-path", str(written.path)),
        *("--embodiment-tag", "NEW_EMBODIMENT"),
        *("--modality-config-path", str(written.home / scripts.CONFIG)),
        *("--output-dir", _output(written)),
    ]
    files = {"meta/relative_stats.json": scripts.json_file(stats), scripts.CONFIG: config}
    return Setup(files, command, notes)


_RULES = (
    rules.frame_rate,
    rules.camera,
    rules.cameras_everywhere,
    rules.instruction,
    partial(rules.vector, Role.ACTION),
    partial(rules.vector, Role.STATE),
    _float32,
    _own_modality,
    rules.joined,
)
_CHUNK_RULES = (_groups, rules.modes, partial(rules.long_enough, ACTION_HORIZON))
_FILE_RULES = (_modality, nothing_held_out)
_FOR_N15 = (partial(_videos, False), _statistics_by_dimension)

N15 = Trainer(
    "gr00t-n1.5",
    "GR00T N1.5",
    target="lerobot-v2.1",
    reads=("lerobot-v2.1", "lerobot-v2.0"),
    rules=(
        *_RULES,
        partial(rules.at_most, Role.STATE, 64),
        partial(rules.at_most, Role.ACTION, 32),
    ),
    file_rules=(*_FILE_RULES, *_FOR_N15),
    options=partial(_options, False),
    configure=_configure_n15,
)
N16 = replace(
    N15,
    name="gr00t-n1.6",
    title="GR00T N1.6",
    # These are its code's defaults, and a checkpoint may raise them.
    rules=(
        *_RULES,
        *_CHUNK_RULES,
        *(partial(rules.at_most, r, 29, severity="warning") for r, _ in _VECTORS.values()),
    ),
    file_rules=(*_FILE_RULES, partial(_videos, True)),
    options=partial(_options, True),
    statistics=_statistics,
    configure=partial(_configure, "nvidia/GR00T-N1.6-3B"),
)
N17 = replace(
    N16,
    name="gr00t-n1.7",
    title="GR00T N1.7",
    rules=(
        *_RULES,
        *_CHUNK_RULES,
        *(partial(rules.at_most, role, 132) for role, _ in _VECTORS.values()),
    ),
    configure=partial(_configure, "nvidia/GR00T-N1.7-3B"),
)
NEWEST = replace(N17, name="gr00t", file_rules=N15.file_rules, options=N15.options)
"""It has the newest version's configuration, and files that every version opens."""
