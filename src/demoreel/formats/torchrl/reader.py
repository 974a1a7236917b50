"""Open a TorchRL replay buffer. Only its JSON files, its episode ids and a few steps are read."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from demoreel.contract.auxiliary_files import find_auxiliary_files
from demoreel.contract.reader import ReadOptions
from demoreel.contract.roles import with_evident_vectors, with_guessed_roles
from demoreel.formats.torchrl.detect import META_FILE, STORAGE_FILE, find_storage
from demoreel.formats.torchrl.source import StepTensor, TorchRlSource, is_shift
from demoreel.formats.torchrl.tensors import Tensor, TensorTree
from demoreel.formats.torchrl.timeline import Timeline, find_ends, find_timeline
from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DamagedDataError, DemoreelError
from demoreel.model.field import Field, Role
from demoreel.model.notes import Note
from demoreel.model.schema import Schema
from demoreel.storage.source_file import read_json_object

_NEXT = "next/"
_SIGNALS = ("done", "terminated", "truncated", "reward", "success", "is_init")
_USUAL_NAMES = {
    Role.ACTION: ("action",),
    Role.STATE: ("observation/state", "observation", "state"),
}
_BOOKKEEPING = ("writer", "sampler", "buffer_metadata.json", "prefetch.pkl", "rng_state")
_EPISODES_TRIED = 4
_STEPS_TRIED = 8


def open_dataset(path: Path, options: ReadOptions) -> Dataset:
    storage = find_storage(path) or path
    declared = _optional_json(storage / STORAGE_FILE)
    if declared.get("metadata") or not (storage / META_FILE).is_file():
        raise DemoreelError(
            f"{storage} is a TorchRL storage, but not a TensorDict saved by the default "
            "checkpointer. Load it in TorchRL, and save it with `buffer[:].memmap(folder)`."
        )
    writer = _optional_json(storage.parent / "writer/metadata.json") if declared else {}
    tree = TensorTree(storage, options.follow_links)
    filled, cursor = declared.get("len"), writer.get("cursor")
    timeline, notes = find_timeline(tree.batch, filled, cursor, tree.tensors)
    timeline, ends, scattered = find_ends(storage, timeline, tree.tensors)
    successors = _successors(tree.tensors, timeline, ends)
    hidden = {tensor.field.name for tensor in successors.values()}
    if hidden:
        text = "repeat the step after, so only an episode's last is kept, as its final observation"
        notes.append(Note("note", f"the values of {', '.join(sorted(hidden))} {text}"))
    tensors = {name: tensor for name, tensor in tree.tensors.items() if name not in hidden}
    schema, assumed = _schema(tensor.field for tensor in tensors.values())
    is_data = {storage.name, *_BOOKKEEPING}.__contains__
    side_files, left_out = find_auxiliary_files(path, is_data) if storage != path else ({}, [])
    source = TorchRlSource(
        str(storage.relative_to(path)),
        timeline,
        ends,
        [StepTensor(schema[name], t, successors.get(name)) for name, t in tensors.items()],
        options.bgr_cameras(schema) or frozenset(),
    )
    return Dataset(
        source=source,
        numbers=range(len(ends)),
        schema=schema,
        name=path.name,
        format="torchrl",
        path=path,
        side_files=side_files,
        notes=(*notes, *assumed, *left_out, *scattered, *tree.notes),
    )


def _optional_json(path: Path) -> dict[str, Any]:
    return read_json_object(path) if path.is_file() else {}


def _successors(
    tensors: Mapping[str, Tensor], timeline: Timeline, ends: Array
) -> dict[str, Tensor]:
    """Return the tensors under `next`, by the name of the observation that each continues."""
    spread = {len(ends) * n // _EPISODES_TRIED for n in range(_EPISODES_TRIED if len(ends) else 0)}
    tried = [range(int(ends[n - 1]) if n else 0, int(ends[n]))[:_STEPS_TRIED] for n in spread]
    found = {}
    for name, tensor in tensors.items():
        successor = tensors.get(_NEXT + name)
        if successor is None or name.rpartition("/")[2] in _SIGNALS or name.startswith(_NEXT):
            continue
        with suppress(DamagedDataError):
            if replace(successor.field, name=name) == tensor.field and all(
                is_shift(tensor, successor, timeline, moments) for moments in tried
            ):
                found[name] = successor
    return found


def _schema(stored: Iterable[Field]) -> tuple[Schema, list[Note]]:
    """Guess the roles. A step's own reward and done flag are those under `next`."""
    guessed = Schema(with_guessed_roles(stored))
    fields = Schema(
        replace(field, role=Role.OTHER) if name in _SIGNALS and _NEXT + name in guessed else field
        for name, field in guessed.items()
    )
    usual = {
        role: [name for name in names if name in fields and fields[name].role is role]
        for role, names in _USUAL_NAMES.items()
    }
    return with_evident_vectors(fields.values(), usual)
