"""List a log's topics for people to choose from, and draft a topic map."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from demoreel.contract.alignment import SECOND
from demoreel.formats.ros.choosing import field_names, pick_by_type
from demoreel.formats.ros.errors import UnreadableError
from demoreel.formats.ros.fields import reading_for
from demoreel.formats.ros.index import LogIndex
from demoreel.formats.ros.plan import usual_clock
from demoreel.formats.ros.topic_map import MAP_VERSION, Choice, Clock, Reading
from demoreel.model.field import shape_text
from demoreel.model.wording import natural_order, some_of
from demoreel.storage.user_files import toml_value

_OPENING = f"""\
# A topic map for demoreel. Edit it, then give it with --topics.
version = {MAP_VERSION}

[clock]
{{topic}}
# rate = 30        # a fixed rate in Hz, in place of a topic
time = "auto"      # "header" or "log"; "auto" takes the stamps where they share a clock
align = "latest"   # or "nearest", or "linear": both look ahead of the step
# max_age = 0.5    # the oldest that a value may be, in seconds; inf for no limit
fill_gaps = true   # keep the steps evenly spaced where the clock's topic missed messages

# One table a field. Roles: camera, depth, state, action, reward, done, instruction, other.
# The state and the action each join their fields in the order below. No action is chosen yet.
# A field can have its own align and max_age, and `block = true` keeps every sample of it.
"""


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


def starting_map(index: LogIndex) -> str:
    readings = pick_by_type(index).readings
    clock = f"topic = {_quoted(usual_clock(index, readings))}" if readings else '# topic = "/NAME"'
    lines = [_OPENING.format(topic=clock)]
    facts = {entry["topic"]: entry for entry in list_topics(index) if entry["count"]}

    def heading(reading: Reading) -> str:
        entry, field = facts[reading.topic], reading.field
        rate = f"{entry['rate']:.1f} Hz" if entry["rate"] else "once"
        names = f": {some_of(field.dimension_names, 12)}" if field.dimension_names else ""
        values = f"{field.dtype_name} {shape_text(field.shape)}{'' if reading.joints else names}"
        return "# " + _quoted(f"{entry['type']}, {rate}, {values}")[1:-1]

    for reading in readings:
        lines += [heading(reading), *_table(reading), ""]
    used = {reading.topic for reading in readings}
    taken = {reading.field.name for reading in readings}
    for topic, name in field_names(topic for topic in facts if topic not in used).items():
        with suppress(UnreadableError):
            choice = Choice(f"{name}_other" if name in taken else name, topic)
            reading, _ = reading_for(index, choice, Clock())
            lines += [heading(reading), *(f"# {line}" for line in _table(reading)), ""]
    return "\n".join(lines)


def _table(reading: Reading) -> Iterator[str]:
    yield f"[fields.{reading.field.name}]"
    yield f"topic = {_quoted(reading.topic)}"
    yield f'role = "{reading.field.role}"'
    if reading.path:
        yield f"path = {_quoted(reading.path)}"
    if reading.joints:
        yield f"joints = [{', '.join(map(_quoted, reading.joints))}]"
    if reading.field.unit:
        yield f"unit = {_quoted(reading.field.unit)}"


def _quoted(text: str) -> str:
    return toml_value(text.encode(errors="backslashreplace").decode())
