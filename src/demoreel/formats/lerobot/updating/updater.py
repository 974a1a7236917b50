"""Decide which of a LeRobot dataset's videos, rows and task numbers outlast a change."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from demoreel.contract.completion import WrittenPart
from demoreel.contract.options import WriteOptions
from demoreel.contract.outputs import why_irregular
from demoreel.contract.updating import Change, EpisodeChange, FilePlan
from demoreel.contract.writer import Added, Advance
from demoreel.formats.lerobot.cameras import Camera, PartVideo, plan_camera
from demoreel.formats.lerobot.clock import is_regular
from demoreel.formats.lerobot.data_table import DataTable
from demoreel.formats.lerobot.jpeg_cameras import jpeg_camera
from demoreel.formats.lerobot.labels import LabelPlan
from demoreel.formats.lerobot.layout import Feature, Kind
from demoreel.formats.lerobot.names import INDEX_COLUMNS
from demoreel.formats.lerobot.part import LeRobotPart
from demoreel.formats.lerobot.part_files import PartEpisode, part_episodes
from demoreel.formats.lerobot.reading.catalog import Catalog
from demoreel.formats.lerobot.reading.info import NONSTANDARD, read_info
from demoreel.formats.lerobot.updating.data_files import Kept, cast, stored_schema
from demoreel.formats.lerobot.updating.numbering import UpdateNumbering
from demoreel.formats.lerobot.writer import LeRobotWriter
from demoreel.media.codecs import CODECS, VideoSettings
from demoreel.media.mjpeg import packet_format
from demoreel.media.video_column import DepthVideoColumn, IndexedClip, VideoColumn
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError, DemoreelError
from demoreel.model.field import Role
from demoreel.model.notes import Note
from demoreel.model.views import underlying
from demoreel.model.wording import some_of

_CLOCK = "timestamp"


class LeRobotUpdater:
    def __init__(self, change: Change, options: WriteOptions) -> None:
        self._change = change
        self._catalog = catalog = Catalog(read_info(change.stored.path))
        if note := next((n for n in change.stored.notes if n.topic == NONSTANDARD), None):
            raise DemoreelError(
                f"{change.root} cannot change in place, since it is not laid out as lerobot "
                f"expects ({note.text}). Write a standard copy with `demoreel repair` first."
            )
        for field in change.stored.schema.with_role(Role.CAMERA):
            declared = catalog.info.features.get(field.name, {}).get("dtype")
            stays_in_sidecar = why_irregular(change.dataset.schema.get(field.name, field))
            if declared not in ("video", "image") and not stays_in_sidecar:
                raise DemoreelError(
                    f"{change.root} holds the camera {field.name} as numbers or in its sidecar, "
                    "and a change would replace it with lossy video. Write an edited copy."
                )
        for key, entry in catalog.info.features.items():
            if entry["dtype"] == "video" and key not in change.stored.schema:
                raise DemoreelError(
                    f"{change.root} declares the camera {key} and has none of its videos, so a "
                    "change would lose it. Download them first, or write an edited copy."
                )
        if unread := _unread_columns(change.stored, catalog):
            raise DemoreelError(
                f"{change.root} has columns that demoreel cannot read, and a change would lose "
                f"them: {some_of(unread)}. Write an edited copy."
            )
        depth = [f.name for f in change.stored.schema.with_role(Role.DEPTH) if f.video]
        copied = list(filter(self._can_copy_depth, depth))
        is_v3 = catalog.info.is_v3
        self.writer = LeRobotWriter(change.dataset, options, is_v3, self._plan_camera, copied)
        if images := [name for name in depth if name in change.dataset.schema.keys() - copied]:
            text = (
                f"the depth video of {some_of(images)} cannot be copied, so it becomes exact images"
            )
            self.writer.notes.append(Note("warning", f"{text} and all data files are rewritten"))
        self._target = self.writer.target
        self._kept = self._keep_own_clock() or self._plan_rows()
        self._plan_videos()

    def plan_files(self) -> FilePlan:
        dataset, target = self._change.dataset, self._target
        positions, episodes = [], []
        videos = [PartVideo(0, 0)] * len(target.cameras)
        for position in range(len(dataset)):
            try:
                episode = dataset[position]
                labels = target.label_record(episode)
            except DamagedDataError:
                continue
            if length := episode.length:
                positions.append(position)
                episodes.append(
                    PartEpisode(dataset.path, length, (0, 0), 0, (), 0, videos, (), labels)
                )
        return self._numbering(positions, episodes).file_plan()

    def add(self, part: LeRobotPart, position: int, episode: Episode, advance: Advance) -> Added:
        kept = self._kept[position]
        images = [f.key for f in self._target.layout.image_features if f.kind is not Kind.VIDEO]
        return part.add(episode, advance, [*kept.videos, *images * kept.rows], not kept.rows)

    def number(self, parts: Sequence[WrittenPart]) -> UpdateNumbering:
        positions = [episode.position for part in parts for episode in part.episodes]
        return self._numbering(positions, part_episodes(parts))

    def _numbering(self, positions: list[int], episodes: list[PartEpisode]) -> UpdateNumbering:
        kept = [self._kept[position] for position in positions]
        return UpdateNumbering(self._change, self._catalog, self._target, kept, episodes)

    def _plan_camera(
        self, dataset: Dataset, feature: Feature, fps: float, options: WriteOptions
    ) -> Camera:
        """Keep the camera's codec. A quality applies only to frames that cannot be copied."""
        stored, codec = self._change.stored, None
        first = next(iter(self._change.episodes), EpisodeChange())
        name = first.same_fields.get(feature.field.name, feature.field.name)
        if len(stored) and name in stored.schema and (clip := self._clip(stored.numbers[0], name)):
            if files := clip.jpeg_files():
                size = (clip.index.stream.height, clip.index.stream.width)
                level = None if options.lossless else options.jpeg_level
                return jpeg_camera(feature, fps, packet_format(files[0], size), level)
            codec = clip.index.stream.codec if clip.index.stream.codec in CODECS else None
        if feature.is_depth:
            height, width, _ = feature.shape
            settings = VideoSettings(codec or "hevc", "normal", height, width, fps)
            return Camera(settings, True, "gray12le")
        copying = replace(options, codec=codec, quality=None)
        camera = plan_camera(dataset, feature, fps, copying)
        settings = replace(camera.settings, quality=options.quality or camera.settings.quality)
        return replace(camera, settings=settings)

    def _clip(self, number: int, name: str) -> IndexedClip | None:
        try:
            episode = self._change.stored.source.episode(number)
            column = underlying(episode[name])
        except (DamagedDataError, KeyError):
            return None
        if isinstance(column, VideoColumn) and column.image_files():
            return column.clip
        clip = column.codes if isinstance(column, DepthVideoColumn) else column.stored()
        return clip if isinstance(clip, IndexedClip) else None

    def _can_copy_depth(self, name: str) -> bool:
        """Depth is never encoded as video, so every episode must have packets of the same codes."""
        stored, dataset = self._change.stored, self._change.dataset
        if name not in dataset.schema or dataset.fps != stored.fps:
            return False
        with suppress(DamagedDataError):
            first = underlying(stored[0][name])
            columns = (underlying(e[name]) if name in e else None for e in dataset)
            return isinstance(first, DepthVideoColumn) and all(
                isinstance(column, DepthVideoColumn)
                and np.array_equal(column.values, first.values)
                and column.codes.index.stream.codec == first.codes.index.stream.codec
                and column.codes.packets()
                for column in columns
            )
        return False

    def _keep_own_clock(self) -> list[Kept] | None:
        """A writer moves an irregular `timestamp` aside. While all rows stay, so does that."""
        target = self._target
        others = tuple(f for f in target.layout.features if f.field.name != _CLOCK)
        same = all(episode.same_fields.get(_CLOCK) == _CLOCK for episode in self._change.episodes)
        if len(others) == len(target.layout.features) or not same:
            return None
        self._target = replace(target, layout=replace(target.layout, features=others))
        kept = self._plan_rows()
        if not all(entry.rows for entry in kept):
            self._target = target
            return None
        self.writer.target = self._target
        self.writer.placements = [
            replace(p, target=_CLOCK) if p.field == _CLOCK else p for p in self.writer.placements
        ]
        return kept

    def _plan_rows(self) -> list[Kept]:
        """Rows are kept if all but their tasks and counters are as stored."""
        episodes = self._change.episodes
        columns = [f for f in self._target.layout.features if f.kind is not Kind.VIDEO]
        names = [f.key for f in columns if f.kind is not Kind.ANNOTATION]
        same = [
            bool(e.same_fields) and all(e.same_fields.get(n) == n for n in names) for e in episodes
        ]
        fits = any(same) and self._columns_fit(columns, has_new_rows=not all(same))
        return [Kept(n, episode, fits and same[n], {}) for n, episode in enumerate(episodes)]

    def _columns_fit(self, columns: Sequence[Feature], has_new_rows: bool) -> bool:
        """Return whether the stored files have these columns, and can take new rows' values."""
        stored = self._change.stored
        for feature in columns:
            new, old = feature.field, stored.schema.get(feature.key)
            if (
                feature.parts[1:]
                or not old
                or (new.name, new.dtype, new.shape) != (old.name, old.dtype, old.shape)
            ):
                return False
        ours = DataTable(self._target, {}, LabelPlan()).schema
        try:
            theirs = stored_schema(self._catalog, stored.numbers[-1])
            if has_new_rows:
                cast(pa.table({field.name: pa.nulls(1, field.type) for field in ours}), theirs)
        except (DamagedDataError, KeyError, pa.ArrowException):
            return False
        return set(ours.names) == set(theirs.names) and stored.fps == self._change.dataset.fps

    def _plan_videos(self) -> None:
        """A video file is kept if all of its episodes stay in it, side by side."""
        stored, taken = self._change.stored, set()
        if stored.fps != self._change.dataset.fps:
            return
        for feature in self._target.layout.of_kind(Kind.VIDEO):
            users: dict[tuple[str, str], list[Kept]] = {}
            for kept in self._kept:
                old, number = kept.change.same_fields.get(feature.field.name), kept.change.previous
                if old and number is not None and stored.schema[old].video:
                    span = self._catalog.video(number, old)
                    if span and (kept.rows or self._is_on_time(number, old, span.start)):
                        users.setdefault((old, span.name), []).append(kept)
            spans = (
                self._catalog.video(n, old) for old in {o for o, _ in users} for n in stored.numbers
            )
            counts = Counter(span.name for span in spans if span)
            for (old, name), members in users.items():
                sizes = {len(members), len({kept.change.previous for kept in members})}
                sizes.add(members[-1].position - members[0].position + 1)
                if sizes == {counts[name]} and name not in taken:
                    taken.add(name)
                    for kept in members:
                        kept.videos[feature.key] = old

    def _is_on_time(self, number: int, key: str, start: float) -> bool:
        """New rows have the time step / fps, and lerobot looks for their frames there."""
        clip = self._clip(number, key)
        if clip is None:
            return False
        return is_regular(np.asarray(clip.index.seconds[clip.numbers]) - start, self._target.fps)


def _unread_columns(stored: Dataset, catalog: Catalog) -> list[str]:
    with suppress(DamagedDataError, IndexError):
        names = stored_schema(catalog, stored.numbers[0]).names
        return [name for name in names if name not in stored.schema and name not in INDEX_COLUMNS]
    return []
