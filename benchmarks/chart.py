"""The chart of docs/reference/performance.md, as SVG."""

from __future__ import annotations

import math
from collections.abc import Sequence
from html import escape

_TICKS = (0.25, 0.5, 1, 2, 4, 8, 16)
_LABELS, _PER_DOUBLING, _ROW, _TOP = 480, 64, 20, 48  # pixels
_MET, _MISSED = "#2a7f62", "#c8553d"


def margins(bars: Sequence[tuple[str, float]]) -> str:
    """Draw how many times better than its goal each figure is, on a logarithmic scale."""
    width, height = _x(_TICKS[-1]) + 24, _TOP + _ROW * len(bars) + 8
    shapes = [
        f'<rect width="{width}" height="{height}" fill="white"/>',
        f'<text x="{_x(2)}" y="18" text-anchor="middle">Times better than the goal</text>',
    ]
    for tick in _TICKS:
        label, colour = ("goal", "black") if tick == 1 else (f"{tick:g}", "#ddd")
        shapes += (
            f'<text x="{_x(tick)}" y="{_TOP - 8}" text-anchor="middle">{label}</text>',
            f'<path d="M{_x(tick)} {_TOP - 4}V{height}" stroke="{colour}"/>',
        )
    for row, (name, margin) in enumerate(bars):
        y, colour = _TOP + _ROW * row + _ROW // 2, _MET if margin >= 1 else _MISSED
        shapes += (
            f'<text x="{_LABELS - 8}" y="{y + 4}" text-anchor="end">{escape(name)}</text>',
            f'<path d="M{_x(1)} {y}H{_x(margin)}" stroke="{colour}" stroke-width="12"/>',
        )
    frame = f'width="{width}" height="{height}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *shapes, "</svg>\n"])


def _x(margin: float) -> int:
    shown = min(max(margin, _TICKS[0]), _TICKS[-1])
    return _LABELS + round(_PER_DOUBLING * math.log2(shown / _TICKS[0]))
