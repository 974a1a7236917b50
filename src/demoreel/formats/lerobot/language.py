"""LeRobot's two language columns, which are read as JSON text and written back as structs."""

from __future__ import annotations

import json

import pyarrow as pa

from demoreel.formats.lerobot.layout import Feature
from demoreel.model.errors import DemoreelError


def language_type(feature: Feature) -> pa.DataType:
    clock = [("timestamp", pa.float32())] if feature.key == "language_persistent" else []
    texts = [(name, pa.string()) for name in ("role", "content", "style")]
    rest = [("camera", pa.string()), ("tool_calls", pa.list_(pa.string()))]
    return pa.list_(pa.struct([*texts, *clock, *rest]))


def language_rows(feature: Feature, texts: pa.Array) -> pa.Array:
    try:
        return pa.array(
            [json.loads(t or "null") for t in texts.to_pylist()], language_type(feature)
        )
    except (ValueError, TypeError) as error:
        raise DemoreelError(
            f"{feature.key} does not hold LeRobot's language entries ({error}). "
            f"Give it another name with --rename, or leave it out with --drop {feature.key}."
        ) from error
