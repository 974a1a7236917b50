"""A LeRobot dataset's metadata against its files, by the rules that lerobot's loader assumes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from demoreel.contract.checks import Bulk, FormatChecks, Measured
from demoreel.contract.findings import Finding, found
from demoreel.formats.lerobot import paths
from demoreel.formats.lerobot.checking import in_bulk, spans, stored_statistics, tables
from demoreel.formats.lerobot.reading.info import read_info
from demoreel.formats.lerobot.reading.source import LeRobotSource
from demoreel.model.errors import DemoreelError, Place
from demoreel.model.wording import number_ranges


class Checks(FormatChecks):
    source: LeRobotSource
    restated = ("absent-camera",)

    @classmethod
    def explain_failure(cls, path: Path) -> Iterator[Finding]:
        with suppress(DemoreelError):
            info = read_info(path)
            if info.is_v3:
                yield from tables.unfinished_files(info, ())

    def of_episodes(self, numbers: Sequence[int]) -> Iterator[Finding]:
        catalog = self.source.catalog
        yield from tables.of_episodes(catalog, numbers)
        for key in () if catalog.info.is_v3 else self._cameras():
            for number in numbers:
                yield from spans.of_file(catalog, key, [number])

    def read_in_bulk(self, numbers: Sequence[int], names: Sequence[str]) -> Iterator[Bulk]:
        catalog = self.source.catalog
        for _, members in groupby(numbers if catalog.info.is_v3 else (), catalog.data_name):
            with suppress(DemoreelError, ValueError):
                if bulk := in_bulk.read_run(catalog, self.dataset.schema, list(members), names):
                    yield bulk

    def of_dataset(self, measured: Measured) -> Iterator[Finding]:
        catalog = self.source.catalog
        numbers, info = catalog.numbers, catalog.info
        if len(numbers) and numbers[-1] >= len(numbers):
            text = f"the episodes are numbered {number_ranges(numbers, 8)}, not from 0 without gaps"
            yield found("episode-gap", text)
        for key, entry in info.features.items():
            place = Place(info.root / paths.INFO, field=key)
            if entry["dtype"] == "video" and key not in self.dataset.schema:
                yield found("missing-file", "the camera is declared, but has no video file", place)
            if key in self.dataset.schema:
                yield from tables.of_feature(self.dataset.schema[key], entry, place)
        for key in self._cameras() if info.is_v3 else ():
            for members in spans.by_file(catalog, key).values():
                yield from spans.of_file(catalog, key, members)
        yield from tables.stray_files(catalog)
        yield from tables.of_tasks(catalog)
        task_numbers = yield from tables.of_layout(catalog, measured)
        yield from stored_statistics.compare(catalog, self.dataset.schema, measured, task_numbers)

    def _cameras(self) -> list[str]:
        return [field.name for field in self.dataset.schema.values() if field.video]
