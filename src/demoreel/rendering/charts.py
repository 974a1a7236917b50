"""Draw panels of curves and text with matplotlib, without a display."""

from __future__ import annotations

import gc
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib
import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import IdentityTransform

from demoreel.media.canvas import Box
from demoreel.model.column import Array
from demoreel.model.field import Role
from demoreel.rendering.curves import Curve, Panel
from demoreel.reporting.terminal import printable

BACKGROUND, INK, FAINT = "#12151b", "#e8ebf0", "#98a2b3"
COLOURS = {Role.STATE: "#5ab0ff", Role.ACTION: "#ffa24c"}

_PANEL, _GRID = "#1b2029", "#2a313d"
# At 72 dots an inch, a point is a pixel.
_DPI = 72
_FALLBACK_FONTS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Zen Hei", "Arial Unicode MS")
_LARGEST_DRAWN = 1e300
_MARGIN_ABOVE, _MARGIN_BELOW, _MARGIN_AXIS, _MARGIN_RIGHT = 22, 20, 60, 8
_LANE_PADDING = 9


def monospaced_font() -> Path:
    return Path(matplotlib.get_data_path()) / "fonts" / "ttf" / "DejaVuSansMono.ttf"


class Sheet:
    """A sheet is an image that is being drawn. Positions count pixels from its top left corner."""

    def __init__(self, width: int, height: int) -> None:
        self._width, self._height = width, height
        inches = ((width + 0.01) / _DPI, (height + 0.01) / _DPI)
        self.figure = Figure(inches, _DPI, facecolor=BACKGROUND)
        self._canvas = FigureCanvasAgg(self.figure)

    def write(
        self, left: int, middle: int, text: str, size: float, colour: str, width: int, **more: Any
    ) -> int:
        """Write one line, cut short if it is wider than `width`, and return the width that it
        takes.
        """
        shown = printable(" ".join(text[:width].split()))
        artist = self.figure.text(
            left,
            self._height - middle,
            shown,
            size=size,
            color=colour,
            va="center_baseline",
            **more,
        )
        artist.set_transform(IdentityTransform())
        while (taken := artist.get_window_extent().width) > width and shown:
            shown = shown[: int(len(shown) * width / taken) - 1] if shown[1:] else ""
            artist.set_text(shown + "…")
        return math.ceil(taken)

    def legend(self, panels: Sequence[Panel], box: Box, left_out: int) -> None:
        curves = [curve for panel in panels for curve in panel.curves]
        own_axis = any(not panel.one_scale for panel in panels)
        entries = []
        for role, word in ((Role.STATE, "state"), (Role.ACTION, "command")):
            if names := dict.fromkeys(curve.field.name for curve in curves if curve.role is role):
                axis = " (own scale)" if own_axis and role is Role.ACTION else ""
                entries.append((f"━ {word}{axis}: {', '.join(names)}", COLOURS[role]))
        more = f"{left_out:,} more not shown" if left_out else ""
        left = box.left
        for text, colour in [*entries, (more, FAINT)]:
            left += 24 + self.write(
                left, box.top + box.height // 2, text, 13, colour, box.width // 3
            )

    def panels(self, panels: Sequence[Panel], box: Box, columns: int) -> list[Box]:
        """Draw a grid, and return each panel's inside, which spans all of the steps."""
        # Reference cycles would otherwise keep the pixels of many earlier figures.
        gc.collect()
        rows = math.ceil(len(panels) / columns)
        width, height = box.width // columns // 2 * 2, box.height // max(rows, 1) // 2 * 2
        insides = []
        for place, panel in enumerate(panels):
            inside = Box(
                box.left + place % columns * width + _MARGIN_AXIS,
                box.top + place // columns * height + _MARGIN_ABOVE,
                width - _MARGIN_AXIS - _MARGIN_RIGHT,
                height - _MARGIN_ABOVE - _MARGIN_BELOW,
            )
            self._panel(panel, inside, numbered=place + columns >= len(panels))
            insides.append(inside)
        return insides

    def pixels(self) -> Array:
        self._canvas.draw()
        return np.asarray(self._canvas.buffer_rgba())[..., :3]

    def _panel(self, panel: Panel, box: Box, numbered: bool) -> None:
        """Draw one panel. A command with a scale of its own gets a lane under its state."""
        self.write(box.left, box.top - 10, panel.title, 12, INK, box.width)
        lanes = [panel.curves] if panel.one_scale else [(curve,) for curve in panel.curves]
        height = box.height / len(lanes)
        for below, curves in enumerate(lanes, 1):
            bottom = 1 - (box.top + below * height) / self._height
            axes = self.figure.add_axes(
                (box.left / self._width, bottom, box.width / self._width, height / self._height)
            )
            _draw_lane(axes, curves, height)
            if numbered and below == len(lanes):
                axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
            if not panel.one_scale:
                axes.tick_params("y", labelcolor=COLOURS[curves[0].role])


def _draw_lane(axes: Axes, curves: Sequence[Curve], height: float) -> None:
    shown = [np.where(np.abs(c.values) < _LARGEST_DRAWN, c.values, np.nan) for c in curves]
    # The state goes on top of its command.
    for curve, values in reversed(list(zip(curves, shown, strict=True))):
        axes.plot(values, color=COLOURS[curve.role], marker="o" if len(values) == 1 else None)
    axes.set_xlim(0, max(len(shown[0]) - 1, 1))
    axes.set_xticks([])
    axes.set_ymargin(_LANE_PADDING / height)
    known = np.concatenate(shown)
    known = known[np.isfinite(known)]
    ends = sorted({float(known.min()), float(known.max())}) if known.size else []
    axes.set_yticks(ends, _distinct_labels(ends))


def _distinct_labels(ends: Sequence[float]) -> list[str]:
    """Format the ends of an axis with as few digits as tell them apart."""
    fewest = 2 if all(abs(end) < 0.01 for end in ends) else 3
    tried = ([f"{end:.{digits}g}" for end in ends] for digits in range(fewest, 18))
    return next(labels for labels in tried if len(set(labels)) == len(ends))


@contextmanager
def sheet(width: int, height: int) -> Iterator[Sheet]:
    """Give a sheet in demoreel's style, whatever the user's own matplotlib settings are."""
    with matplotlib.style.context(["default", _style()]), warnings.catch_warnings():
        # A character that no installed font has is drawn as a box, which says enough.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield Sheet(width, height)


@cache
def _style() -> dict[str, Any]:
    installed = set(fontManager.get_font_names())
    sides = ("left", "right", "top", "bottom")
    return {
        "font.family": ["DejaVu Sans", *(name for name in _FALLBACK_FONTS if name in installed)],
        "font.size": 10,
        "text.parse_math": False,
        "axes.facecolor": _PANEL,
        "axes.grid": True,
        "axes.grid.axis": "y",
        "grid.color": _GRID,
        "lines.linewidth": 1.5,
        "agg.path.chunksize": 10_000,
        **{f"axes.spines.{side}": False for side in sides},
        **{f"{axis}tick.color": FAINT for axis in "xy"},
        **{f"{axis}tick.major.size": 0 for axis in "xy"},
    }
