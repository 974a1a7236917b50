"""Change ALOHA data in place. An episode that stays the same keeps its file."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from demoreel.contract.completion import WrittenPart
from demoreel.contract.options import WriteOptions
from demoreel.contract.outputs import sample_episodes
from demoreel.contract.updating import Change, FilePlan, PartialNumbering
from demoreel.contract.writer import Added, Advance, MoveFiles, PartWriter
from demoreel.formats.hdf5.aloha_writer import AlohaWriter, file_names
from demoreel.model.episode import Episode


class AlohaUpdater:
    def __init__(self, change: Change, options: WriteOptions) -> None:
        self._change, self._numbers = change, options.numbers
        self.writer = AlohaWriter(change.dataset, options)
        stored = change.stored
        origins = [episode.origin for episode in sample_episodes(stored, len(stored))]
        self._files = {origin.episode: origin.file for origin in origins}
        same_names = all(place.field == place.target for place in self.writer.placements)
        can_keep = same_names and stored.fps == change.dataset.fps
        # A file has one new name, so a second copy of an episode is written.
        positions = {
            self._files[episode.previous]: position
            for position, episode in enumerate(change.episodes)
            if can_keep and episode.unchanged and episode.previous in self._files
        }
        self._kept = {position: name for name, position in positions.items()}

    def plan_files(self) -> FilePlan:
        dataset, used = self._change.dataset, {e.previous for e in self._change.episodes}
        mirrored = (episode.origin.mirrored for episode in sample_episodes(dataset, len(dataset)))
        names = self._names(dict(enumerate(mirrored)))
        deleted = frozenset(name for number, name in self._files.items() if number not in used)
        return FilePlan(self._moves(enumerate(names)), deleted)

    def add(self, part: PartWriter, position: int, episode: Episode, advance: Advance) -> Added:
        return Added("", ()) if position in self._kept else part.add(episode, advance)

    def number(self, parts: Sequence[WrittenPart]) -> PartialNumbering:
        episodes = [(part.folder, e) for part in parts for e in part.episodes]
        names = self._names({e.position: e.origin.mirrored for _, e in episodes})
        named = list(zip(episodes, names, strict=True))
        tasks = [MoveFiles(n, {n: folder / e.detail}) for (folder, e), n in named if e.detail]
        plan = FilePlan(self._moves((episode.position, name) for (_, episode), name in named))
        return PartialNumbering(self.writer.number(parts), tasks, plan)

    def _names(self, is_mirror: Mapping[int, bool]) -> list[str]:
        """Return the stored names if the same episodes stay, since other files may go by them."""
        previous = [self._change.episodes[position].previous for position in is_mirror]
        stored = list(self._files.values())
        are_same = [("mirror" in name) for name in stored] == list(is_mirror.values())
        if are_same and previous == list(self._change.stored.numbers):
            return stored
        return file_names(is_mirror, self._numbers)

    def _moves(self, names: Iterable[tuple[int, str]]) -> dict[str, str]:
        return {name: self._kept[position] for position, name in names if position in self._kept}
