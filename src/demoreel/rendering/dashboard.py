"""Render the cameras, instruction, step counter and curves with a moving cursor as one video.

matplotlib draws what stands still, once. A frame then costs only the cameras and the cursors.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from demoreel.media.canvas import Box, Canvas, even, frame_from_rgb
from demoreel.model.column import Array
from demoreel.model.episode import Episode
from demoreel.rendering.charts import FAINT, INK, monospaced_font, sheet
from demoreel.rendering.curves import Panel
from demoreel.rendering.instructions import Instruction
from demoreel.rendering.side_by_side import frames_in_step

MOST_PANELS = 36

_WIDTH, _MARGIN, _GAP = 1440, 16, 8
_HEADER, _LABEL, _LEGEND = 64, 24, 32
_TALLEST_CAMERA, _SHORTEST_CAMERA, _SHORTEST_ROW, _TALLEST_ROW = 420, 200, 104, 220
_COUNTER_WIDTH, _COUNTER_SIZE = 400, 18
_WHITE = (235, 128, 128)


@dataclass(frozen=True)
class PanelBoxes:
    height: int
    cameras: list[Box]
    legend: Box
    grid: Box
    columns: int


def arrange(shapes: Sequence[float], panels: int) -> PanelBoxes:
    """Lay out cameras of these aspect ratios and the panels. A lone camera stands beside a few."""
    inner = _WIDTH - 2 * _MARGIN
    if len(shapes) == 1 and 0 < panels <= 16:
        camera = Box(_MARGIN, _HEADER + _LABEL, 720, 640).fitted(round(shapes[0] * 1000), 1000)
        camera = camera._replace(left=_MARGIN, top=_HEADER + _LABEL)
        cameras, left, top = [camera], camera.left + camera.width + _GAP, _HEADER - _GAP
        columns = 1 if panels <= 4 else 2
        height = max(camera.height, math.ceil(panels / columns) * _SHORTEST_ROW)
    else:
        cameras = _camera_rows(shapes, inner)
        left, top = 0, max((box.top + box.height + _GAP for box in cameras), default=_HEADER)
        rows = math.ceil(panels / (4 if panels <= 16 else 6))
        columns = math.ceil(panels / rows) if rows else 1
        height = rows * even(max(_SHORTEST_ROW, min(_TALLEST_ROW, 300 / max(rows, 1))))
    legend = Box(left + _MARGIN, top, _WIDTH - left - 2 * _MARGIN, _LEGEND if panels else 0)
    grid = Box(left, legend.top + legend.height, _WIDTH - left - _GAP, height)
    return PanelBoxes(grid.top + grid.height + _MARGIN, cameras, legend, grid, columns)


def _camera_rows(shapes: Sequence[float], width: int) -> list[Box]:
    rows = math.ceil(sum(shapes) * _SHORTEST_CAMERA / width) or 1
    per_row = math.ceil(len(shapes) / rows) or 1
    boxes, top = [], _HEADER + _LABEL
    for first in range(0, len(shapes), per_row):
        row = shapes[first : first + per_row]
        height = min(_TALLEST_CAMERA, (width - (_GAP + 2) * len(row)) / sum(row))
        widths = [even(shape * height) for shape in row]
        left = (_WIDTH - sum(widths) - _GAP * len(row[1:])) // 4 * 2
        for one in widths:
            boxes.append(Box(left, top, one, even(height)))
            left += one + _GAP
        top += even(height) + _LABEL
    return boxes


@dataclass(frozen=True)
class Dashboard:
    episode: Episode
    title: str
    cameras: Mapping[str, str]
    """This maps each camera's field to its label."""
    instructions: Sequence[Instruction]
    panels: Sequence[Panel]
    fps: float | None
    """If the fps is None, no time is shown."""

    def frames(self) -> Iterator[av.VideoFrame]:
        changes = dict(self.instructions)
        last = self.episode.length - 1
        counter = Box(_WIDTH - _MARGIN - _COUNTER_WIDTH, 24, _COUNTER_WIDTH, 28)
        banner = Box(0, 26, counter.left, 34)
        for step, images in enumerate(frames_in_step(self.episode, list(self.cameras))):
            if step == 0:
                shapes = [image.width / image.height for image in images]
                layout = arrange(shapes, min(len(self.panels), MOST_PANELS))
                background, insides = self._background(layout)
                canvas = Canvas(_WIDTH, layout.height)
                canvas.restore(canvas.box, background)
            if step in changes:
                canvas.paste(_banner(changes[step], banner.width, banner.height), banner)
            for image, box in zip(images, layout.cameras, strict=True):
                canvas.paste(image, box)
            cursors = [_cursor(inside, min(step, last) / max(last, 1)) for inside in insides]
            for cursor in cursors:
                canvas.fill(cursor, _WHITE)
            _type(canvas.luma(counter), self._counter(step))
            yield canvas.frame
            for box in (counter, *cursors):
                canvas.restore(box, background)

    def _counter(self, step: int) -> str:
        last = self.episode.length - 1
        place = f"step {step:{len(str(last))}} / {last}" if step <= last else "after the last step"
        return f"{step / self.fps:.2f} s   {place}" if self.fps else place

    def _background(self, layout: PanelBoxes) -> tuple[av.VideoFrame, list[Box]]:
        shown = self.panels[:MOST_PANELS]
        with sheet(_WIDTH, layout.height) as drawing:
            drawing.write(_MARGIN, 16, self.title, 13, FAINT, _WIDTH - _COUNTER_WIDTH)
            for label, box in zip(self.cameras.values(), layout.cameras, strict=True):
                drawing.write(box.left, box.top - 10, label, 12, FAINT, box.width)
            if shown:
                drawing.legend(shown, layout.legend, len(self.panels) - len(shown))
            insides = drawing.panels(shown, layout.grid, layout.columns)
            return frame_from_rgb(drawing.pixels()), insides


def _cursor(inside: Box, fraction: float) -> Box:
    return Box(inside.left + round(fraction * (inside.width - 2) / 2) * 2, inside.top, 2, inside[3])


@lru_cache(16)
def _banner(text: str, width: int, height: int) -> av.VideoFrame:
    with sheet(width, height) as drawing:
        size = 20 if len(text) < 90 else 14
        drawing.write(_MARGIN, height // 2 - 2, text, size, INK, width - 2 * _MARGIN)
        return frame_from_rgb(drawing.pixels())


def _type(luma: Array, text: str) -> None:
    """Write flush right, in white."""
    line = np.hstack([_glyph(character, len(luma)) for character in text])[:, -luma.shape[1] :]
    area = luma[:, -line.shape[1] :]
    np.maximum(area, line, out=area)


@cache
def _glyph(character: str, height: int) -> Array:
    font = ImageFont.truetype(monospaced_font(), _COUNTER_SIZE)
    image = Image.new("L", (round(font.getlength("0")), height))
    ImageDraw.Draw(image).text((0, height // 2), character, _WHITE[0], font, "lm")
    return np.asarray(image)
