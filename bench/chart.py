"""Draws speed ratios as an SVG bar chart, on a logarithmic axis around 1."""

import math
from html import escape

WIDTH, LEFT, RIGHT, TOP, ROW = 720, 210, 60, 44, 26


def chart(title: str, bars: list[tuple[str, float]]) -> str:
    """A bar for each (label, ratio). Those below 1 point left, in another colour."""
    ratios = [1.0, *(ratio for _, ratio in bars)]
    low, high = math.floor(math.log2(min(ratios))), math.ceil(math.log2(max(*ratios, 2)))
    bottom = TOP + ROW * len(bars)

    def x(ratio: float) -> float:
        return round(LEFT + (math.log2(ratio) - low) / (high - low) * (WIDTH - LEFT - RIGHT), 1)

    def text(at_x: float, at_y: float, anchor: str, content: str) -> str:
        return f'<text x="{at_x:g}" y="{at_y}" text-anchor="{anchor}">{escape(content)}</text>'

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 32}" '
        'font-family="sans-serif" font-size="13" fill="#222">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(WIDTH / 2, 24, "middle", title),
    ]
    for power in range(low, high + 1):
        colour = "#222" if power == 0 else "#ddd"
        parts.append(f'<path d="M{x(2**power)} {TOP - 4}V{bottom}" stroke="{colour}"/>')
        parts.append(text(x(2**power), bottom + 18, "middle", f"{2**power:g}"))
    for row, (label, ratio) in enumerate(bars):
        y = TOP + ROW * row
        colour = "#2a6fb0" if ratio >= 1 else "#c8552d"
        parts.append(f'<path d="M{x(1)} {y + 10}H{x(ratio)}" stroke="{colour}" stroke-width="16"/>')
        parts.append(text(LEFT - 10, y + 15, "end", label))
        parts.append(text(x(max(ratio, 1)) + 6, y + 15, "start", f"{ratio:.3g}"))
    return "\n".join([*parts, "</svg>\n"])
