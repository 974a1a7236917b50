"""Hold and print what a comparison found."""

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
    """A difference says where two datasets disagree, and how.

    Attributes:
        kind: The sort of difference, such as `"value"`, `"length"` or `"shifted"`.
        text: The difference in words.
        episode: A's episode number, or None if it concerns the whole dataset.
        field: A's name for the field, or B's if only B has it.
        step: The first step that differs, or None.
    """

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
    """Fidelity measures how close one camera's frames are in two datasets.

    Attributes:
        frames: How many frames were compared.
        identical: How many of them have identical pixels.
    """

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
        """Return the PSNR over all frames in dB, which is infinite if they are identical."""
        return psnr(self.summed_error / max(self.frames, 1))

    @property
    def lowest_psnr(self) -> float:
        """Return the PSNR of the worst frame, in dB."""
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
    """A comparison is the result of `demoreel.diff`. Like a list, it is false when it is empty.

    Attributes:
        differences: The first hundred. Those of the whole dataset come first, and then one for each
            field and episode.
        count: How many differences there are in all.
        episodes: How many episodes were compared.
        steps: How many steps were compared.
        fields: Each field of A with the field of B that it was compared with.
        cameras: The `Fidelity` of each camera, by A's name for it.
        notes: What differs without counting as a difference.

    Example:
        ```python
        import demoreel

        data = demoreel.open("build/demo/rlds", fps=10)[:2]
        result = demoreel.diff(data, demoreel.edit.affine(data, "action[1]", -1))
        assert result.first.field == "action"
        ```
    """

    differences: Sequence[Difference]
    count: int
    episodes: int
    steps: int
    fields: Sequence[tuple[str, str]]
    cameras: Mapping[str, Fidelity]
    notes: Sequence[str]

    @property
    def same(self) -> bool:
        """Return whether nothing differs, apart from codec loss."""
        return not self.count

    @property
    def identical(self) -> bool:
        """Return whether nothing differs, not even a pixel."""
        return self.same and all(c.identical == c.frames for c in self.cameras.values())

    @property
    def first(self) -> Difference | None:
        """Return the first difference, or None if there is none."""
        return self.differences[0] if self.differences else None

    def __bool__(self) -> bool:
        return not self.same

    def to_json(self) -> dict[str, Any]:
        """Return the result as JSON values.

        Returns:
            What `demoreel diff --json` prints. An infinite PSNR is None.
        """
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
