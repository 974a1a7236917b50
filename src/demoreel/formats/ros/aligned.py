"""One log on one clock: all that an episode needs but its pictures, and keeping that."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from demoreel.formats.ros.decoding import Channel
from demoreel.formats.ros.index import channel_from_json, channel_to_json
from demoreel.formats.ros.packing import pack, unpack
from demoreel.model.column import Array
from demoreel.model.notes import Note


class Frames(NamedTuple):
    """The messages that a picture field's steps choose among."""

    channel: Channel
    rows: Array
    header_of: Array
    """Of a video: for each keyframe the number of its header, and -1 for the other frames."""
    headers: tuple[bytes, ...]
    """Of a video: its distinct parameter sets."""


@dataclass
class Aligned:
    chunks: Array
    damage: str | None
    attrs: dict[str, Any]
    arrays: dict[str, Array] = field(default_factory=dict)
    """Each field's values. For a picture, the numbers of its frames."""
    frames: dict[str, Frames] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    problems: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The fields that cannot be read, each with the cause and the remedy."""
    failure: tuple[str, str] | None = None
    """The same, where there are no steps at all."""

    @property
    def size(self) -> int:
        arrays = [self.chunks, *self.arrays.values(), *(f.rows for f in self.frames.values())]
        return sum(array.nbytes for array in arrays) + (8 << 10)

    def to_json(self) -> dict[str, Any]:
        frames = {
            name: [channel_to_json(channel), pack(rows), pack(keys), [h.hex() for h in headers]]
            for name, (channel, rows, keys, headers) in self.frames.items()
        }
        return vars(self) | {
            "chunks": pack(self.chunks),
            "arrays": {name: pack(values) for name, values in self.arrays.items()},
            "frames": frames,
            "notes": [[note.kind, note.text] for note in self.notes],
        }

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Aligned:
        frames = {
            name: Frames(
                channel_from_json(channel),
                unpack(rows),
                unpack(keys),
                tuple(map(bytes.fromhex, headers)),
            )
            for name, (channel, rows, keys, headers) in content["frames"].items()
        }
        rebuilt: dict[str, Any] = {
            "chunks": unpack(content["chunks"]),
            "arrays": {name: unpack(values) for name, values in content["arrays"].items()},
            "frames": frames,
            "notes": [Note(*note) for note in content["notes"]],
        }
        return cls(**(content | rebuilt))
