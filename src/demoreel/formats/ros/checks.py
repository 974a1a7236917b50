"""Report a log's corruption as findings, since `check` reads logs as far as they go."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from demoreel.contract.checks import FormatChecks
from demoreel.contract.findings import Finding, found


class Checks(FormatChecks):
    def of_episodes(self, numbers: Sequence[int]) -> Iterator[Finding]:
        for damage in self.source.find_damage(numbers):
            yield found(damage.code or "unreadable-episode", damage.problem, damage.place)
