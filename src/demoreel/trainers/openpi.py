"""Prepare data for Physical Intelligence's openpi, as of 15a9616."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.lib.stride_tricks import sliding_window_view

from demoreel.edit.converting import convert
from demoreel.edit.mapped import edit_record, recorded
from demoreel.formats.lerobot.names import ACTION, STATE
from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.embodiment import Group
from demoreel.model.episode import Episode
from demoreel.model.field import Field, Role
from demoreel.model.notes import Note
from demoreel.model.schema import Schema
from demoreel.storage.source_file import is_remote
from demoreel.trainers import rules, scripts
from demoreel.trainers.cameras import view_notes, views
from demoreel.trainers.splits import nothing_held_out
from demoreel.trainers.statistics import as_lists, summarise_columns
from demoreel.trainers.trainer import EpisodeTest, Need, Setup, Trainer, TrainingData, Written

ACTION_HORIZON = 50
_MOST_VALUES = 32
_LONGEST_SECONDS = 1024
_KEPT = ("mean", "std", "q01", "q99")

_CONFIG = '''\
"""openpi's configuration for this dataset. Importing it registers CONFIG under its name."""

import dataclasses
import pathlib

import numpy as np

from openpi import transforms
from openpi.models import model, pi0_config
from openpi.training import config, weight_loaders

DATASET = pathlib.Path(__file__).resolve().parents[1]
NAME = $name
VIEWS = $views
ACTION_SIZE = $action_size
# norm_stats.json is that of this mask and this horizon.
DELTA_MASK = $delta_mask
ACTION_HORIZON = $horizon


def as_image(frame):
    """Return uint8, height x width x 3. The dataset gives floats, and a robot gives this form."""
    frame = np.asarray(frame)
    if np.issubdtype(frame.dtype, np.floating):
        frame = np.rint(frame * 255).astype(np.uint8)
    return np.moveaxis(frame, 0, -1) if frame.shape[0] == 3 else frame


@dataclasses.dataclass(frozen=True)
class Inputs(transforms.DataTransformFn):
    masks_views: bool

    def __call__(self, data):
        seen = {view: as_image(frame) for view, frame in data["images"].items()}
        blank = np.zeros_like(seen["base_0_rgb"])
        inputs = {
            "state": np.atleast_1d(np.asarray(data["state"], np.float32)),
            "image": {view: seen.get(view, blank) for view in VIEWS},
            "image_mask": {view: np.bool_(view in seen or not self.masks_views) for view in VIEWS},
        }
        if "actions" in data:
            chunk = np.asarray(data["actions"]).astype(np.float32)
            inputs["actions"] = chunk.reshape(-1, ACTION_SIZE)
        if "prompt" in data:
            inputs["prompt"] = data["prompt"]
        return inputs


@dataclasses.dataclass(frozen=True)
class Outputs(transforms.DataTransformFn):
    def __call__(self, data):
        return {"actions": np.asarray(data["actions"])[..., :ACTION_SIZE]}


@dataclasses.dataclass(frozen=True)
class Data(config.DataConfigFactory):
    def create(self, assets_dirs, model_config):
        repack = {
            "images": {view: key for view, key in VIEWS.items() if key},
            "state": "observation.state",
            "actions": "action",
            "prompt": "prompt",
        }
        inputs = Inputs(masks_views=model_config.model_type != model.ModelType.PI0_FAST)
        return dataclasses.replace(
            self.create_base_config(assets_dirs, model_config),
            repack_transforms=transforms.Group(inputs=[transforms.RepackTransform(repack)]),
            data_transforms=transforms.Group(
                inputs=[inputs, transforms.DeltaActions(DELTA_MASK)],
                outputs=[transforms.AbsoluteActions(DELTA_MASK), Outputs()],
            ),
            model_transforms=config.ModelTransformFactory()(model_config),
            action_sequence_keys=("action",),
            prompt_from_task=True,
        )


