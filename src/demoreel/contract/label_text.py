"""Store an episode's labels as one JSON text, for formats whose metadata has no structures."""

from __future__ import annotations

import json
from dataclasses import replace

from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.labels import Labels

LABELS, SUCCESS = "demoreel_labels", "success"
_VERSION = 1


def labels_text(labels: Labels) -> str:
    """Return the tags, note, spans and events as JSON, or an empty text if there are none."""
    content = Labels(None, labels.tags, labels.note, {}, labels.spans, labels.events).to_json()
    return json.dumps({"version": _VERSION, **content}) if content else ""


def parse_labels(text: object, length: int, place: Place, success: bool | None = None) -> Labels:
    """Undo `labels_text`, leaving out whatever lies past an episode of that length."""
    if not isinstance(text, str) or not text:
        return Labels(success)
    try:
        content = json.loads(text)
        if content.pop("version") != _VERSION:
            raise ValueError("a later release of demoreel wrote it")
        return replace(Labels.from_json(content), success=success).at_steps(range(length), length)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise DamagedDataError(place.within(LABELS), f"it cannot be read ({error})") from error
