"""Each episode's length and instruction, read only when the list needs them."""

from __future__ import annotations

import hashlib
import json
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from demoreel.model.dataset import Dataset
from demoreel.model.errors import DemoreelError
from demoreel.rendering.instructions import instructions_of, summarise
from demoreel.storage.durable import read_own_json, replace_json
from demoreel.storage.index_cache import cache_folder
from demoreel.version import __version__

UNKNOWN = -1

_CACHE_VERSION = 1
_FEWEST_CACHED = 200
_CHEAP_BYTES = 64 << 20
_SECONDS_PER_PAUSE = 0.02
_SECONDS_TO_STOP = 5


class Summaries:
    """By position. A search or a sort has a thread read all of them, between other requests."""

    def __init__(self, dataset: Dataset, busy: Callable[[], bool]) -> None:
        self.lengths = np.full(len(dataset), UNKNOWN, np.int64)
        self.instructions = [""] * len(dataset)
        self.errors: dict[int, str] = {}
        self.known = np.zeros(len(dataset), bool)
        self._dataset = dataset
        self._busy = busy
        self._stopped = threading.Event()
        self._starting = threading.Lock()
        self._scan: threading.Thread | None = None

    def read_for(self, positions: Iterable[int], seconds: float) -> None:
        """As many of these as fit in the time, and at least one."""
        deadline = time.monotonic() + seconds
        for position in positions:
            if not self.known[position]:
                self._read(position)
                if time.monotonic() > deadline:
                    return

    def start_scan(self) -> None:
        with self._starting:
            if self._scan is None:
                self._scan = threading.Thread(target=self._read_all, daemon=True)
                self._scan.start()

    def stop(self) -> None:
        self._stopped.set()
        if self._scan:
            self._scan.join(_SECONDS_TO_STOP)

    def _read(self, position: int) -> None:
        try:
            episode = self._dataset[position]
            self.lengths[position] = episode.length
            self.instructions[position] = summarise(instructions_of(self._dataset.schema, episode))
        except Exception as error:  # noqa: BLE001  (one episode must not take the list down)
            self.errors[position] = str(error)
        self.known[position] = True

    def _read_all(self) -> None:
        cache = self._cache_path()
        if cache:
            self._recall(cache)
        if self.known.all():
            return
        with suppress(DemoreelError, OSError):
            if found := self._dataset.source.lengths(self._dataset.numbers, _CHEAP_BYTES):
                self.lengths[:] = found
        for position in np.flatnonzero(~self.known).tolist():
            while self._busy() and not self._stopped.wait(_SECONDS_PER_PAUSE):
                pass
            if self._stopped.is_set():
                break
            self._read(position)
        if cache:
            self._remember(cache)

    def _cache_path(self) -> Path | None:
        dataset = self._dataset
        if len(dataset) < _FEWEST_CACHED:
            return None
        try:
            stamp = dataset.source.fingerprint(dataset.numbers)
            key = [__version__, dataset.path, stamp, dataset.edits, list(dataset.numbers)]
            digest = hashlib.sha256(json.dumps(key, default=str).encode()).hexdigest()
            return cache_folder() / "viewer" / f"{digest[:32]}.json"
        except (DemoreelError, OSError, RuntimeError):
            return None

    def _recall(self, cache: Path) -> None:
        with suppress(OSError):
            saved = read_own_json(cache)
            if isinstance(saved, dict) and saved.get("version") == _CACHE_VERSION:
                for position, length, instruction in saved["episodes"]:
                    self.lengths[position], self.instructions[position] = length, instruction
                    self.known[position] = True

    def _remember(self, cache: Path) -> None:
        sound = (at for at in np.flatnonzero(self.known).tolist() if at not in self.errors)
        episodes = [(at, int(self.lengths[at]), self.instructions[at]) for at in sound]
        # Without a place to write, the scan is simply repeated.
        with suppress(OSError):
            cache.parent.mkdir(parents=True, exist_ok=True)
            replace_json(cache, {"version": _CACHE_VERSION, "episodes": episodes}, durable=False)
