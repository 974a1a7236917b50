"""What a check found, to be shown beside the episodes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from demoreel.contract.findings import SEVERITIES, Finding

_SHOWN = ("severity", "code", "text", "step", "field", "file", "remedy")

Findings = Mapping[int | None, list[dict[str, Any]]]
"""By episode number, the gravest first. Those under None concern the whole dataset."""


def group_findings(findings: Iterable[Finding]) -> Findings:
    grouped = defaultdict(list)
    for finding in sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity)):
        grouped[finding.episode].append({name: getattr(finding, name) for name in _SHOWN})
    return dict(grouped)
