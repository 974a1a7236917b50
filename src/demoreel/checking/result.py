"""Define the result of `demoreel.check`, as data and as text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from demoreel.contract.findings import SEVERITIES, Finding
from demoreel.model.errors import Place
from demoreel.model.wording import counted, number_ranges
from demoreel.reporting.terminal import printable

_SHOWN = 3
_UNGROUPED = ("note", "reader-warning", "trainer-refuses", "trainer-caveat")


@dataclass(frozen=True, kw_only=True, repr=False)
class CheckReport:
    """`demoreel.check` returns this report, which prints as the command does.

    Example:
        ```python
        import demoreel

        report = demoreel.check("build/demo/lerobot", workers=1)
        print(report.ok, [finding.code for finding in report.warnings])
        ```
    """

    path: Path
    format: str | None
    """The format is None if the dataset could not be opened."""
    episodes: int
    steps: int
    """`episodes` and `steps` count what was checked."""
    deep: bool
    findings: Sequence[Finding]
    """The gravest findings come first."""
    trainer: str | None = None
    command: str | None = None
    """This command makes a copy that `trainer` takes. It is None if none is needed or possible."""

    @property
    def errors(self) -> list[Finding]:
        """Return the findings that break training or make it wrong."""
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def warnings(self) -> list[Finding]:
        """Return the findings that deserve a look, but may be harmless."""
        return [finding for finding in self.findings if finding.severity == "warning"]

    @property
    def ok(self) -> bool:
        """Return True if no finding is an error."""
        return not self.errors

    def to_json(self) -> dict[str, Any]:
        """Return the report as JSON values, as `--json` prints it."""
        return {
            "version": 1,
            **vars(self),
            "path": str(self.path),
            "ok": self.ok,
            "counts": {s: sum(f.severity == s for f in self.findings) for s in SEVERITIES},
            "findings": [finding.to_json() for finding in self.findings],
        }

    def __repr__(self) -> str:
        read = f"{counted(self.episodes, 'episode')}, {counted(self.steps, 'step')}"
        what = f"{self.format}, {read}" if self.format else "cannot be opened"
        counts = f"{counted(len(self.errors), 'error')}, {counted(len(self.warnings), 'warning')}"
        lines = [*grouped(self.findings), f"{self.path} ({what}): {counts}."]
        if self.format and not self.deep:
            lines.append("No frame was decoded; --deep does that.")
        if self.trainer and self.format:
            lines.append(f"{self.trainer} {'takes' if self.ok else 'cannot use'} it as it is.")
        if self.command:
            lines.append(f"For a copy that it takes: {self.command}")
        return "\n".join(map(printable, lines))


def grouped(findings: Iterable[Finding], advice: bool = True) -> Iterator[str]:
    """Yield lines that group the findings by code and field, and show a few of each in full."""
    groups: dict[tuple[object, ...], list[Finding]] = {}
    for finding in findings:
        text = finding.text if finding.code in _UNGROUPED else None
        groups.setdefault((finding.severity, finding.code, finding.field, text), []).append(finding)
    for first, *others in groups.values():
        numbers = {f.episode for f in (first, *others) if f.episode is not None}
        where = f" in {counted(len(numbers), 'episode')}: {number_ranges(numbers, 8)}"
        heading = "note:" if first.code == "note" else f"{first.severity} [{first.code}]"
        heading += where if len(numbers) > 1 else ""
        if first.code in _UNGROUPED:
            shared = replace(first, file=None, episode=None, step=None) if others else first
            is_labelled = first.code == "note" and _line(shared).startswith("assumption: ")
            yield _line(shared) if is_labelled else f"{heading} {_line(shared)}"
            continue
        yield heading
        yield from (f"  {_line(finding)}" for finding in (first, *others[: _SHOWN - 1]))
        if len(others) >= _SHOWN:
            yield f"  and {len(others) + 1 - _SHOWN:,} more"
        if advice and first.severity != "info":
            yield f"  In training: {first.effect}"
            if first.code != "unreadable-dataset":  # Its own text has the remedy.
                yield f"  Remedy: {first.remedy}"


def _line(finding: Finding) -> str:
    file = Path(finding.file) if finding.file not in (None, ".") else None
    named = None if finding.text.startswith(f"{finding.field} ") else finding.field
    place = str(Place(file, finding.episode, named, finding.step))
    return f"{place}: {finding.text}" if place else finding.text
