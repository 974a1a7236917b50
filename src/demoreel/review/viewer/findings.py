"""What a check found, to be shown beside the episodes."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from demoreel.model.errors import UsageError

SEVERITIES = ("error", "warning", "info")

Findings = Mapping[int | None, list[dict[str, Any]]]
"""By episode number, the gravest first. Those under None concern the whole dataset."""


def group_findings(findings: Iterable[Mapping[str, Any]]) -> Findings:
    grouped = defaultdict(list)
    for finding in findings:
        if finding.get("severity") not in SEVERITIES or "text" not in finding:
            raise UsageError(
                f"A finding needs a text, and a severity of {', '.join(SEVERITIES)}: {finding}."
            )
        episode, step = (finding.get(key) for key in ("episode", "step"))
        grouped[None if episode is None else operator.index(episode)].append(
            {
                "severity": finding["severity"],
                "code": str(finding.get("code") or ""),
                "text": str(finding["text"]),
                "step": None if step is None else operator.index(step),
            }
        )
    return {
        episode: sorted(found, key=lambda finding: SEVERITIES.index(finding["severity"]))
        for episode, found in grouped.items()
    }
