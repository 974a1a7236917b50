"""One job's share of the parts, in a job array."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from demoreel.jobs.plan import Part
from demoreel.model.errors import UsageError

_SHARE = re.compile(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*")


@dataclass(frozen=True)
class Share:
    index: int
    count: int

    @classmethod
    def parse(cls, text: str) -> Share:
        match = _SHARE.fullmatch(str(text))
        if not match or not int(match[2]) or int(match[1]) > int(match[2]):
            raise UsageError(
                f"--part cannot be {text!r}. Give I/N, such as 3/64, with I from 0 to N-1 or "
                "from 1 to N."
            )
        return cls(int(match[1]), int(match[2]))

    def of(self, parts: Sequence[Part]) -> list[Part]:
        """Dealt in turn, since the last parts are small. Share N is share 0."""
        return list(parts[self.index % self.count :: self.count])
