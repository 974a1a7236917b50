"""Plot each joint's state against its command, in one image for an episode."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from demoreel.media.canvas import Box
from demoreel.rendering.charts import INK, sheet
from demoreel.rendering.curves import Panel

MOST_PANELS = 128

_WIDTH, _HEADER, _ROW, _MARGIN = 1400, 72, 170, 16


def write_plots(path: Path, title: str, panels: Sequence[Panel]) -> None:
    shown = panels[:MOST_PANELS]
    columns = min(4, math.ceil(math.sqrt(len(shown))))
    rows = math.ceil(len(shown) / columns)
    grid = Box(0, _HEADER, _WIDTH - _MARGIN, rows * max(_ROW, 2 * _ROW // rows))
    with sheet(_WIDTH, grid.top + grid.height + _MARGIN) as drawing:
        drawing.write(_MARGIN, 26, title, 18, INK, _WIDTH - 2 * _MARGIN)
        drawing.legend(shown, Box(_MARGIN, 42, _WIDTH - 4 * _MARGIN, 24), len(panels) - len(shown))
        drawing.panels(shown, grid, columns)
        Image.fromarray(drawing.pixels()).save(path, "PNG", compress_level=3)
