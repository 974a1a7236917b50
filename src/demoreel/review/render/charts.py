"""Drawing panels of curves and text with matplotlib, which needs no display for it."""

from __future__ import annotations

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
from demoreel.review.render.curves import Panel
from demoreel.review.terminal import printable

BACKGROUND, INK, FAINT = "#12151b", "#e8ebf0", "#98a2b3"
COLOURS = {Role.STATE: "#5ab0ff", Role.ACTION: "#ffa24c"}

_PANEL, _GRID = "#1b2029", "#2a313d"
# At 72 dots an inch, a point is a pixel.
_DPI = 72
_FALLBACK_FONTS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Zen Hei", "Arial Unicode MS")
_LARGEST_DRAWN = 1e300
_MARGIN_ABOVE, _MARGIN_BELOW, _MARGIN_AXIS, _MARGIN_PLAIN = 22, 20, 50, 12


def monospaced_font() -> Path:
    return Path(matplotlib.get_data_path()) / "fonts" / "ttf" / "DejaVuSansMono.ttf"


class Sheet:
    """A picture being drawn, measured in pixels from its top left corner."""

    def __init__(self, width: int, height: int) -> None:
        self._width, self._height = width, height
        inches = ((width + 0.01) / _DPI, (height + 0.01) / _DPI)
        self.figure = Figure(inches, _DPI, facecolor=BACKGROUND)
        self._canvas = FigureCanvasAgg(self.figure)

    def write(
        self, left: int, middle: int, text: str, size: float, colour: str, width: int, **more: Any
    ) -> int:
        """One line, cut short where it is wider than `width`. Gives the width that it takes."""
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
                axis = " (right axis)" if own_axis and role is Role.ACTION else ""
                entries.append((f"━ {word}{axis}: {', '.join(names)}", COLOURS[role]))
        more = f"{left_out:,} more not shown" if left_out else ""
        left = box.left
        for text, colour in [*entries, (more, FAINT)]:
            left += 24 + self.write(
                left, box.top + box.height // 2, text, 13, colour, box.width // 3
            )

    def panels(self, panels: Sequence[Panel], box: Box, columns: int) -> list[Box]:
        """Draw a grid. Gives each panel's inside, which spans the first step to the last."""
        rows = math.ceil(len(panels) / columns)
        width, height = box.width // columns // 2 * 2, box.height // max(rows, 1) // 2 * 2
        right = _MARGIN_PLAIN if all(panel.one_scale for panel in panels) else _MARGIN_AXIS
        insides = []
        for place, panel in enumerate(panels):
            inside = Box(
                box.left + place % columns * width + _MARGIN_AXIS,
                box.top + place // columns * height + _MARGIN_ABOVE,
                width - _MARGIN_AXIS - right,
                height - _MARGIN_ABOVE - _MARGIN_BELOW,
            )
            self._panel(panel, inside, numbered=place + columns >= len(panels))
            insides.append(inside)
        return insides

    def pixels(self) -> Array:
        self._canvas.draw()
        return np.asarray(self._canvas.buffer_rgba())[..., :3]

    def _panel(self, panel: Panel, box: Box, numbered: bool) -> None:
        place = (
            box.left / self._width,
            1 - (box.top + box.height) / self._height,
            box.width / self._width,
            box.height / self._height,
        )
        axes = self.figure.add_axes(place)
        self.write(box.left, box.top - 10, panel.title, 12, INK, box.width)
        length = len(panel.curves[0].values)
        axes.set_xlim(0, max(length - 1, 1))
        axes.set_xticks([])
        if numbered:
            axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        axes.grid(axis="y")
        for curve in panel.curves:
            if curve is not panel.curves[0] and not panel.one_scale:
                axes = axes.twinx()
            _draw_curve(axes, curve.values, COLOURS[curve.role], panel.one_scale)


def _draw_curve(axes: Axes, values: Array, colour: str, shared_axis: bool) -> None:
    shown = np.where(np.abs(values) < _LARGEST_DRAWN, values, np.nan)
    axes.plot(shown, color=colour, marker="o" if len(values) == 1 else None)
    axes.yaxis.set_major_locator(MaxNLocator(3))
    axes.yaxis.set_major_formatter(lambda value, _: f"{value:.4g}")
    if not shared_axis:
        axes.tick_params("y", labelcolor=colour)


@contextmanager
def sheet(width: int, height: int) -> Iterator[Sheet]:
    """Whatever the user's own matplotlib settings are."""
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
        "axes.ymargin": 0.08,
        "grid.color": _GRID,
        "lines.linewidth": 1.5,
        "agg.path.chunksize": 10_000,
        **{f"axes.spines.{side}": False for side in sides},
        **{f"{axis}tick.color": FAINT for axis in "xy"},
        **{f"{axis}tick.major.size": 0 for axis in "xy"},
    }
