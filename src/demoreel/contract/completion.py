"""Define the completion record of a finished part, from which numbering works."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from demoreel.model.episode import Origin
from demoreel.model.errors import Place
from demoreel.model.notes import Note


@dataclass(frozen=True, slots=True)
class WrittenEpisode:
    position: int
    """The position is in the dataset being written, and is not yet the output's number."""
    origin: Origin
    length: int
    notes: tuple[Note, ...]
    detail: Any
    """The writer keeps JSON values of its own here."""


@dataclass(frozen=True, slots=True)
class SkippedEpisode:
    """This record describes an episode that is not in the output."""

    episode: int
    """The number is the source's."""
    file: str | None
    field: str | None
    step: int | None
    problem: str
    damaged: bool
    """This is false for a valid episode that the target cannot hold, such as an empty one."""

    def place(self, source: Path) -> Place:
        return Place(source / (self.file or ""), self.episode, self.field, self.step)


@dataclass(frozen=True)
class WrittenPart:
    folder: Path
    episodes: list[WrittenEpisode]
    skipped: list[SkippedEpisode]
    file_sizes: dict[str, int]

    def to_json(self) -> dict[str, Any]:
        # `asdict` would copy every writer's detail, value by value.
        episodes = [
            {
                "position": episode.position,
                "origin": vars(episode.origin),
                "length": episode.length,
                "notes": list(map(vars, episode.notes)),
                "detail": episode.detail,
            }
            for episode in self.episodes
        ]
        skipped = list(map(asdict, self.skipped))
        return {"episodes": episodes, "skipped": skipped, "file_sizes": self.file_sizes}

    @classmethod
    def from_json(cls, folder: Path, content: dict[str, Any]) -> WrittenPart:
        episodes = []
        for entry in content["episodes"]:
            notes = tuple(Note(**note) for note in entry["notes"])
            typed = entry | {"origin": Origin(**entry["origin"]), "notes": notes}
            episodes.append(WrittenEpisode(**typed))
        skipped = [SkippedEpisode(**entry) for entry in content["skipped"]]
        return cls(folder, episodes, skipped, content["file_sizes"])
