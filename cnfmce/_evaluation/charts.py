"""Two kinds of chart as inline SVG, so that a report needs no script and no plotting library."""

import math
from collections.abc import Mapping, Sequence
from html import escape

Points = Sequence[tuple[float, float]]
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
_WIDTH, _HEIGHT, _LEFT, _BOTTOM, _EDGE = 520, 270, 58, 42, 14


def _colour(number: int) -> str:
    return _COLOURS[number % len(_COLOURS)]


def legend(names: Sequence[str]) -> str:
    keys = (
        f'<span><i style="background:{_colour(number)}"></i>{escape(name)}</span>'
        for number, name in enumerate(names)
    )
    return f'<p class="legend">{"".join(keys)}</p>'


def _text(x: float, y: float, text: str, anchor: str = "middle", more: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" {more}>{escape(text)}</text>'


def _svg(title: str, width: float, parts: Sequence[str]) -> str:
    return (
        f'<figure><figcaption>{escape(title)}</figcaption><svg role="img" width="{width:.0f}" '
        f'viewBox="0 0 {width:.0f} {_HEIGHT}">{"".join(parts)}</svg></figure>'
    )


def bar_chart(title: str, groups: Mapping[str, Sequence[float]]) -> str:
    """A group of bars for each name, coloured in the legend's order."""
    most = max(value for values in groups.values() for value in values)
    floor, x, parts = _HEIGHT - 26, float(_EDGE), []
    for name, values in groups.items():
        room = max(44 * len(values), 7 * len(name))
        parts.append(_text(x + room / 2, floor + 18, name))
        for number, value in enumerate(values):
            left, height = (
                x + room / 2 + 44 * (number - len(values) / 2),
                value / most * (floor - 22),
            )
            parts.append(
                f'<rect x="{left:.1f}" y="{floor - height:.1f}" width="40" height="{height:.1f}" '
                f'fill="{_colour(number)}"/>{_text(left + 20, floor - height - 5, f"{value:.2f}")}'
            )
        x += room + 30
    return _svg(title, x, parts)


def line_chart(title: str, axes: tuple[str, str], lines: Sequence[Points], *, log: bool) -> str:
    """A line for each series. With `log`, both axes are logarithmic."""
    scaled = [
        [(math.log10(x), math.log10(y)) if log else (x, y) for x, y in line] for line in lines
    ]
    x_ticks, y_ticks = (
        _ticks(max((point[axis] for line in scaled for point in line), default=1), log)
        for axis in (0, 1)
    )

    def at(x: float, y: float) -> tuple[float, float]:
        across = x / x_ticks[-1] * (_WIDTH - _LEFT - 2 * _EDGE)
        return _LEFT + across, _HEIGHT - _BOTTOM - y / y_ticks[-1] * (_HEIGHT - _BOTTOM - _EDGE)

    def label(tick: int) -> str:
        value = 10**tick if log else tick
        return f"{value // 10**6}M" if value >= 10**6 else f"{value:,}".replace(",000", "k")

    parts = [
        _text((_WIDTH + _LEFT) / 2, _HEIGHT - 4, axes[0]),
        _text(-(_HEIGHT - _BOTTOM) / 2, 12, axes[1], more='transform="rotate(-90)"'),
        *(_text(at(tick, 0)[0], _HEIGHT - _BOTTOM + 16, label(tick)) for tick in x_ticks),
    ]
    for tick in y_ticks:
        y = at(0, tick)[1]
        parts.append(f'<path class="grid" d="M{_LEFT} {y:.1f}H{_WIDTH - 2 * _EDGE}"/>')
        parts.append(_text(_LEFT - 6, y + 4, label(tick), "end"))
    for number, line in enumerate(scaled):
        points = " ".join("{:.1f},{:.1f}".format(*at(x, y)) for x, y in line)
        parts.append(f'<polyline stroke="{_colour(number)}" points="{points}"/>')
    return _svg(title, _WIDTH, parts)


def _ticks(most: float, log: bool) -> list[int]:
    step = 1 if log else next(step for step in (1, 2, 4, 8, 16, 32, 1024) if most <= 8 * step)
    return list(range(0, max(math.ceil(most), 1) + step, step))
