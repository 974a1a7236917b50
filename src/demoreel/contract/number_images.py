"""Read as cameras the images that are stored as RGBA, floats, wide integers or channels first."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from demoreel.contract.outputs import UniqueNames
from demoreel.contract.roles import evident_vector, may_be_camera
from demoreel.media.image_column import SwappedColumn
from demoreel.media.pixel_layout import PixelColumn, PixelLayout
from demoreel.model.column import Array, ArrayColumn, Column, Values
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError, DemoreelError, Place
from demoreel.model.field import Field, Role
from demoreel.model.notes import Note
from demoreel.model.schema import Schema
from demoreel.model.views import DerivedColumn, RelabelledColumn
from demoreel.model.wrapping import WrappedSource

_IMAGE_NAME = re.compile(r"rgb|colou?r|image|img|pixel|cam(era)?s?[_0-9]*$|frames?$", re.IGNORECASE)
_OPAQUE = 255
_FEWEST_LEVELS = 3
_EPISODES_TRIED = 8
_BYTES_TRIED = 2 << 20
"""This much of each episode is tried, and at least its first, middle and last frame."""


def as_camera(
    field: Field, sample: Callable[[], Array]
) -> tuple[Field, PixelLayout | None, list[Note]]:
    """Return the field as uint8 with its channels last, and its layout if that differs.

    Only floats and wide integers are sampled.
    """
    if not may_be_camera(field) or (layout := _layout(field)) == PixelLayout():
        return field, None, []
    if field.dtype == np.uint8:
        return layout.camera(field), layout, []
    values = sample()
    is_fraction = field.dtype.kind == "f" and values.max(initial=0) <= 1
    layout = replace(layout, white=1 if is_fraction else 255)
    pixels = layout.to_pixels(values) if values.any() else None
    if pixels is None:
        text = "is read as numbers, since its values are not the 256 even levels of an image"
        return field, None, [Note("warning", f"{field.name} {text}")]
    # A grid of zeros and ones is exact too, and lossy video would spoil it.
    if not _IMAGE_NAME.search(field.name) and len(np.unique(pixels)) < _FEWEST_LEVELS:
        return field, None, []
    text = f"is stored as {layout}, and read as uint8 RGB, exactly"
    return layout.camera(field), layout, [Note("note", f"{field.name} {text}")]


def with_cameras(dataset: Dataset, bgr: Sequence[str] | None = None) -> Dataset:
    """Return the dataset with every colour image that is stored as numbers read as a camera.

    An alpha channel that is not opaque becomes a field of its own. A field that the dataset's
    sidecar describes keeps the role that it was written with.
    """
    settled = {p.target for p in dataset.provenance.placements} if dataset.provenance else ()
    names, cameras, notes = UniqueNames(dataset.schema), [], list(dataset.notes)
    for name, field in dataset.schema.items():
        if field.role in (Role.CAMERA, Role.DEPTH) or name in settled or not may_be_camera(field):
            continue
        # The reader has judged RGB image files already, as ROS does depth that was logged as JPEG.
        if field.encoded and field.shape[2:] == (3,) and field.dtype == np.uint8:
            continue
        camera, found = _examine(dataset, field, names)
        notes += [note for note in found if note not in notes]
        if camera:
            is_bgr = any(n in ("all", name) or name.endswith((f"/{n}", f".{n}")) for n in bgr or ())
            cameras.append(replace(camera, is_bgr=is_bgr))
    if not cameras:
        return replace(dataset, notes=tuple(notes))
    fields = [field for camera in cameras for field in (camera.rgb, camera.alpha) if field]
    moved = {field.name for field in fields}
    schema = dataset.schema.with_fields(fields)
    vectors = {role: v for role, v in schema.vectors.items() if moved.isdisjoint(v.parts)}
    if Role.STATE not in vectors:
        state, assumed = evident_vector(schema, Role.STATE, ())
        vectors |= {Role.STATE: state} if state else {}
        notes += assumed
    return replace(
        dataset,
        source=_CameraSource(dataset.source, cameras),
        schema=Schema(schema.values(), vectors),
        notes=tuple(notes),
    )


def _layout(field: Field) -> PixelLayout:
    return PixelLayout(field.dtype.name, channels_first=field.shape[2] not in (3, 4))


@dataclass(frozen=True)
class _Camera:
    stored: Field
    layout: PixelLayout
    rgb: Field
    alpha: Field | None = None
    is_bgr: bool = False

    def columns(self, open_stored: Callable[[], Column]) -> dict[str, Callable[[], Column]]:
        fields = filter(None, (self.rgb, self.alpha))
        return {field.name: partial(self._column, field, open_stored) for field in fields}

    def _column(self, field: Field, open_stored: Callable[[], Column]) -> Column:
        column = open_stored()
        if self.layout != PixelLayout():
            column = PixelColumn(self.layout.camera(self.stored), column, self.layout)
        if column.field.shape == field.shape:
            column = RelabelledColumn(field, column)
        else:
            column = _ChannelColumn(field, column, expects_opaque=self.alpha is None)
        return SwappedColumn(column) if self.is_bgr and field is self.rgb else column


def _examine(
    dataset: Dataset, stored: Field, names: UniqueNames
) -> tuple[_Camera | None, list[Note]]:
    name, is_named = stored.name, bool(_IMAGE_NAME.search(stored.name))
    empty = np.empty((0, *stored.known_shape), stored.dtype)
    values = np.concatenate([empty, *_sample(dataset, name)])
    field, layout, notes = as_camera(stored, lambda: values)
    if field.dtype != np.uint8:
        return None, notes if is_named else []
    layout = layout or PixelLayout()
    rgb = Field(name, field.dtype, (*field.shape[:2], 3), Role.CAMERA, optional=stored.optional)
    camera = _Camera(stored, layout, replace(rgb, description=stored.description))
    if field.shape[2] == 3:
        return camera, notes
    pixels = layout.to_pixels(values)
    if pixels is not None and (pixels[..., 3] == _OPAQUE).all():
        text = f"{name} is RGBA, and is read as RGB, since its alpha channel is opaque"
        return camera, [*notes, Note("note", text)]
    # Four channels may also be a stack of grey frames, and a file keeps its alpha where it is.
    if not is_named or stored.encoded:
        return None, [Note("note", f"{name} is no camera, as its fourth channel is not opaque")]
    alpha = Field(names.claim(f"{name}_alpha"), field.dtype, field.shape[:2], optional=rgb.optional)
    text = f"{name} is RGBA, and is read as RGB; its alpha channel is the field {alpha.name}"
    return replace(camera, alpha=alpha), [*notes, Note("note", text)]


def _sample(dataset: Dataset, name: str) -> Iterator[Array]:
    for position in dataset.spread(_EPISODES_TRIED):
        with suppress(DemoreelError):
            if (column := dataset[position].get(name)) is not None and len(column):
                count = min(len(column), max(3, _BYTES_TRIED // column.step_bytes))
                yield np.asarray(column.read(np.linspace(0, len(column) - 1, count, dtype=int)))


class _ChannelColumn(DerivedColumn):
    """This column gives an RGBA column's colours or, for a field without channels, its alpha."""

    def __init__(self, field: Field, rgba: Column, expects_opaque: bool) -> None:
        super().__init__(field, rgba)
        self._expects_opaque = expects_opaque

    def read_range(self, start: int, stop: int) -> Values:
        rgba = np.asarray(self._inner.read_range(start, stop))
        if len(self.field.shape) == 2:
            return rgba[..., 3].copy()
        if self._expects_opaque and (clear := rgba[..., 3].min(axis=(1, 2)) < _OPAQUE).any():
            raise DamagedDataError(
                self.place.at(start + int(clear.argmax())),
                "the frame is partly transparent, unlike the others, and RGB would lose that",
                "Convert with --skip-bad to leave the episode out, or with --drop for the field.",
            )
        # Three strided copies are several times faster than copying a view of three channels.
        return np.stack([rgba[..., channel] for channel in range(3)], axis=-1)


@dataclass(frozen=True)
class _CameraSource(WrappedSource):
    cameras: Sequence[_Camera]

    def episode(self, number: int) -> Episode:
        episode = self.inner.episode(number)
        columns = episode.openers
        for camera in self.cameras:
            if camera.stored.name in episode:
                columns |= camera.columns(columns[camera.stored.name])
        return episode.changed(columns=columns, final=partial(self._final, episode))

    def fingerprint(self, numbers: Sequence[int]) -> str:
        return self.inner.fingerprint(numbers) + "".join(str(int(c.is_bgr)) for c in self.cameras)

    def _final(self, episode: Episode) -> Mapping[str, Any]:
        final = dict(episode.final)
        for camera in self.cameras:
            if (name := camera.stored.name) in final:
                place = Place(episode=episode.origin.episode, field=name)
                stored = partial(ArrayColumn, camera.stored, np.asarray(final[name])[None], place)
                final |= {key: opener()[0] for key, opener in camera.columns(stored).items()}
        return final
