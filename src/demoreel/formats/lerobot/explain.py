"""Report where each field goes in a LeRobot output, and what the user should know of it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from demoreel.contract.options import WriteOptions
from demoreel.formats.lerobot.cameras import Camera
from demoreel.formats.lerobot.jpeg_cameras import has_copyable_files
from demoreel.formats.lerobot.layout import (
    TEXT_KINDS,
    VECTOR_KEYS,
    Feature,
    Kind,
    LeRobotLayout,
)
from demoreel.formats.lerobot.names import TASK
from demoreel.formats.lerobot.target import Target
from demoreel.media.codecs import VideoSettings
from demoreel.model.dataset import Dataset
from demoreel.model.field import Role, shape_text
from demoreel.model.notes import Note
from demoreel.model.provenance import Placement
from demoreel.model.wording import some_of

_WIDEST_QUICK_SPACING = 16


def placements(target: Target) -> list[Placement]:
    """List where each field goes, the videos first."""
    forms = {f.key: _form(f, target.cameras.get(f.key)) for f in target.layout.features}
    forms[TASK] = ("task", "per step")
    order = {key: position for position, key in enumerate(forms)}
    found = target.layout.plan.placements(lambda output: forms[output.name])
    return sorted(found, key=lambda placement: order.get(placement.target, len(order)))


def _form(feature: Feature, camera: Camera | None) -> tuple[str, str]:
    shape = shape_text(feature.shape)
    if camera:
        copied = ", copied" if camera.copied_format else ""
        return "video", f"{camera.settings.codec} video {shape}{copied}"
    if feature.is_image:
        return "images", f"{feature.dtype.name} images {shape}"
    dtype = "string" if feature.kind in TEXT_KINDS else feature.dtype.name
    return "column", dtype if feature.shape == (1,) else f"{dtype} {shape}"


def plan_notes(dataset: Dataset, target: Target, options: WriteOptions) -> list[Note]:
    layout, cameras = target.layout, target.cameras
    encoded = {key: camera.settings for key, camera in cameras.items() if not camera.copied_format}
    return [
        *layout.plan.notes(),
        *_video_notes(dataset, layout, encoded),
        *(() if options.native else _keyframe_notes(cameras)),
        *_field_notes(layout),
        *_vector_notes(layout),
        *_split_notes(dataset),
        *(() if target.is_v3 else _v2_notes(layout)),
    ]


def _v2_notes(layout: LeRobotLayout) -> Iterator[Note]:
    if deep := [f.key for f in layout.of_kind(Kind.DEPTH) if f.dtype == np.uint16]:
        yield Note(
            "note",
            f"the files of {', '.join(deep)} are exact, but lerobot 0.3 hands 16-bit pixels out as "
            "signed, so values past 32,767 turn negative there",
        )


def _video_notes(
    dataset: Dataset, layout: LeRobotLayout, videos: Mapping[str, VideoSettings]
) -> Iterator[Note]:
    if any(not settings.keeps_rgb for settings in videos.values()):
        used = next(iter(videos.values()))
        loss = f"cameras are re-encoded with loss ({used.codec}, {used.quality} quality)"
        yield Note("note", loss)
        files = "--images keeps a source's image files"
        if all(has_copyable_files(dataset, f) for f in layout.features if f.key in videos):
            files += ", and --codec copy its JPEG frames"
        yield Note("note", f"--quality lossless avoids that loss; {files}", "trainers")
    if any(settings.encoder == "libx264rgb" for settings in videos.values()):
        yield Note(
            "note",
            "lerobot trains on lossless H.264, but its own tools cannot delete or split episodes "
            "in it; they can with --codec hevc",
        )
    for key, settings in videos.items():
        if settings.pixel_format == "yuv444p":
            yield Note(
                "note",
                f"{key} has an odd size, so it is 4:4:4 video: lerobot reads that, and some "
                "browsers do not",
            )


def _keyframe_notes(cameras: Mapping[str, Camera]) -> Iterator[Note]:
    if keys := [key for key, c in cameras.items() if c.keyframe_spacing > _WIDEST_QUICK_SPACING]:
        spacing = min(cameras[key].keyframe_spacing for key in keys)
        yield Note(
            "note",
            f"the video of {some_of(keys)} is copied as it is, with keyframes {spacing:.0f} or "
            "more frames apart, so random frames are slow to read in training. Add --quality high "
            "to encode it with frequent keyframes",
        )


def _field_notes(layout: LeRobotLayout) -> Iterator[Note]:
    if layout.task is None:
        texts = ", ".join(feature.key for feature in layout.of_kind(Kind.TEXT))
        kept = f"; its text is kept in {texts}" if texts else ""
        yield Note("note", f"no field is known as an instruction, so every task is empty{kept}")
    if unknown := [f.key for f in layout.of_kind(Kind.DEPTH) if f.field.unit not in ("m", "mm")]:
        yield Note(
            "note",
            f"the source states no unit for the depth in {', '.join(unknown)}, so lerobot returns "
            "it as stored",
        )
    if odd := [f.key for f in layout.features if f.is_image and f.field.role is not Role.CAMERA]:
        yield Note(
            "note",
            f"LeRobot's policies take {', '.join(odd)} for cameras; set --policy.input_features "
            "when training one that needs colour images",
        )


def _vector_notes(layout: LeRobotLayout) -> Iterator[Note]:
    for role, key in reversed(VECTOR_KEYS.items()):
        if layout.naming != "openx" or role is not Role.STATE:
            yield from layout.plan.missing_vector(role, key, "LeRobot's trainers")


def _split_notes(dataset: Dataset) -> Iterator[Note]:
    others = [name for name, members in dataset.splits.items() if members and name != "train"]
    if others and sum(1 for members in dataset.splits.values() if members) > 1:
        advice = "--split train" if dataset.splits.get("train") else "--split NAME"
        yield Note(
            "warning",
            f"LeRobot's trainer ignores splits, so it would train on {some_of(others)} too; use "
            f"`demoreel prepare --for lerobot`, convert with {advice}, or give the trainer "
            "--dataset.episodes",
            "trainers",
        )
