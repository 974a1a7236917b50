"""Write labels where LeRobot's trainers read them, and read its score files.

Subtasks and events go in the language columns, episode labels and SARM's and GR00T's spans in the
episode table, and scores in `scores/`. Which of these an output needs is known only once every
episode has been read, so each leaves a `label_record` in its completion record.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from demoreel.formats.lerobot.reading.catalog import Catalog, is_extra_column, required_file
from demoreel.model.column import Array
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError, DemoreelError
from demoreel.model.label_columns import (
    DENSE,
    EVENTS,
    PERSISTENT,
    PROPORTIONS,
    SARM_PREFIXES,
    SPARSE,
    SUB_TASKS,
    camera_name,
    event_rows,
    label_attrs,
    language_spans,
    persistent_rows,
    span_attrs,
    spans_for,
    with_camera_names,
)
from demoreel.model.labels import Labels, Score
from demoreel.model.notes import Note
from demoreel.storage.durable import write_readable_json
from demoreel.storage.parquet import ParquetFile
from demoreel.storage.parquet_column import integers_of
from demoreel.storage.parquet_rows import read_table
from demoreel.storage.source_file import SourceFile

SCORES = "scores"

_SCORE_KEYS = ("index", "episode_index", "frame_index")
_SCORE_NAME = re.compile(r"[^./\\\0][^/\\\0]*")
_ARROW_ERRORS = (pa.ArrowException, OverflowError, TypeError, ValueError)

Record = Mapping[str, Any]


def label_record(
    episode: Episode,
    fps: float,
    is_v3: bool,
    keys: Collection[str],
    cameras: Mapping[str, str],
) -> Record:
    """Return, as JSON values, what the output needs of an episode's labels: `{}` for none.

    `keys` are the features that are written from fields. Subtasks stay in the places where the
    episode has them. Those that have none of this version's go in all of them. `cameras` has
    each camera field's feature.
    """
    if not episode.labels:
        return {}
    labels, attrs = with_camera_names(episode.labels, cameras), episode.attrs
    held = set(label_attrs(attrs))
    places = {p for p in (SUB_TASKS, *SARM_PREFIXES) if held & span_attrs(p, (), fps).keys()}
    in_sarm = bool(places & set(SARM_PREFIXES))
    places |= {span.kind for span in labels.spans} & {SUB_TASKS, SPARSE, DENSE}
    if labels.subtasks and not (is_v3 and (in_sarm or PERSISTENT in keys)):
        places.add(SPARSE if is_v3 else SUB_TASKS)
    own = {"success": labels.success, "tags": list(labels.tags) or None, "note": labels.note}
    row = {**labels.values, **{name: value for name, value in own.items() if value is not None}}
    for place in sorted(places):
        if spans := spans_for(labels, place):
            made = span_attrs(place, spans, fps)
            # The episode's own attributes agree with its spans, and may have finer times.
            row |= made | {k: np.array(attrs[k], object).tolist() for k in made if k in held}
    unheld = [s for s in language_spans(labels.spans) if not (in_sarm and s in labels.subtasks)]
    needed = {PERSISTENT: unheld, EVENTS: labels.events} if is_v3 else {}
    language = [key for key, found in needed.items() if found and key not in keys]
    timed = Labels(spans=labels.spans, events=labels.events, scores=labels.scores)
    return {"row": row, "language": language, "labels": timed.to_json()}


@dataclass(frozen=True)
class LabelPlan:
    """This lists the columns that the labels of all episodes add to an output."""

    language: tuple[str, ...] = ()
    """These language columns are added to the data files."""
    episode_columns: tuple[tuple[str, pa.DataType], ...] = ()
    notes: tuple[Note, ...] = ()

    @property
    def features(self) -> dict[str, Any]:
        """Return the entries to add to info.json."""
        return {key: {"dtype": "language", "shape": [1], "names": None} for key in self.language}

    @property
    def data_columns(self) -> list[tuple[str, pa.DataType]]:
        return [(key, language_type(key)) for key in self.language]

    def data_arrays(self, record: Record, fps: float, length: int) -> list[pa.Array]:
        """Return a whole episode's array for each of `data_columns`."""
        if not self.language:
            return []
        labels = Labels.from_json(record.get("labels", {}))
        return [
            pa.array(
                event_rows(labels.events, length)
                if key == EVENTS
                else [persistent_rows(labels.spans, fps, length)] * length,
                language_type(key),
            )
            for key in self.language
        ]

    def episode_cells(self, record: Record) -> list[Any]:
        """Return an episode's value for each of v3.0's `episode_columns`."""
        return [record.get("row", {}).get(name) for name, _ in self.episode_columns]

    def episode_line(self, record: Record) -> dict[str, Any]:
        """Return what to add to an episode's line in v2.1. GR00T needs `sub_tasks` in every one."""
        line: dict[str, Any] = {name: [] for name, _ in self.episode_columns if name == SUB_TASKS}
        return line | {k: v for k, v in record.get("row", {}).items() if is_extra_column(k)}


