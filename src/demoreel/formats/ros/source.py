"""Read logs as episodes."""

from __future__ import annotations

import hashlib
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from demoreel.formats.ros.alignment import Aligned, align_log
from demoreel.formats.ros.columns import Messages, image_column
from demoreel.formats.ros.compression import readable
from demoreel.formats.ros.detect import Log
from demoreel.formats.ros.index import Store, files_of, index_log, looks_whole
from demoreel.formats.ros.plan import STEP_TIME_FIELD, Plan
from demoreel.formats.ros.scan import code_of
from demoreel.formats.ros.topic_map import STEP_TIME, Reading
from demoreel.model.column import ArrayColumn, Column
from demoreel.model.episode import Episode, Origin
from demoreel.model.errors import REPLACE_OR_SKIP, DamagedDataError, Place
from demoreel.model.field import Field
from demoreel.model.notes import Note
from demoreel.storage.index_cache import recall, remember
from demoreel.storage.lru_cache import LRUCache
from demoreel.storage.source_file import SourceFile, stamp_files
from demoreel.version import __version__

SALVAGE = "Restore the log from a good copy, or add --skip-bad to use what can be read."
_MOST_REMEMBERED_BYTES = 32 << 20
_ALIGNED: LRUCache[Aligned] = LRUCache(48 << 20, lambda aligned: aligned.size)


class RosSource:
    def __init__(self, folder: Path, logs: Sequence[Log], plan: Plan, skip_bad: bool) -> None:
        self._folder = folder
        self._logs = logs
        self._plan = plan
        self._skip_bad = skip_bad
        self._plan_digest = hashlib.sha256(ascii((__version__, plan)).encode()).hexdigest()[:16]

    def episode(self, number: int) -> Episode:
        log = self._logs[number]
        place, files = Place(log.path, number), files_of(log)
        aligned = _ALIGNED.get_or_make((files, self._plan_digest), lambda: self._align(log, files))
        if aligned.damage and (aligned.failure or not self._skip_bad):
            remedy = REPLACE_OR_SKIP if aligned.failure else SALVAGE
            raise DamagedDataError(place, aligned.damage, remedy, code_of(aligned.damage))
        if aligned.failure:
            raise DamagedDataError(place, *aligned.failure)
        open_column = partial(_column, aligned, Store(files, aligned.chunks), place)
        readings = self._plan.readings
        columns: dict[str, Callable[[], Column]] = {
            **{r.field.name: partial(open_column, r.field, r) for r in readings},
            STEP_TIME: partial(open_column, STEP_TIME_FIELD, None),
            **{r.time_field.name: partial(open_column, r.time_field, r) for r in readings},
        }
        name = log.path.relative_to(self._folder).as_posix()
        name = log.path.name if name == "." else name
        damage = aligned.damage
        salvaged = [Note("warning", f"{name}: {damage}", code_of(damage))] if damage else []
        return Episode(
            len(aligned.arrays[STEP_TIME]),
            columns,
            partial(_attrs, aligned),
            Origin(number, log.files[0].relative_to(self._folder).as_posix()),
            notes=[*salvaged, *aligned.notes],
        )

    def stored_bytes(self, numbers: Sequence[int]) -> list[int]:
        return [sum(file.size for file in files_of(self._logs[number])) for number in numbers]

    def lengths(self, numbers: Sequence[int], most_bytes: int) -> list[int] | None:
        # The first log was read when the dataset was opened.
        if sum(self.stored_bytes([number for number in numbers if number])) > most_bytes:
            return None
        return [self.episode(number).length for number in numbers]

    def find_damage(self, numbers: Sequence[int]) -> list[DamagedDataError]:
        logs = {} if self._skip_bad else {number: self._logs[number] for number in numbers}
        return [
            DamagedDataError(Place(log.path, number), damage, SALVAGE, code_of(damage))
            for number, log in logs.items()
            if not looks_whole(log) and (damage := index_log(log).damage)
        ]

    def fingerprint(self, numbers: Sequence[int]) -> str:
        files = [path for number in numbers for path in self._logs[number].files]
        return stamp_files(files, self._plan_digest)

    def _align(self, log: Log, files: Sequence[SourceFile]) -> Aligned:
        """Align a log, and cache the result if it is whole, as metadata.yaml is not in the key."""
        if not files or not looks_whole(log):
            return align_log(index_log(log), self._plan)
        kind = f"ros-{self._plan_digest}-{stamp_files(log.files)[:16]}"
        if content := recall(readable(files[0]), kind):
            with suppress(KeyError, TypeError, ValueError, zlib.error):
                return Aligned.from_json(content)
        aligned = align_log(index_log(log), self._plan)
        if aligned.size <= _MOST_REMEMBERED_BYTES:
            remember(readable(files[0]), kind, aligned.to_json())
        return aligned


def _column(
    aligned: Aligned, store: Store, place: Place, field: Field, reading: Reading | None
) -> Column:
    place = place.within(field.name)
    if reading and reading.field.name in aligned.problems:
        raise DamagedDataError(place, *aligned.problems[reading.field.name])
    values = aligned.arrays[field.name]
    if reading and field.name in aligned.frames:
        return image_column(reading, Messages(store, aligned.frames[field.name], place), values)
    return ArrayColumn(field, values, place)


def _attrs(aligned: Aligned) -> dict[str, Any]:
    return {k: np.array(v) if isinstance(v, list) else v for k, v in aligned.attrs.items()}
