"""The outcome of `demoreel.score`, as data and as text."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from demoreel.model.wording import counted, number_ranges
from demoreel.reporting.terminal import printable

SCORES_VERSION = 1
FLAG_CODES = (
    *("jerky", "idle", "pause", "idle-end", "not-following", "saturated", "unused-gripper"),
    *("unused-joint", "wrong-unit", "unusual-path", "unusual-end", "unusual-length", "duplicate"),
    *("action-lag", "camera-lag", "blur", "exposure", "camera-frozen", "camera-covered"),
    *("camera-moved", "cameras-swapped", "corrupt"),
)
_SHOWN = 3

Range = tuple[int, int]
"""The first step, and the one after the last."""


@dataclass(frozen=True)
class Flag:
    """One way in which an episode is worse than others of its task."""

    code: str
    reason: str
    value: float
    """What was measured in this episode."""
    usual: float | None
    """The same measure in a typical episode, where there is one to compare with."""
    steps: Range
    field: str | None = None
    other: int | None = None
    """The episode that this one repeats."""
    drop: bool = True
    """False if an edit can correct the fault, so that no drop is proposed."""


@dataclass(frozen=True)
class EpisodeScore:
    """What was found about one episode. It is good if it has no flags."""

    episode: int
    """Its number in the source."""
    length: int
    task: str
    score: float
    """From 0 to 1, where higher is better. Any flagged episode is below 0.5."""
    rank: int
    """1 for the best episode of the dataset."""
    flags: Sequence[Flag] = ()
    measures: Mapping[str, float] = field(default_factory=dict)
    """What could be measured, such as `sparc` and `idle_share`."""
    duplicates: Sequence[int] = ()
    """Its near duplicates, both earlier and later."""
    moving: Range | None = None
    """The steps between its motionless ends."""
    subtasks: Sequence[tuple[int, int, str]] = ()
    """Spans that are proposed from gripper events and pauses."""
    lags: Mapping[str, int] = field(default_factory=dict)
    """By how many steps a camera, or `action`, is late, where that needs correcting."""


@dataclass(frozen=True)
class DatasetFinding:
    """Something about the whole dataset, or about a run of its episodes."""

    code: str
    text: str
    episodes: Sequence[int] = ()
    field: str | None = None
    remedy: str | None = None
    """The edit options that correct it, as typed on the command line."""


@dataclass(frozen=True, kw_only=True, repr=False)
class ScoreReport:
    """The result of `demoreel.score`. It prints as the command does."""

    path: Path
    name: str
    images: bool
    """Whether the cameras were looked at."""
    episodes: Sequence[EpisodeScore]
    """In the dataset's order, so that a position indexes both."""
    findings: Sequence[DatasetFinding] = ()
    task_fixes: Mapping[str, str] = field(default_factory=dict)
    """The usual spelling of each task text that differs from it, as `set_tasks` takes them."""

    @property
    def flagged(self) -> list[EpisodeScore]:
        """The episodes with flags, worst first."""
        return sorted((e for e in self.episodes if e.flags), key=lambda e: -e.rank)

    def to_json(self) -> dict[str, Any]:
        episodes = [{**vars(e), "flags": [dict(vars(f)) for f in e.flags]} for e in self.episodes]
        return {
            "version": SCORES_VERSION,
            **vars(self),
            "path": str(self.path),
            "episodes": episodes,
            "findings": [dict(vars(finding)) for finding in self.findings],
        }

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> ScoreReport:
        """Undo `to_json`."""
        return cls(
            path=Path(content["path"]),
            name=content["name"],
            images=content["images"],
            episodes=list(map(_episode_from_json, content["episodes"])),
            findings=[
                DatasetFinding(**f | {"episodes": tuple(f["episodes"])})
                for f in content["findings"]
            ],
            task_fixes=content["task_fixes"],
        )

    def __repr__(self) -> str:
        return "\n".join(map(printable, self._lines()))

    def _lines(self) -> Iterator[str]:
        flagged = self.flagged
        by_code: dict[str, list[tuple[int, Flag]]] = {}
        for episode in flagged:
            for flag in episode.flags:
                by_code.setdefault(flag.code, []).append((episode.episode, flag))
        for code, flags in by_code.items():
            numbers = {number for number, _ in flags}
            yield f"[{code}] in {counted(len(numbers), 'episode')}: {number_ranges(numbers, 8)}"
            for number, flag in flags[:_SHOWN]:
                yield f"  episode {number}, steps {flag.steps[0]}:{flag.steps[1]}: {flag.reason}"
            if flags[_SHOWN:]:
                yield f"  and {len(flags) - _SHOWN:,} more"
        for finding in self.findings:
            yield f"[{finding.code}] {finding.text}"
            if finding.remedy:
                yield f"  To correct it, edit with: {finding.remedy}"
        yield f"{self.path}: {len(flagged):,} of {counted(len(self.episodes), 'episode')} flagged."


def _episode_from_json(content: dict[str, Any]) -> EpisodeScore:
    tuples: dict[str, Any] = {
        "flags": tuple(Flag(**f | {"steps": tuple(f["steps"])}) for f in content["flags"]),
        "duplicates": tuple(content["duplicates"]),
        "moving": content["moving"] and tuple(content["moving"]),
        "subtasks": tuple(map(tuple, content["subtasks"])),
    }
    return EpisodeScore(**content | tuples)
