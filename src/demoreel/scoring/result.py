"""Define the result of `demoreel.score`, as data and as text."""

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
"""A range holds its first step and the one after its last."""


@dataclass(frozen=True)
class Flag:
    """A flag names one way in which an episode is worse than others of its task."""

    code: str
    """The code is one of those in docs/scoring.md, such as `jerky`."""
    reason: str
    """The reason describes the fault in plain words."""
    value: float
    """This is the value that was measured in the episode."""
    usual: float | None
    """A typical episode has this value. It is None if there is nothing to compare with."""
    steps: Range
    """The fault lies in these steps, of which the last is excluded."""
    field: str | None = None
    """This names the field or camera, if the fault concerns one."""
    other: int | None = None
    """A duplicate repeats the episode with this number."""
    drop: bool = True
    """This is False if an edit can correct the fault, so that no drop is proposed."""


@dataclass(frozen=True)
class EpisodeScore:
    """This record holds the verdict on one episode, which is good if it has no flags."""

    episode: int
    """This is the episode's number in the source."""
    length: int
    task: str
    score: float
    """The score runs from 0 to 1, and higher is better. A flagged episode is below 0.5."""
    rank: int
    """The best episode of the dataset has rank 1."""
    flags: Sequence[Flag] = ()
    measures: Mapping[str, float] = field(default_factory=dict)
    """These are the measures that could be taken, such as `sparc` and `idle_share`."""
    duplicates: Sequence[int] = ()
    """These episodes, both earlier and later, are near duplicates of this one."""
    moving: Range | None = None
    """These steps lie between the episode's motionless ends."""
    subtasks: Sequence[tuple[int, int, str]] = ()
    """These spans are proposed from gripper events and pauses."""
    lags: Mapping[str, int] = field(default_factory=dict)
    """Each camera that needs correcting, or `action`, is late by this many steps."""


@dataclass(frozen=True)
class DatasetFinding:
    """This finding concerns the whole dataset, or several of its episodes."""

    code: str
    text: str
    episodes: Sequence[int] = ()
    field: str | None = None
    remedy: str | None = None
    """These edit options, as typed on the command line, correct it."""


@dataclass(frozen=True, kw_only=True, repr=False)
class ScoreReport:
    """`demoreel.score` returns this report, which prints as the command does.

    Example:
        ```python
        import demoreel

        report = demoreel.score("build/demo/lerobot", images=False, workers=1)
        for episode in report.flagged:
            print(episode.episode, [flag.reason for flag in episode.flags])
        ```
    """

    path: Path
    name: str
    images: bool
    """This is True if the cameras were scored too."""
    episodes: Sequence[EpisodeScore]
    """The scores are in the dataset's order, so one position indexes both."""
    findings: Sequence[DatasetFinding] = ()
    """These findings concern the whole dataset, such as a lag that all episodes share."""
    task_fixes: Mapping[str, str] = field(default_factory=dict)
    """This maps each misspelt task to its usual spelling, as `set_tasks` takes it."""

    @property
    def flagged(self) -> list[EpisodeScore]:
        """Return the episodes that have flags, worst first."""
        return sorted((e for e in self.episodes if e.flags), key=lambda e: -e.rank)

    def to_json(self) -> dict[str, Any]:
        """Return the report as JSON values, as `--json` prints it."""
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
        """Rebuild a report from what `to_json` returned."""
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
