"""What a comparison found."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from demoreel.model.wording import counted
from demoreel.reporting.terminal import aligned, printable

JSON_VERSION = 1
_SHOWN = 10


@dataclass(frozen=True)
class Difference:
    """`episode` and `field` are A's, unless only B has them. `step` is the first that differs."""

    kind: str
    text: str
    episode: int | None = None
    field: str | None = None
    step: int | None = None

    def __str__(self) -> str:
        labelled = {"episode": self.episode, "field": self.field, "step": self.step}
        place = ", ".join(f"{label} {v}" for label, v in labelled.items() if v is not None)
        return f"{place}: {self.text}" if place else self.text


@dataclass(frozen=True)
class Fidelity:
    """How close one camera's frames are. Errors are mean squares, in 8-bit levels."""

    frames: int = 0
    identical: int = 0
    summed_error: float = 0.0
    worst_error: float = 0.0

    def __add__(self, other: Fidelity) -> Fidelity:
        return Fidelity(
            self.frames + other.frames,
            self.identical + other.identical,
            self.summed_error + other.summed_error,
            max(self.worst_error, other.worst_error),
        )

    @property
    def psnr(self) -> float:
        """In dB, over all frames. Infinite where they are identical."""
        return psnr(self.summed_error / max(self.frames, 1))

    @property
    def lowest_psnr(self) -> float:
        return psnr(self.worst_error)

    def to_json(self) -> dict[str, Any]:
        levels = {"psnr": self.psnr, "lowest_psnr": self.lowest_psnr}
        finite = {name: None if math.isinf(db) else round(db, 2) for name, db in levels.items()}
        return {"frames": self.frames, "identical": self.identical, **finite}

    def __str__(self) -> str:
        if self.identical == self.frames:
            return "identical"
        return f"PSNR {self.psnr:.1f} dB, lowest {self.lowest_psnr:.1f} dB"


def psnr(error: float) -> float:
    return 10 * math.log10(255**2 / error) if error else math.inf


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """The result of `demoreel.diff`. Like any diff, it is false when it is empty."""

    differences: Sequence[Difference]
    """The first hundred: those of the whole dataset, then one a field and episode, in order."""
    count: int
    """Of all differences."""
    episodes: int
    """How many were compared."""
    steps: int
    fields: Sequence[tuple[str, str]]
    """What in A was compared with what in B."""
    cameras: Mapping[str, Fidelity]
    notes: Sequence[str]

    @property
    def same(self) -> bool:
        """Whether nothing differs, codec loss aside."""
        return not self.count

    @property
    def identical(self) -> bool:
        """Whether nothing differs, not even a pixel."""
        return self.same and all(c.identical == c.frames for c in self.cameras.values())

    @property
    def first(self) -> Difference | None:
        return self.differences[0] if self.differences else None

    def __bool__(self) -> bool:
        return not self.same

    def to_json(self) -> dict[str, Any]:
        return {
            "version": JSON_VERSION,
            "same": self.same,
            "identical": self.identical,
            "count": self.count,
            "differences": [asdict(difference) for difference in self.differences],
            "episodes": self.episodes,
            "steps": self.steps,
            "fields": [list(pair) for pair in self.fields],
            "cameras": {name: camera.to_json() for name, camera in self.cameras.items()},
            "notes": list(self.notes),
        }

    @property
    def summary(self) -> str:
        scope = f"{counted(self.episodes, 'episode')} ({counted(self.steps, 'step')})"
        if not self.same:
            return f"{counted(self.count, 'difference')}, with {scope} compared."
        return f"No difference in {scope}{'' if self.identical else ', apart from codec loss'}."

    def __str__(self) -> str:
        lines = [self.summary, *(f"  {printable(found)}" for found in self.differences[:_SHOWN])]
        if self.count > _SHOWN:
            lines.append(f"  and {self.count - _SHOWN:,} more")
        if self.cameras:
            rows = [(name, counted(c.frames, "frame"), c) for name, c in self.cameras.items()]
            lines += ["", *aligned(rows, "  ")]
        if self.notes:
            lines += ["", *(f"note: {printable(note)}" for note in self.notes)]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<Comparison: {self.summary}{f' First: {self.first}' if self.first else ''}>"
