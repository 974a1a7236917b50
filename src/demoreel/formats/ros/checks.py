"""A log is checked as far as it can be read, so its reader only warns of damage."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from demoreel.contract.checks import FormatChecks
from demoreel.contract.findings import Finding, found
from demoreel.formats.ros.framing import CUT_SHORT


class Checks(FormatChecks):
    phrases: ClassVar[Mapping[str, str | None]] = {CUT_SHORT: "truncated-file"}

    def of_episodes(self, numbers: Sequence[int]) -> Iterator[Finding]:
        for damage in self.source.find_damage(numbers):
            code = "truncated-file" if CUT_SHORT in damage.problem else "unreadable-episode"
            yield found(code, damage.problem, damage.place)
