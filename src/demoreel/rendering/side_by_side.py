"""Put several cameras in one row."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import av

from demoreel.media.canvas import Box, Canvas, even
from demoreel.model.episode import Episode
from demoreel.rendering.cameras import image_frames

_LARGEST_SIDE = 4096
"""Hardware decoders take no larger side."""


def side_by_side_frames(episode: Episode, cameras: Sequence[str]) -> Iterator[av.VideoFrame]:
    """Yield rows of frames, scaled to the tallest. A lone camera of even size is left as it is."""
    canvas = None
    for frames in frames_in_step(episode, cameras):
        if canvas is None:
            boxes = _row(frames)
            canvas = Canvas(boxes[-1].left + boxes[-1].width, boxes[0].height)
        if len(frames) == 1 and canvas.box == (0, 0, frames[0].width, frames[0].height):
            yield frames[0]
            continue
        for frame, box in zip(frames, boxes, strict=True):
            canvas.paste(frame, box)
        yield canvas.frame


def frames_in_step(episode: Episode, cameras: Sequence[str]) -> Iterator[Sequence[av.VideoFrame]]:
    """Yield each step's frames, and then the final ones if every camera has one."""
    if not cameras:
        return iter([()] * episode.length)
    with_final = all(name in episode.final for name in cameras)
    return zip(*(image_frames(episode, name, with_final) for name in cameras), strict=True)


def _row(frames: Sequence[av.VideoFrame]) -> list[Box]:
    shapes = [frame.width / frame.height for frame in frames]
    tallest = max(frame.height for frame in frames)
    # Making each width even may add to the sum.
    height = min(tallest, _LARGEST_SIDE, (_LARGEST_SIDE - 2 * len(frames[1:])) / sum(shapes))
    boxes, left = [], 0
    for shape in shapes:
        boxes.append(Box(left, 0, even(shape * height), even(height)))
        left += boxes[-1].width
    return boxes
