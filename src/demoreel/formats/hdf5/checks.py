"""Check what HDF5 files declare against what they hold."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from demoreel.contract.checks import FormatChecks, Measured
from demoreel.contract.findings import Finding, found
from demoreel.formats.hdf5.contents import episode_tree, read_contents
from demoreel.formats.hdf5.handles import Hdf5File
from demoreel.formats.hdf5.source import Hdf5Source
from demoreel.formats.hdf5.steps import count_steps
from demoreel.model.errors import DemoreelError, Place
from demoreel.model.wording import number_ranges


class Checks(FormatChecks):
    source: Hdf5Source
    restated = ("num_samples",)

    def of_episodes(self, numbers: Sequence[int]) -> Iterator[Finding]:
        for number in numbers:
            address = self.source.addresses[number]
            with suppress(DemoreelError):
                if address.group and address.piece is None:
                    tree = episode_tree(self._file(address.file), address.group, number)
                    declared, steps = tree.attribute("num_samples"), count_steps(tree)
                    if isinstance(declared, int) and declared != steps:
                        text = f"num_samples is {declared:,}, and there are {steps:,} rows"
                        yield found("length-mismatch", text, tree.place)

    def of_dataset(self, measured: Measured) -> Iterator[Finding]:
        for damage in self.source.unreadable:
            yield found("truncated-file", damage.problem, damage.place)
        numbers, addresses = self.dataset.numbers, self.source.addresses
        if len(numbers) <= numbers[-1] and not self.dataset.inputs and len(numbers) > 1:
            text = f"the episodes are numbered {number_ranges(numbers, 8)}, not from 0 without gaps"
            yield found("episode-gap", text, as_="warning")
        steps: Counter[str] = Counter()
        for number, length in zip(measured.numbers.tolist(), measured.lengths, strict=True):
            if measured.is_whole and addresses[number].group:
                steps[addresses[number].file] += int(length)
        for name, count in steps.items():
            values, place = read_contents(self._file(name)).values, Place(self.source.folder / name)
            if isinstance(declared := values.get("total"), int) and declared != count:
                text = f"total is {declared:,}, and there are {count:,} steps"
                yield found("wrong-count", text, place, "warning")
            if self.dataset.format == "robomimic" and "env_args" not in values:
                text = "there is no env_args attribute, which robomimic's trainer reads"
                yield found("reader-warning", text, place)

    def _file(self, name: str) -> Hdf5File:
        return Hdf5File.find(self.source.folder / name, self.source.follow_links)
