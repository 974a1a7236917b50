"""GR00T's meta/modality.json, for a source that has none."""

from __future__ import annotations

from typing import Any

from demoreel.contract.outputs import UniqueNames, short_name
from demoreel.formats.lerobot.layout import Feature, Kind, Layout
from demoreel.formats.lerobot.names import ACTION, STATE


def describe_modality(layout: Layout) -> dict[str, Any] | None:
    """A group for each part of the state and the action. None unless both are there."""
    features = {feature.key: feature for feature in layout.of_kind(Kind.NUMBERS)}
    if not all(key in features and len(features[key].shape) == 1 for key in (STATE, ACTION)):
        return None
    names = UniqueNames()
    return {
        "state": _groups(features[STATE]),
        "action": _groups(features[ACTION]),
        "video": {
            names.claim(short_name(video.field)): {"original_key": video.key}
            for video in layout.of_kind(Kind.VIDEO)
        },
        "annotation": {"human.action.task_description": {"original_key": "task_index"}},
    }


def _groups(vector: Feature) -> dict[str, dict[str, int]]:
    names, groups, start = UniqueNames(), {}, 0
    for part in vector.parts:
        groups[names.claim(short_name(part))] = {"start": start, "end": start + part.size}
        start += part.size
    return groups
