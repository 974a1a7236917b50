"""From a check's findings to the dataset that a repair writes, and the report of it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from demoreel.checking.result import grouped
from demoreel.contract.findings import KINDS, Finding
from demoreel.edit.mapped import recorded
from demoreel.jobs.report import Report
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DemoreelError
from demoreel.model.wording import counted, number_ranges
from demoreel.reporting.terminal import printable


@dataclass(frozen=True, kw_only=True, repr=False)
class RepairReport:
    """The result of `demoreel.repair`. It prints as the command does."""

    mended: Sequence[Finding]
    lost: Sequence[Finding]
    """Why episodes, files or fields are left out."""
    remaining: Sequence[Finding]
    """What is copied as it is, since only a person can judge it."""
    kept: Sequence[int]
    """The source's numbers of the episodes in the copy."""
    written: Report

    def to_json(self) -> dict[str, Any]:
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
    edit = {"edit": "repair", "left_out": number_ranges(n for n in numbers if n is not None)}
    if len(positions) == len(dataset):
        return recorded(dataset, edit)
    return replace(recorded(dataset.subset(positions, edit), edit), edits=(*dataset.edits, edit))
