"""Turn an episode's steps into Arrow batches, before any global number is known.

A batch has the data file's own columns, then the task as text. Their names are positional.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa

from demoreel.formats.lerobot.layout import TEXT_KINDS, Feature, Kind, LeRobotLayout
from demoreel.formats.lerobot.names import TASK
from demoreel.media.images import encode_lossless, opens_as
from demoreel.model.column import Array, block_ranges
from demoreel.model.episode import Episode
from demoreel.model.field import Field
from demoreel.model.notes import Note
from demoreel.model.views import join_values
from demoreel.sidecar.reader import SIDECAR_FOLDER
from demoreel.storage.parquet import as_lists, list_type, storable_text

IMAGE_TYPE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


class RowFormat:
    """This class gives the schema of those batches, and each column's position."""

    def __init__(self, layout: LeRobotLayout) -> None:
        self.layout = layout
        self.columns = [feature for feature in layout.features if feature.kind is not Kind.VIDEO]
        self.task_position = len(self.columns)
        self.fields = list(chain(layout.texts, *(feature.parts for feature in self.columns)))
        self.annotations = layout.of_kind(Kind.ANNOTATION)
        types = [*map(column_type, self.columns), pa.string()]
        self.schema = pa.schema([(str(position), kind) for position, kind in enumerate(types)])


class EpisodeRows:
    """This class builds one episode's batches, and collects notes on the way."""

    def __init__(self, format: RowFormat, episode: Episode, has_instructions: bool = True) -> None:
        self._has_instructions = has_instructions
        self._format = format
        self._episode = episode
        self.notes: dict[Note, None] = {}
        self.task_steps: Counter[str] = Counter()

    def batches(self) -> Iterator[pa.RecordBatch]:
        episode, format = self._episode, self._format
        step_bytes = sum(episode[f.name].step_bytes for f in format.fields if f.name in episode)
        for start, stop in block_ranges(episode.length, step_bytes):
            steps, task = slice(start, stop), format.layout.task
            texts = {field.name: self._read_text(field, steps) for field in format.layout.texts}
            arrays = [
                pa.array(texts[feature.field.name], pa.string())
                if feature.kind in TEXT_KINDS
                else self._column(feature, steps)
                for feature in format.columns
            ]
            tasks = texts[task.name] if task else [""] * (stop - start)
            self.task_steps.update(tasks)
            if self._has_instructions and "" in tasks:
                self._note(Note("warning", f"the instruction is empty, and so is the {TASK}"))
            for feature in format.annotations:
                self.task_steps.update(dict.fromkeys(texts[feature.field.name], 0))
            arrays.append(pa.array(tasks, pa.string()))
            yield pa.RecordBatch.from_arrays(arrays, schema=format.schema)

    def _read_text(self, field: Field, steps: slice) -> list[str]:
        if field.name not in self._episode:
            return [""] * (steps.stop - steps.start)
        texts = self._episode[field.name][steps].ravel().tolist()
        storable = list(map(storable_text, texts))
        if storable != texts:
            problem = f"{field.name} holds bytes that are not UTF-8; they are written as \\xNN"
            self._note(Note("warning", f"{problem}, and exactly in {SIDECAR_FOLDER}/steps"))
        return storable

    def _column(self, feature: Feature, steps: slice) -> pa.Array:
        if feature.is_image:
            files = pa.array(self._image_files(feature, steps), pa.binary())
            return pa.StructArray.from_arrays(
                [files, pa.nulls(len(files), pa.string())], fields=list(IMAGE_TYPE)
            )
        parts = [self._checked(part, self._episode[part.name][steps]) for part in feature.parts]
        values = join_values(feature.joined, parts)
        if feature.shape == (1,):
            return pa.array(values.ravel())
        if len(feature.shape) == 1:
            return pa.FixedSizeListArray.from_arrays(pa.array(values.ravel()), feature.shape[0])
        return as_lists(values)

    def _image_files(self, feature: Feature, steps: slice) -> list[bytes]:
        """Return the source's files where lerobot reads them rightly. Decoding checks them."""
        column = self._episode[feature.field.name]
        stored = column.image_files() if column.field.dtype == feature.dtype else None
        files = []
        for step, frame in enumerate(self._checked(feature.field, column[steps]), steps.start):
            pixels = frame.reshape(feature.shape).astype(feature.dtype, copy=False)
            data = stored[step] if stored else None
            if data is None or not opens_as(data, pixels):
                data = encode_lossless(pixels)
                if feature.kind is Kind.IMAGE and feature.field.encoded:
                    text = f"{feature.key} is rewritten as PNG, with the same pixels as are read"
                    self._note(Note("note", f"{text}; lerobot would misread the source's files"))
            files.append(data)
        return files

    def _checked(self, field: Field, values: Array) -> Array:
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            text = f"{field.name} has NaN or infinite values; they are kept, and left out of the"
            self._note(Note("warning", f"{text} statistics"))
        return values

    def _note(self, note: Note) -> None:
        self.notes[note] = None


def column_type(feature: Feature) -> pa.DataType:
    if feature.is_image:
        return IMAGE_TYPE
    if feature.kind in TEXT_KINDS:
        return pa.string()
    item = pa.from_numpy_dtype(feature.dtype)
    if feature.shape == (1,):
        return item
    if len(feature.shape) == 1:
        return pa.list_(item, feature.shape[0])
    return list_type(item, len(feature.shape))