CONFIG = config.TrainConfig(
    name=NAME,
    model=pi0_config.Pi0Config(pi05=True, action_horizon=ACTION_HORIZON),
    data=Data(
        repo_id=str(DATASET),
        assets=config.AssetsConfig(assets_dir=str(DATASET.parent), asset_id=DATASET.name),
    ),
    weight_loader=weight_loaders.CheckpointWeightLoader(
        "gs://openpi-assets/checkpoints/pi05_base/params"
    ),
)
config._CONFIGS_DICT[NAME] = CONFIG
ARGUMENTS = [NAME, "--exp-name", NAME]
'''


def delta_mask(schema: Schema) -> list[bool]:
    """Return which action values openpi's `DeltaActions` takes relative to the state.

    It subtracts the state's value at the same position, so only such targets qualify.
    """
    mask = []
    for group in rules.groups_of(schema, Role.ACTION):
        state = rules.measured_by(schema, group)
        mask += [state is not None and state.span == group.span] * group.size
    return mask[: rules.size_of(schema, Role.STATE)]


def _radians(dataset: Dataset) -> Iterator[Need]:
    groups = [*dataset.schema.groups(Role.ACTION), *dataset.schema.groups(Role.STATE)]
    if any(map(_is_in_degrees, groups)):
        text = "it was pretrained on joint angles in radians, and these are degrees"
        yield Need(text, _to_radians, "joint angles are now in radians", severity="warning")


def _is_in_degrees(group: Group) -> bool:
    return group.kind == "joint" and group.unit == "deg"


def _to_radians(dataset: Dataset) -> Dataset:
    def change(_: Field, group: Group) -> Group:
        return (
            replace(group, unit="rad", scale=None, shift=None) if _is_in_degrees(group) else group
        )

    edit = edit_record("to_units", "Converted the joints to radians", units=["rad"])
    return recorded(convert(dataset, change), edit)


def _short_enough(dataset: Dataset) -> Iterator[EpisodeTest]:
    if dataset.fps:
        remedy = f"Shorten it with --trim :{int(_LONGEST_SECONDS * dataset.fps)}, or use --skip-bad"
        yield EpisodeTest(partial(_too_long, dataset.fps), remedy, ("--skip-bad",))


def _too_long(fps: float, episode: Episode) -> str | None:
    seconds = (episode.length - 1) / fps
    text = f"it refuses an episode of over {_LONGEST_SECONDS:,} s, and this has {seconds:,.0f}"
    return text if seconds > _LONGEST_SECONDS else None


def _old_parquet(dataset: Dataset) -> Iterator[Need]:
    for path in () if is_remote(dataset.folder) else dataset.folder.glob("data/*/*.parquet"):
        try:
            declared = (pq.read_schema(path).metadata or {}).get(b"huggingface", b"")
        except (OSError, pa.ArrowException):
            continue  # The other checks report it.
        if b'"_type":"List"' in declared.replace(b" ", b""):
            name = path.relative_to(dataset.folder)
            yield Need(f"its datasets 3.6 does not know the List type in the metadata of {name}")
            return


def _chunks(data: TrainingData) -> Iterator[Array]:
    """Yield dimensions x samples of every step's chunk, which repeats the last action if short."""
    mask = np.flatnonzero(delta_mask(data.schema))
    for state, action in data.episodes():
        padded = np.pad(action.T, ((0, 0), (0, ACTION_HORIZON - 1)), "edge")
        start = np.zeros(action.T.shape, np.float32)
        start[mask] = state.T[mask]
        chunks = sliding_window_view(padded, len(action), axis=1) - start[:, np.newaxis]
        yield chunks.reshape(len(chunks), -1)


def _statistics(data: TrainingData) -> dict[str, Any]:
    count = sum(data.lengths)
    summaries = {
        "state": summarise_columns((episode.state.T for episode in data.episodes()), count),
        "actions": summarise_columns(_chunks(data), count * ACTION_HORIZON),
    }
    return {key: as_lists({n: summary[n] for n in _KEPT}) for key, summary in summaries.items()}


def model_views(schema: Schema) -> dict[str, Field | None]:
    """Return the camera for each of the model's three views."""
    outside, wrists = views(schema)
    cameras = [outside[0], *wrists, *outside[1:], None, None]
    return dict(zip(("base_0_rgb", "left_wrist_0_rgb", "right_wrist_0_rgb"), cameras, strict=False))


def _configure(written: Written) -> Setup:
    schema = written.dataset.schema
    chosen, mask = model_views(schema), delta_mask(schema)
    config = scripts.python_file(
        _CONFIG,
        name=f"prepared_{scripts.identifier(written.path.name)}",
        views={view: camera and written.name_of(camera.name) for view, camera in chosen.items()},
        action_size=rules.size_of(schema, Role.ACTION),
        delta_mask=mask,
        horizon=ACTION_HORIZON,
    )
    groups = rules.groups_of(schema, Role.ACTION)
    relative = ", ".join(group.name for group in groups if any(mask[group.span]))
    text = f"openpi's configuration makes {relative} relative to the state at each chunk's start"
    return Setup(
        {
            "norm_stats.json": scripts.json_file({"norm_stats": written.statistics}),
            scripts.CONFIG: config,
            **scripts.launcher("openpi", "scripts/train.py"),
        },
        scripts.launch(written, ("uv", "run", "python")),
        [*view_notes(schema, chosen), *([Note("note", text)] if relative else [])],
    )


TRAINER = Trainer(
    "openpi",
    "openpi",
    target="lerobot-v2.1",
    reads=("lerobot-v2.1", "lerobot-v2.0"),
    rules=(
        rules.frame_rate,
        rules.camera,
        rules.cameras_everywhere,
        rules.instruction,
        _short_enough,
        partial(rules.vector, Role.ACTION),
        partial(rules.vector, Role.STATE),
        partial(rules.at_most, Role.ACTION, _MOST_VALUES),
        partial(rules.at_most, Role.STATE, _MOST_VALUES),
        rules.described,
        partial(rules.gripper, 0, 1),
        _radians,
        rules.modes,
        rules.joined,
    ),
    file_rules=(
        partial(rules.named, Role.ACTION, ACTION),
        partial(rules.named, Role.STATE, STATE),
        _old_parquet,
        nothing_held_out,
    ),
    statistics=_statistics,
    configure=_configure,
)
