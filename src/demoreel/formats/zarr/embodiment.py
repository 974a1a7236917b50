"""The meaning of a replay buffer's numbers, where its arrays have UMI's names."""

from __future__ import annotations

from demoreel.embodiment.presets import preset_fields
from demoreel.embodiment.templates import assumed
from demoreel.model.dataset import Dataset


def described(dataset: Dataset) -> Dataset:
    """Return the dataset with UMI's groups, if it is UMI's."""
    if "robot0_eef_rot_axis_angle" not in dataset.schema:
        return dataset
    return assumed(dataset, preset_fields("umi", dataset.schema), "UMI's conventions")