def plan_labels(records: Sequence[Record], is_v3: bool) -> LabelPlan:
    """Choose the columns that hold the labels of all these episodes."""
    rows = [record["row"] for record in records if record]
    language = {key for record in records if record for key in record["language"]}
    columns, notes = [], []
    for name in dict.fromkeys(name for row in rows for name in row):
        kind = _column_type([row.get(name) for row in rows]) if is_v3 else pa.null()
        if kind is not None and is_extra_column(name):
            columns.append((name, kind))
        else:
            text = f"the label {name} fits no column of the episode table"
            notes.append(Note("warning", f"{text}, so only the sidecar holds it"))
    if not is_v3 and any("events" in record["labels"] for record in records if record):
        notes.append(
            Note("note", "LeRobot v2.1 has no place for events, so the sidecar holds them")
        )
    return LabelPlan(tuple(sorted(language, reverse=True)), tuple(columns), tuple(notes))


def _column_type(values: list[Any]) -> pa.DataType | None:
    """Return the Arrow type that gives these values back unchanged, if there is one."""
    try:
        array = pa.array(values)
    except _ARROW_ERRORS:
        return None
    # NaN equals nothing, and Parquet has no empty struct.
    is_exact = pa.types.is_floating(array.type) or array.to_pylist() == values
    return array.type if is_exact and "struct<>" not in str(array.type) else None


def language_type(key: str) -> pa.DataType:
    clock = [("timestamp", pa.float32())] if key == PERSISTENT else []
    texts = [(name, pa.string()) for name in ("role", "content", "style")]
    rest = [("camera", pa.string()), ("tool_calls", pa.list_(pa.string()))]
    return pa.list_(pa.struct([*texts, *clock, *rest]))


def language_array(key: str, texts: pa.Array, cameras: Mapping[str, str]) -> pa.Array:
    """Return a language column's JSON text as lerobot's structs, naming the output's cameras."""
    try:
        cells = [json.loads(text or "[]") for text in texts.to_pylist()]
        for row in (row for cell in cells for row in cell or () if "camera" in row):
            row["camera"] = row["camera"] and camera_name(row["camera"], cameras)
        return pa.array(cells, language_type(key))
    except _ARROW_ERRORS as error:
        raise DemoreelError(
            f"{key} does not hold LeRobot's language entries ({error}). "
            f"Give it another name with --rename, or leave it out with --drop {key}."
        ) from error


def write_label_files(
    root: Path,
    records: Sequence[Record],
    lengths: Sequence[int],
    side_files: Mapping[str, Path],
    with_scores: bool = True,
) -> list[str]:
    """Write the score files and SARM's proportions, and return their names.

    There is a record and a length for every episode of the output. The source's proportions are
    among the `side_files` only while they still hold.
    """
    names = []
    for prefix, name in PROPORTIONS.items():
        if name in side_files:
            (root / name).write_bytes(side_files[name].read_bytes())
        elif shares := _proportions((record["row"] for record in records if record), prefix):
            write_readable_json(root / name, shares)
        else:
            continue
        names.append(name)
    scores: dict[str, dict[int, Score]] = {}
    for number, record in enumerate(records if with_scores else ()):
        for name, score in record.get("labels", {}).get("scores", {}).items():
            scores.setdefault(name, {})[number] = Score(**score)
    for name in filter(_SCORE_NAME.fullmatch, scores):
        names.append(f"{SCORES}/{name}.parquet")
        _write_score(root / names[-1], scores[name], lengths)
    return names


def _proportions(rows: Iterable[Record], prefix: str) -> dict[str, float]:
    """Return each subtask's mean share of the labelled time, in their usual order."""
    shares: dict[str, list[tuple[float, float]]] = {}
    for row in rows:
        keys = (f"{prefix}_{key}" for key in ("names", "start_frames", "end_frames"))
        spans = list(zip(*(row.get(key) or () for key in keys), strict=False))
        total = sum(stop - start for _, start, stop in spans)
        for text, start, stop in spans if total > 0 else ():
            shares.setdefault(text, []).append((start / total, (stop - start) / total))
    means = {text: np.mean(pairs, axis=0).tolist() for text, pairs in shares.items()}
    whole = sum(share for _, share in means.values())
    return {text: means[text][1] / whole for text in sorted(means, key=means.__getitem__)}


