"""A log's topics, for people to choose from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from demoreel.contract.alignment import SECOND
from demoreel.formats.ros.index import LogIndex
from demoreel.formats.ros.plan import Reading
from demoreel.model.wording import natural_order


def list_topics(index: LogIndex, readings: Sequence[Reading] = ()) -> list[dict[str, Any]]:
    listed = []
    for name in sorted(index.topics, key=natural_order):
        topic = index.topics[name]
        times = np.sort(topic.rows["stamp" if topic.is_stamped else "logged"])
        span = int(times[-1] - times[0]) if len(times) else 0
        listed.append(
            {
                "topic": name,
                "type": topic.channel.type,
                "count": len(times),
                "rate": round((len(times) - 1) * SECOND / span, 3) if span else None,
                "largest_gap": int(np.diff(times).max()) / SECOND if span else None,
                "fields": [reading.field.name for reading in readings if reading.topic == name],
            }
        )
    return listed
