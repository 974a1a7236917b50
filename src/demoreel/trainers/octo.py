"""Prepare data for Octo, as of 241fb35."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from demoreel.model.field import Field, Role
from demoreel.trainers import openvla, rules, scripts
from demoreel.trainers.cameras import view_notes, views
from demoreel.trainers.trainer import Setup, Written

_CONFIG = '''\
"""Octo's own fine-tuning configuration, with this dataset in place of its example."""

import pathlib
import runpy

HERE = pathlib.Path(__file__).resolve().parent


def get_config(config_string="full,multimodal"):
    config = runpy.run_path("scripts/configs/finetune_config.py")["get_config"](config_string)
    config.dataset_kwargs = {
        "name": $name,
        "data_dir": str(HERE.parents[1]),
        "image_obs_keys": $views,
        "proprio_obs_key": $state_key,
        "language_key": "language_instruction",
        "action_proprio_normalization_type": "normal",
        "action_normalization_mask": [True] * 6 + [False],
        # Octo would compute its own over every split, the held-out ones included.
        "dataset_statistics": str(HERE / "dataset_statistics.json"),
    }
    config.save_dir = str(pathlib.Path("checkpoints").resolve())
    return config
'''


def _configure(written: Written) -> Setup:
    schema = written.dataset.schema
    outside, wrists = views(schema)
    chosen: dict[str, Field | None] = {"primary": outside[0], "wrist": next(iter(wrists), None)}
    content, notes = openvla.statistics_file(written)
    for key in ("action", "proprio"):
        content[key] = {name.replace("q", "p"): values for name, values in content[key].items()}
    config = scripts.python_file(
        _CONFIG,
        name=written.path.name,
        views=openvla.view_keys(written, chosen),
        state_key="state" if schema.parts(Role.STATE) else None,
    )
    command = [
        *("python", "scripts/finetune.py", f"--config={written.home / scripts.CONFIG}"),
        "--config.pretrained_path=hf://rail-berkeley/octo-small-1.5",
    ]
    files = {openvla.STATISTICS: scripts.json_file(content), scripts.CONFIG: config}
    return Setup(files, command, [*view_notes(schema, chosen), *notes])


TRAINER = replace(
    openvla.TRAINER,
    name="octo",
    title="Octo",
    rules=(
        *openvla.FIRST_RULES,
        openvla.pose_action,
        rules.known_modes,
        openvla.relative_pose,
        partial(openvla.rotation_of, (3,)),
        openvla.GRIPPER,
        partial(openvla.validation, True),
    ),
    configure=_configure,
)
