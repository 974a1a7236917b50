"""Choose the episodes that a repair can save, and define its report."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from demoreel.checking.result import grouped
from demoreel.contract.findings import KINDS, Finding
from demoreel.edit.mapped import edit_record, recorded
from demoreel.jobs.report import Report
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DemoreelError
from demoreel.model.wording import counted, number_ranges
from demoreel.reporting.terminal import printable


@dataclass(frozen=True, kw_only=True, repr=False)
class RepairReport:
    """`demoreel.repair` returns this report, which prints as the command does.

    Example:
        ```python
        import demoreel

        report = demoreel.repair("build/demo/lerobot", "build/fixed", dry_run=True, workers=1)
        print(report.kept, [finding.code for finding in report.lost])
        ```
    """

    mended: Sequence[Finding]
    """The copy no longer has these faults."""
    lost: Sequence[Finding]
    """These findings made the repair leave out episodes, files or fields."""
    remaining: Sequence[Finding]
    """These findings also apply to the copy, since only a person can judge them."""
    kept: Sequence[int]
    """The copy holds the episodes that have these numbers in the source."""
    written: Report
    """This is the report of writing the copy."""

    def to_json(self) -> dict[str, Any]:
        """Return the report as JSON values, as `--json` prints it."""
        lists = {"mended": self.mended, "lost": self.lost, "remaining": self.remaining}
        findings = {name: [f.to_json() for f in found] for name, found in lists.items()}
        return {"version": 1, **findings, "kept": [*self.kept], "written": self.written.to_json()}

    def __repr__(self) -> str:
        lines = []
        sections = {"Fixed": self.mended, "Left out": self.lost, "Unchanged": self.remaining}
        for heading, findings in sections.items():
            if findings:
                lines += [f"{heading}:", *(f"  {line}" for line in grouped(findings, False))]
        if not (self.mended or self.lost):
            lines.append("Nothing needs fixing.")
        lines.append(
            f"{'Would write' if self.written.dry_run else 'Wrote'} "
            f"{counted(len(self.kept), 'episode')} to {self.written.destination} "
            f"({self.written.format}), numbered from 0. "
            f"In the source they are {number_ranges(self.kept, 12)}."
        )
        return "\n".join(map(printable, lines))


def is_loss(finding: Finding) -> bool:
    return finding.severity == "error" and KINDS[finding.code].repair == "drops"


def without_losses(dataset: Dataset, losses: Collection[Finding]) -> Dataset:
    numbers = {finding.episode for finding in losses}
    positions = [at for at, number in enumerate(dataset.numbers) if number not in numbers]
    if not positions:
        first = next(iter(losses), None)
        why = f" ({first.code}: {first.text})" if first else ""
        fields = {finding.field for finding in losses}
        remedy = (
            f"If the rest will do, add --drop {','.join(sorted(filter(None, fields)))}."
            if fields and None not in fields
            else "Restore it from a good copy."
        )
        raise DemoreelError(f"No episode of {dataset.path} can be saved{why}. {remedy}")
    left_out = number_ranges(number for number in numbers if number is not None)
    summary = f"Left out the corrupt episodes {left_out}" if left_out else "Rebuilt the metadata"
    edit = edit_record("repair", summary, left_out=left_out)
    if len(positions) == len(dataset):
        return recorded(dataset, edit)
    return replace(recorded(dataset.subset(positions, edit), edit), edits=(*dataset.edits, edit))
