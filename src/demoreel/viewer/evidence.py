"""Supply the page with a check's findings and with scores."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from contextvars import copy_context
from dataclasses import replace
from functools import cached_property
from typing import Any

import pyarrow as pa

from demoreel.contract.findings import SEVERITIES, Finding
from demoreel.edit.mapped import source_numbers
from demoreel.edit.marks_file import Marks, Range, has_source_steps
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import DemoreelError, UsageError
from demoreel.model.wording import number_ranges
from demoreel.scoring.cache import cached_scores, stamp_of
from demoreel.scoring.channels import Channels
from demoreel.scoring.proposals import propose_marks, proposed_subtasks
from demoreel.scoring.result import EpisodeScore, ScoreReport
from demoreel.scoring.run import score_dataset
from demoreel.scoring.table import with_scores
from demoreel.viewer.steps import shown

_SHOWN = ("severity", "code", "text", "step", "field", "file", "remedy")


def group_findings(findings: Iterable[Finding]) -> dict[int | None, list[dict[str, Any]]]:
    """Group findings by episode, gravest first. Those under None concern the whole dataset."""
    grouped: dict[int | None, list[dict[str, Any]]] = {}
    for finding in sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity)):
        grouped.setdefault(finding.episode, []).append({n: getattr(finding, n) for n in _SHOWN})
    return grouped


class Evidence:
    """This class holds the findings, and the scores once they are known.

    Args:
        unedited: The dataset before the edits on show. Scores are computed and kept for it.
        workers: The processes to score with.
    """

    def __init__(
        self, dataset: Dataset, findings: Iterable[Finding], unedited: Dataset | None, workers: int
    ) -> None:
        self.findings = group_findings(findings)
        self.report: ScoreReport | None = None
        """The report's episodes are the displayed ones, by position."""
        self.can_propose = False
        """This is True if there are scores in the source's steps, which marks need."""
        self.scoring = False
        self.failure: str | None = None
        self._dataset = dataset
        self._workers = workers
        self._scored = dataset if unedited is None else unedited
        self._whole_report: ScoreReport | None = None
        with suppress(DemoreelError, OSError):
            stamp = stamp_of(self._scored)
            if report := cached_scores(self._scored, stamp, True) or cached_scores(
                self._scored, stamp, False
            ):
                self._adopt(report)

    def start_scoring(self) -> None:
        if not self.scoring:
            self.scoring, self.failure = True, None
            threading.Thread(target=copy_context().run, args=[self._score], daemon=True).start()

    def proposals(self) -> Marks:
        if not (self._whole_report and self.can_propose):
            raise UsageError(
                "Marks are proposed from scores, which this dataset does not have yet."
            )
        return propose_marks(self._whole_report, self._scored)

    def subtasks(self, position: int) -> list[tuple[int, int, str]]:
        """Return the spans that are proposed for one episode, which needs no scores."""
        return proposed_subtasks(self._channels, self._dataset, position)

    @cached_property
    def _channels(self) -> Channels:
        return Channels(self._dataset)

    def add_columns(self, table: pa.Table) -> pa.Table:
        return with_scores(table, self.report) if self.report else table

    def codes(self) -> Mapping[int, list[str]]:
        """Return the codes of each episode's findings, by its number."""
        return {
            number: list(dict.fromkeys(finding["code"] for finding in findings))
            for number, findings in self.findings.items()
            if number is not None
        }

    def of_dataset(self) -> list[dict[str, Any]]:
        found = list(self.findings.get(None, []))
        for finding in self.report.findings if self.report else ():
            remedy = finding.remedy and f"To correct it, edit with: {finding.remedy}"
            episodes = number_ranges(finding.episodes)
            severity = "warning" if remedy or episodes else "info"
            found.append(
                vars(finding) | {"severity": severity, "remedy": remedy, "episodes": episodes}
            )
        # A check repeats the reader's notes.
        notes = (n for n in self._dataset.notes if not any(n.text in f["text"] for f in found))
        return found + [{"severity": note.kind, "text": note.text} for note in notes]

    def of_episode(self, position: int, episode: Episode | None) -> dict[str, Any]:
        """Return the findings, flags and suggestions, with their steps as they are on show."""

        def steps(span: Range) -> Range | None:
            if episode is None:
                return None
            return span if self._scored is self._dataset else shown(episode, span)

        findings = [
            finding | {"steps": None if step is None else (step, step + 1)}
            for finding in self.findings.get(int(self._dataset.numbers[position]), [])
            for step in [finding["step"]]
        ]
        if not self.report:
            return {"findings": findings}
        score = self.report.episodes[position]
        flags = [
            {"severity": "warning", "code": flag.code, "text": flag.reason}
            | {"field": flag.field, "other": flag.other, "steps": steps(flag.steps)}
            for flag in score.flags
        ]
        spans = ((steps((start, stop)), text) for start, stop, text in score.subtasks)
        return {
            "findings": findings + flags,
            "score": score.score,
            "rank": score.rank,
            "measures": {name: f"{value:.4g}" for name, value in score.measures.items()},
            "duplicates": score.duplicates,
            "suggested": [[*span, text] for span, text in spans if span],
        }

    def _score(self) -> None:
        try:
            self._adopt(score_dataset(self._scored, workers=self._workers))
        except Exception as error:  # noqa: BLE001  (the page shows it)
            self.failure = str(error)
        self.scoring = False

    def _adopt(self, report: ScoreReport) -> None:
        self._whole_report = report
        self.can_propose = not self._scored.edited or has_source_steps(self._scored)
        if self._scored is not self._dataset:
            by_source: dict[int, EpisodeScore] = {score.episode: score for score in report.episodes}
            report = replace(report, episodes=[by_source[n] for n in source_numbers(self._dataset)])
        self.report = report
