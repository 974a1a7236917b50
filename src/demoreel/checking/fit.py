"""Whether a trainer takes a dataset as it is, and the command that makes one it does."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence

from demoreel.checking.trainers import Need, find_trainer
from demoreel.contract.findings import KINDS, Finding, found
from demoreel.formats.registry import own_target
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError


def judge_fit(
    dataset: Dataset, name: str, findings: Sequence[Finding], source: Sequence[str] | None
) -> tuple[list[Finding], str | None]:
    """What stands in the trainer's way, and the command that removes it.

    `source` opens the dataset on the command line: its path, then any reading options. It is None
    where no command line can.
    """
    trainer = find_trainer(name)
    needs = list(trainer.needs(dataset))
    if dataset.format not in trainer.formats:
        taken = " or ".join(map(_versioned, trainer.formats))
        needs.append(Need(f"it reads {taken}, and this is {_versioned(dataset.format)}"))
    if dataset.fps is None and trainer.target.startswith("lerobot"):
        needs.append(Need("it needs a frame rate, and the dataset states none"))
        source = source and [*source, "--fps", "HZ"]
    fatal = sorted({finding.code for finding in findings}.intersection(trainer.fatal))
    needs += [Need(f"it does not get past {code}") for code in fatal]
    verdicts = [
        found("trainer-refuses" if need.binding else "trainer-caveat", f"{name}: {need.text}")
        for need in needs
    ]
    binding = [need for need in needs if need.binding]
    if not binding and trainer.next_step:
        verdicts.append(found("note", f"{name}: {trainer.next_step(dataset)}"))
    if source is None or any(need.options is None for need in binding):
        return verdicts, None
    is_damaged = any(f.severity == "error" and KINDS[f.code].repair != "keeps" for f in findings)
    return verdicts, _command(dataset, name, source, is_damaged, binding)


def _command(
    dataset: Dataset, name: str, source: Sequence[str], is_damaged: bool, needs: Sequence[Need]
) -> str | None:
    (path, *reading), commands = source, []
    to = ["--to", find_trainer(name).target]
    if is_damaged:
        repaired = _folder_name(dataset, "repaired")
        commands.append(["repair", path, repaired, *([] if _is_written(dataset) else to), *reading])
        path, reading = repaired, []
    if needs:
        options = [option for need in needs for option in need.options or ()]
        commands.append(["convert", path, _folder_name(dataset, name), *to, *reading, *options])
    return " && ".join(shlex.join(["demoreel", *words]) for words in commands) or None


def _folder_name(dataset: Dataset, ending: str) -> str:
    """By TFDS's rules, the strictest: OpenVLA finds a folder only if it has the dataset's name."""
    name = re.sub("[^a-z0-9]+", "_", f"{dataset.name[:100]}_{ending}".lower()).strip("_")
    return name if name[0].isalpha() else f"dataset_{name}"


def _is_written(dataset: Dataset) -> bool:
    try:
        return bool(own_target(dataset))
    except UsageError:
        return False


def _versioned(format: str) -> str:
    return "lerobot (v3.0)" if format == "lerobot" else format
