"""What all figures have in common."""

import io
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import seaborn as sns
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from PIL import Image

from harness.text import typeset

REFERENCE, OBSERVED, HELD_OUT = "reference", "observed", "held out"
DASHES = [(4, 2), (1.5, 1.5), (6, 2, 1.5, 2), (2.5, 2.5)]
COLUMNS = 4
MARKERS = "osD^vPX"
#: Without the palette's grey, which is the reference's.
COLOURS = [colour for index, colour in enumerate(sns.color_palette("tab10")) if index != 7]
OUTLINED: dict[str, Any] = {"mec": "white", "mew": 0.75}
DOTS_PER_INCH = 100

#: A figure's kind, and what draws it if it is wanted.
Drawing = tuple[str, Callable[[], bytes]]


@dataclass(frozen=True)
class Style:
    """A look for each name, the same in every figure that shares this style."""

    title: str
    names: Sequence[str]
    with_markers: bool = False
    #: The names of thin black lines.
    guides: Sequence[str] = ()

    def look(self, name: str) -> dict[str, Any]:
        if name == REFERENCE:
            return {"color": "0.75", "linewidth": 4, "zorder": 1.7}
        if name in (OBSERVED, HELD_OUT):
            face = "0.45" if name == OBSERVED else "white"
            dots = {"linestyle": "", "marker": "o", "markersize": 3.5, "zorder": 1.8}
            return dots | {"color": "0.1", "mfc": face}
        if name in self.guides:
            index = self.guides.index(name)
            dashes = [(1, 0), *DASHES][index % (len(DASHES) + 1)]
            look: dict[str, Any] = {"color": "0.1", "linewidth": 0.8, "dashes": dashes}
            # A line through one point would not show.
            dots = {"marker": "+x1."[index % 4], "mec": "0.1", "mew": 1}
            return look | dots if self.with_markers else look
        index = self.names.index(name)
        look = {"color": COLOURS[index % len(COLOURS)], "linewidth": 1.6}
        if self.with_markers:
            return look | {"marker": MARKERS[index % len(MARKERS)], "markersize": 7}
        return look | {"dashes": DASHES[index % len(DASHES)]}

    def log_plot(
        self, lines: Mapping[str, Sequence[Any]], labels: tuple[str, str], log_x: bool = True
    ) -> bytes:
        """One panel with a logarithmic y axis; points that it cannot show are left out.

        A line has x and y, and may have the lower and upper edges of a band around it.
        """
        figure, (axes,) = self.page(1, list(lines), panel_height=4.4)
        drawn = []
        for name, line in lines.items():
            x, y, *band = np.asarray(line, float)
            shown = np.isfinite(x) & np.isfinite(y) & (y > 0)
            if shown.any():
                look = self.look(name)
                if name in self.names and not self.with_markers:
                    look = {"marker": "o", "markevery": [-1], **look}
                axes.plot(x[shown], y[shown], **OUTLINED | look)
                if band:
                    axes.fill_between(x, *band, color=look["color"], alpha=0.15, linewidth=0)
                drawn.append(name)
        axes.set(xlabel=labels[0], ylabel=labels[1])
        if drawn:
            axes.set(xscale="log" if log_x else "linear", yscale="log")
        return self.finish(figure, drawn or list(lines))

    def page(
        self, panels: int, names: Sequence[str], panel_height: float = 2.2, columns: int = COLUMNS
    ) -> tuple[Figure, list[Axes]]:
        """Laid out by hand, in inches: an automatic layout takes longer than the drawing."""
        columns = min(panels, columns)
        rows, width = math.ceil(panels / columns), max(3.4 * columns, 9)
        below = 0.75 + 0.24 * math.ceil(len(names) / _legend_columns(width, names))
        height = 0.4 + panel_height * rows + below
        figure = Figure(figsize=(width, height), dpi=DOTS_PER_INCH)
        top = 1 - (0.7 if panels > 1 else 0.6) / height
        figure.subplots_adjust(0.85 / width, below / height, 1 - 0.2 / width, top, 0.25, 0.3)
        return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(panels)]

    def finish(self, figure: Figure, names: Sequence[str]) -> bytes:
        handles = [Line2D([], [], **self.look(name)) for name in names]
        labels = [literal(name) for name in names]
        if names:
            columns = _legend_columns(figure.get_figwidth(), names)
            figure.legend(handles, labels, loc="lower center", ncols=columns, frameon=False)
        figure.suptitle(literal(self.title), y=1 - 0.1 / figure.get_figheight())
        for axes in figure.axes:
            for axis in (axes.xaxis, axes.yaxis):
                if axis.get_scale() == "log" and axis.isDefault_majloc:
                    _log_ticks(axis)
                if not axis.get_label_text():  # or all ticks are measured to place it
                    axis.set_label_coords(0, 0)
        buffer = io.BytesIO()
        if rcParams["savefig.format"] == "png":
            _with_palette(figure).save(buffer, "png")
        else:
            figure.savefig(buffer)
        return buffer.getvalue()


def _log_ticks(axis: Axis) -> None:
    """Matplotlib's own take half of a figure's time, for their formulas and unseen minor ticks."""
    low, high = axis.get_view_interval()
    locator = LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,))
    axis.set_major_locator(MaxNLocator(4) if high < 5 * low else locator)
    axis.set_minor_locator(NullLocator())
    is_plain = low > 1e-3 and high < 1e5

    def written(value: float, position: float) -> str:
        return f"{value:g}" if is_plain else typeset(re.sub(r"\.?0*e", "e", f"{value:.5e}"))

    axis.set_major_formatter(written)


def _with_palette(figure: Figure) -> Image.Image:
    """A third of the size, which counts where a report embeds every figure."""
    (canvas := FigureCanvasAgg(figure)).draw()
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    image = image.quantize(96, Image.Quantize.FASTOCTREE)
    # Its colours are means, which would leave the paper a shade off white.
    image.putpalette([255 if level > 250 else level for level in image.getpalette() or []])
    return image


def _legend_columns(width: float, names: Sequence[str]) -> int:
    return max(1, int(width / (0.8 + 0.07 * max(map(len, names)))))


def literal(text: str) -> str:
    return text.replace("$", r"\$")
