"""Find the fields that a caller names."""

from __future__ import annotations

import numpy as np

from demoreel.contract.outputs import Output
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError
from demoreel.model.field import Field, Role, shape_text

_VECTORS = {"action": Role.ACTION, "state": Role.STATE}
IMAGES = (Role.CAMERA, Role.DEPTH)


def find_output(dataset: Dataset, name: str) -> Output:
    """Find a field by its name or its ending, or the joined `action` or `state`."""
    schema = dataset.schema
    role = _VECTORS.get(name, Role.OTHER)
    vector = schema.vectors.get(role)
    if vector and (vector.chosen_by_user or name not in schema):
        parts = [schema[part] for part in vector.parts]
        if parts[1:]:
            dtype = np.result_type(np.float32, *(part.dtype for part in parts))
            return Output.joined(name, parts, dtype)
        return Output.renamed(name, parts[0])
    try:
        return Output.renamed(name, schema.find(name, role))
    except UsageError as error:
        # A reader's warning often says why a field is not there, and how to get it.
        hint = "".join(f" Note: {note.text}." for note in dataset.notes if note.kind == "warning")
        raise UsageError(f"{dataset.path}: {error}{hint}") from None


def holds_numbers(field: Field) -> bool:
    """Return whether a field has a fixed count of numbers a step, and is no image."""
    is_image = field.role in IMAGES or field.encoded or field.video
    return not (is_image or field.is_text or field.varies) and field.size > 0


def check_fixed_shape(dataset: Dataset, output: Output) -> None:
    if output.field.varies:
        remedy = "Resize it with demoreel.edit.resize" if output.field.role in IMAGES else None
        raise UsageError(
            f"{dataset.path}: {output.field.name} varies in shape "
            f"({shape_text(output.field.shape)}), so its steps cannot be stacked. "
            f"{remedy or 'Leave it out'}."
        )
