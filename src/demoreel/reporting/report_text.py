"""Describe what a write did, or what a dry run would do."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby

from demoreel.contract.completion import SkippedEpisode
from demoreel.jobs.report import FileChanges, Report
from demoreel.model.notes import Note
from demoreel.model.wording import byte_size, counted, number_ranges, some_of
from demoreel.reporting.terminal import aligned, printable, splits_text
from demoreel.sidecar.reader import SIDECAR_FILE

_CAUSES_SHOWN = 20


def report_text(report: Report, verified: bool = False) -> str:
    """Return the report without its notes, which were logged as they arose."""
    lines = [printable(line) for line in _summary(report)]
    if verified and not report.dry_run:
        lines.append("Verified: the output was read back, and matches the source.")
    if report.edits:
        lines += ["", "Edits, in order:", *(printable(f"  {edit}") for edit in report.edits)]
    if report.files is None:
        lines += _fields(report)
    return "\n".join(lines)


def shard_text(report: Report, shard: str) -> str:
    """Return the report of one job of an array, which `--part` gave this shard."""
    done = f"{counted(report.episodes, 'episode')} in {counted(report.parts, 'part')}"
    reused = f", {report.parts_reused:,} of them already finished" if report.parts_reused else ""
    left = f"Other shards have {counted(report.parts_left or 0, 'part')} to go"
    return (
        f"Shard {shard} is written: {done}{reused}. "
        f"{left if report.parts_left else 'All parts are written'}.\n"
        f"Once all shards have ended, the command without --part completes "
        f"{printable(report.destination)}."
    )


def _fields(report: Report) -> Iterator[str]:
    rows = [("source field", "output", "stored as")]
    for placement in report.fields:
        span = "[{}:{}]".format(*placement.span) if placement.span else ""
        rows.append((placement.field, placement.target + span, placement.form))
    yield from ["", *aligned(rows, "  ")]
    if not report.dry_run:
        yield from ["", f"{SIDECAR_FILE} records the source's names, the edits and checksums."]


def skipped_notes(skipped: Sequence[SkippedEpisode]) -> list[Note]:
    """Return warnings for the episodes that were left out. Neighbours with one cause share one."""
    notes = []
    for (file, field, step, problem), run in groupby(
        skipped, key=lambda episode: (episode.file, episode.field, episode.step, episode.problem)
    ):
        numbers = [episode.episode for episode in run]
        where = [file, field and f"field {field}", None if step is None else f"step {step}"]
        subject = f"episode{'s' if numbers[1:] else ''} {number_ranges(numbers)}"
        text = f"left out {subject} ({', '.join(filter(None, where))}): {problem}"
        notes.append(Note("warning", text))
    if len(notes) > _CAUSES_SHOWN:
        every = number_ranges(episode.episode for episode in skipped)
        text = f"left out in all: episodes {every}; {SIDECAR_FILE} gives each one's cause"
        notes[_CAUSES_SHOWN:] = [Note("warning", text)]
    return notes


def _summary(report: Report) -> Iterator[str]:
    episodes = counted(report.episodes, "episode")
    steps, size = report.steps or 0, byte_size(report.bytes or 0)
    target = f"{report.destination} as {report.format}"
    if report.files:
        yield from _file_changes(report, report.files)
    elif report.dry_run:
        yield f"Dry run: would write {episodes} to {target}, in {counted(report.parts, 'part')}."
        if report.bytes is not None:
            yield f"Estimated size: {size}, for about {counted(steps, 'step')}."
    else:
        yield f"Wrote {episodes} ({counted(steps, 'step')}, {size}) to {target}."
        if report.parts_reused:
            yield (
                f"Took {report.seconds:.1f} s; resumed with {report.parts_reused:,} of "
                f"{counted(report.parts, 'part')} already finished."
            )
        else:
            yield f"Took {report.seconds:.1f} s, at {steps / report.seconds:,.0f} steps/s."
    if report.splits:
        yield f"Splits: {splits_text(report.splits)}."
    if report.skipped:
        yield f"Left out {counted(len(report.skipped), 'episode')}."


def _file_changes(report: Report, files: FileChanges) -> Iterator[str]:
    episodes = counted(report.episodes, "episode")
    if report.dry_run:
        yield f"Dry run: {report.destination} would have {episodes}."
        write, delete, rename, keep = "Would rewrite", "Would delete", "Would rename", "Would keep"
    else:
        yield f"Changed {report.destination} in {report.seconds:.1f} s. It now has {episodes}."
        write, delete, rename, keep = "Wrote", "Deleted", "Renamed", "Kept"
    for verb, sizes in ((write, files.written), (delete, files.deleted)):
        largest = sorted(sizes, key=lambda name: -sizes[name])
        size = f"{counted(len(sizes), 'file')} ({byte_size(sum(sizes.values()))})"
        yield f"{verb} {size}: {some_of(largest)}." if sizes else f"{verb} no files."
    if (added := (report.bytes or 0) - sum(files.written.values())) > 0:
        yield f"Would add about {byte_size(added)} for the new episodes."
    if files.renamed:
        yield f"{rename} {counted(len(files.renamed), 'file')}."
    yield f"{keep} {counted(files.kept, 'file')} ({byte_size(files.kept_bytes)}) as stored."