def _write_score(path: Path, scores: Mapping[int, Score], lengths: Sequence[int]) -> None:
    """Write a row group for each episode, as lerobot's `merge_scores` requires."""
    first_rows, info = [0, *accumulate(lengths)], next(iter(scores.values())).info
    found: dict[str, set[pa.DataType]] = {}
    for score in scores.values():
        for name, values in score.columns.items():
            declared = score.info.get("types", {}).get(name)
            kind = pa.type_for_alias(declared) if declared else pa.array(values).type
            found.setdefault(name, set()).add(kind)
    types = {
        name: kinds.pop() if len(kinds) == 1 else pa.float64() for name, kinds in found.items()
    }
    identity = {
        "repo_id": info.get("repo_id", ""),
        "revision": None,
        "total_episodes": len(lengths),
        "total_frames": first_rows[-1],
    }
    metadata = {
        "lerobot.scores.format": "lerobot.scores",
        "lerobot.scores.schema_version": "1",
        "lerobot.scores.dataset": json.dumps(identity),
        "lerobot.scores.info": json.dumps(info.get("info", {})),
    }
    names = sorted(types)
    fields = [*((key, pa.int64()) for key in _SCORE_KEYS), *((n, types[n]) for n in names)]
    with ParquetFile(path, pa.schema(fields, metadata), searched=_SCORE_KEYS) as table:
        for number, score in scores.items():
            columns = [score.columns.get(name, [None] * lengths[number]) for name in names]
            table.write_rows(
                [
                    (first_rows[number] + step, number, step, *values)
                    for step, values in enumerate(zip(*columns, strict=True))
                    if any(value is not None for value in values)
                ]
            )


def find_scores(catalog: Catalog) -> tuple[list[Path], list[Note]]:
    """Return the score files whose rows are this dataset's. lerobot refuses the others too."""
    found, notes = [], []
    for path in sorted((catalog.info.root / SCORES).glob("*.parquet")):
        numbers = np.array(catalog.numbers)
        lengths = np.array(catalog.declared_lengths(catalog.numbers))
        try:
            table = read_table(required_file(path), _SCORE_KEYS)
            index, episodes, steps = (integers_of(table[key]) for key in _SCORE_KEYS)
            rows = numbers.searchsorted(episodes)
            fits = (numbers[rows] == episodes) & (steps >= 0) & (steps < lengths[rows])
            if not (fits & (index == (np.cumsum(lengths) - lengths)[rows] + steps)).all():
                raise ValueError
        except (DamagedDataError, LookupError, ValueError):
            text = f"{SCORES}/{path.name} is not read: its rows are not steps of this dataset"
            notes.append(Note("warning", text))
        else:
            found.append(path)
    return found, notes


def read_scores(files: Iterable[Path], number: int, length: int) -> Iterator[tuple[str, Score]]:
    for path in files:
        table, episodes, info = _score_table(required_file(path))
        rows = table.slice(*_run(episodes, number)).to_pydict()
        columns = {}
        for name in rows.keys() - _SCORE_KEYS:
            scored = dict(zip(rows["frame_index"], rows[name], strict=True))
            values = map(scored.get, range(length))
            columns[name] = [None if value != value else value for value in values]
        yield path.stem, Score(dict(sorted(columns.items())), info)


def _run(episodes: Array, number: int) -> tuple[int, int]:
    start, stop = episodes.searchsorted([number, number + 1]).tolist()
    return start, stop - start


@lru_cache(maxsize=16)
def _score_table(file: SourceFile) -> tuple[pa.Table, Array, dict[str, Any]]:
    """Return the rows by episode, their episode numbers, and what the file says of itself."""
    table = read_table(file)
    metadata = table.schema.metadata or {}
    identity, info = (
        json.loads(metadata.get(b"lerobot.scores." + key, "{}")) for key in (b"dataset", b"info")
    )
    columns = (f for f in table.schema if f.name not in _SCORE_KEYS and not f.type.num_fields)
    types = {field.name: str(field.type) for field in columns if field.type != pa.float64()}
    episodes = integers_of(table["episode_index"])
    order = np.argsort(episodes, kind="stable")
    described = {"repo_id": identity.get("repo_id", ""), "info": info, "types": types}
    return table.take(order), episodes[order], {k: v for k, v in described.items() if v}
