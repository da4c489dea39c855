"""The reports' charts, as inline SVG from matplotlib."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import matplotlib.style
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullFormatter

from cnfmce._base.text import printable

Points: TypeAlias = Sequence[tuple[float, float]]
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
_WIDTH, _HEIGHT = 5.4, 2.9  # inches
_INCHES_PER_BAR = 0.22
_LONGEST_LABEL = 60
_BARS_SHARE = 0.8  # of a group's room
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
_STYLE: dict[str, Any] = {
    "svg.fonttype": "none",  # the browser draws the text, with fonts for every script
    "svg.hashsalt": "cnfmce",  # the same figures give the same file
    "text.parse_math": False,  # a name with dollar signs is no formula
    "font.size": 9,
    "axes.prop_cycle": f"cycler(color={list(COLOURS)})",
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "grid.color": "#e4e7ea",
    "xtick.bottom": False,
    "ytick.left": False,
}


def bar_chart(groups: Mapping[str, Sequence[float]]) -> Markup:
    """Draw a group of bars for each name, in the order of the colours."""
    series = np.array(list(groups.values())).T
    names = [printable(name)[-_LONGEST_LABEL:] for name in groups]
    with _axes(2 * _WIDTH, _INCHES_PER_BAR * (series.size + 1) / _BARS_SHARE) as axes:
        middles, thickness = np.arange(len(groups)), _BARS_SHARE / len(series)
        for number, values in enumerate(series):
            tops = middles - _BARS_SHARE / 2 + number * thickness
            axes.bar_label(axes.barh(tops, values, thickness, align="edge"), fmt=" %.2f")
        axes.set_yticks(middles, names)
        axes.set(xticks=[], ylim=(len(groups) - 0.5, -0.5), frame_on=False)
        axes.grid(False)
        return _svg(axes)


def dot_chart(x_label: str, rows: Mapping[str, Sequence[float]]) -> Markup:
    """Draw a row for each name, with a dot for each colour, and a line at 1."""
    with _axes(2 * _WIDTH, _INCHES_PER_BAR * (len(rows) + 3)) as axes:
        axes.axvline(1, color=COLOURS[-1], linewidth=1)
        for number, values in enumerate(zip(*rows.values(), strict=True)):
            fill = "none" if number else "full"  # a ring hides no other dot
            axes.plot(values, range(len(rows)), "o", fillstyle=fill, markeredgewidth=1.5)
        axes.set_yticks(range(len(rows)), [printable(name)[-_LONGEST_LABEL:] for name in rows])
        axes.set(xlabel=printable(x_label), ylim=(len(rows) - 0.5, -0.5))
        axes.grid(axis="x")
        return _svg(axes)


def line_chart(
    x_label: str, y_label: str, lines: Sequence[Points], scale: str = "linear"
) -> Markup:
    """Draw a line for each series. The scale of both axes is `linear` or `log`."""
    with _axes(_WIDTH, _HEIGHT) as axes:
        for line in lines:
            axes.plot([x for x, _ in line], [y for _, y in line])
        axes.set(xlabel=x_label, ylabel=y_label, xscale=scale, yscale=scale)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(EngFormatter(sep=""))
            axis.set_minor_formatter(NullFormatter())
        return _svg(axes)


@contextmanager
def _axes(width: float, height: float) -> Iterator[Axes]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # of glyphs that only its own font lacks
        yield Figure((width, height), layout="constrained").add_subplot()


def _svg(axes: Axes) -> Markup:
    file, figure = io.StringIO(), axes.get_figure(root=True)
    assert figure
    figure.savefig(file, format="svg", metadata=_NO_METADATA)
    document = file.getvalue()
    return Markup(document[document.index("<svg") :])  # matplotlib has escaped the text
