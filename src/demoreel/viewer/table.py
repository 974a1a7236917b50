"""Read the table of episodes in the background, starting with the rows that are in sight."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from demoreel.edit.mapped import source_numbers
from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DemoreelError
from demoreel.scoring.table import episode_rows, table_of_rows
from demoreel.storage.durable import json_digest, unique_sibling
from demoreel.storage.index_cache import cache_folder
from demoreel.version import __version__

Row = dict[str, Any]

_CACHE_VERSION = 2
_FEWEST_CACHED = 200
_SECONDS_PER_PAUSE = 0.02
_SECONDS_PER_SNAPSHOT = 0.5
_SECONDS_TO_WAIT = 5


class EpisodeTable:
    """This table has a row for each position. Sorts and filters use its latest `snapshot`."""

    def __init__(self, dataset: Dataset, busy: Callable[[], bool]) -> None:
        self._dataset = dataset
        self._busy = busy
        self._rows: dict[int, Row] = {}
        self._known = np.zeros(len(dataset), bool)
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._awaited: set[object] = set()
        self._scan: threading.Thread | None = None
        blank = table_of_rows([{}]).take(np.zeros(len(dataset), np.int64))
        self.snapshot = blank.set_column(0, "episode", pa.array(source_numbers(dataset)))
        self.unread = len(dataset)
        """The snapshot knows this many episodes only by number."""

    @property
    def scanning(self) -> bool:
        return bool(self._scan and self.unread)

    def rows(self, positions: Sequence[int], seconds: float) -> list[Row | None]:
        """Return the rows. Of those not yet read, at least one and as many as fit in the time."""
        deadline = time.monotonic() + seconds
        for _ in self._read(at for at in positions if not self._known[at]):
            if time.monotonic() > deadline:
                break
        stored = self.snapshot.take(np.asarray(positions, np.int64)).to_pylist()
        return [
            self._rows.get(at, row) if self._known[at] else None
            for at, row in zip(positions, stored, strict=True)
        ]

    def retry(self, position: int) -> None:
        """Read a row again if it failed, since the cause may have passed."""
        if self._rows.get(position, {}).get("error"):
            list(self._read([position]))
            if not self._rows[position].get("error") and self._scan:
                self._publish()

    def start_scan(self) -> None:
        with self._lock:
            if self._scan is None:
                self._scan = threading.Thread(target=self._read_all, daemon=True)
                self._scan.start()

    def wait_for_scan(self) -> None:
        """Give the scan a few seconds. What it has read by then is in the snapshot."""
        self.start_scan()
        self._awaited.add(token := object())
        assert self._scan
        self._scan.join(_SECONDS_TO_WAIT)
        self._awaited.discard(token)

    def stop(self) -> None:
        self._stopped.set()
        if self._scan:
            self._scan.join(_SECONDS_TO_WAIT)

    def _read(self, positions: Iterable[int]) -> Iterator[None]:
        """Read rows, and yield after each."""
        waiting = list(positions)
        done = 0
        while done < len(waiting):
            try:
                for row in episode_rows(self._dataset, waiting[done:]):
                    self._rows[waiting[done]], self._known[waiting[done]] = row, True
                    done += 1
                    yield
            except Exception as error:  # noqa: BLE001  (one episode must not take the list down)
                number = self.snapshot["episode"][waiting[done]].as_py()
                self._rows[waiting[done]] = {"episode": number, "error": str(error)}
                self._known[waiting[done]] = True
                done += 1
                yield

    def _read_all(self) -> None:
        cache = self._cache_path()
        if cache and self._recall(cache):
            return
        due = time.monotonic() + _SECONDS_PER_SNAPSHOT
        for _ in self._read(np.flatnonzero(~self._known).tolist()):
            while self._busy() and not self._awaited:
                if self._stopped.wait(_SECONDS_PER_PAUSE):
                    break
            if self._stopped.is_set():
                break
            if (now := time.monotonic()) > due:
                self._publish()
                due = time.monotonic() + _SECONDS_PER_SNAPSHOT + 10 * (time.monotonic() - now)
        self._publish()
        if cache:
            self._remember(cache)

    def _publish(self) -> None:
        with self._lock:
            rows = dict(self._rows)
            numbers = self.snapshot["episode"].to_pylist()
            self.snapshot = table_of_rows(
                rows.get(at) or {"episode": number} for at, number in enumerate(numbers)
            )
            self.unread = len(numbers) - len(rows)

    def _cache_path(self) -> Path | None:
        dataset = self._dataset
        with suppress(DemoreelError, OSError, RuntimeError):
            if len(dataset) >= _FEWEST_CACHED:
                stamp = dataset.source.fingerprint(dataset.numbers)
                splits = {name: list(members) for name, members in dataset.splits.items()}
                shown = [dataset.path, repr(dataset.edits), dataset.fps, [*dataset.numbers], splits]
                digest = json_digest([_CACHE_VERSION, __version__, stamp, shown])
                return cache_folder() / "viewer" / f"{digest[:32]}.arrow"
        return None

    def _recall(self, cache: Path) -> bool:
        """Adopt an earlier scan, and return whether it was complete. Failed rows are retried."""
        try:
            saved = pa.ipc.open_file(cache.read_bytes()).read_all()
        except (OSError, pa.ArrowException):
            return False
        valid: Array = np.asarray(saved["length"].is_valid())
        if valid.all():
            self.snapshot, self.unread = saved, 0
        else:
            rows = saved.filter(valid).to_pylist()
            self._rows.update(zip(np.flatnonzero(valid).tolist(), rows, strict=True))
        self._known |= valid
        return bool(valid.all())

    def _remember(self, cache: Path) -> None:
        draft = unique_sibling(cache)
        # Without a place to write, the scan is simply repeated.
        with suppress(OSError):
            cache.parent.mkdir(parents=True, exist_ok=True)
            with pa.ipc.new_file(str(draft), self.snapshot.schema) as file:
                file.write_table(self.snapshot)
            draft.replace(cache)
