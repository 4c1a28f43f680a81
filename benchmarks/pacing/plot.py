"""Draws accepted and throttled calls over time, as SVG: a column per limiter, a line per queue."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence

from benchmarks.pacing.apis import Seen

COLOURS = {"Paceline": "#0b62d6", "BullMQ": "#e08a00", "Celery": "#1b9e77", "Dramatiq": "#b05aa8"}
INK, FAINT, GRID = "#1f2328", "#656d76", "#e4e7eb"
LEFT, TOP, WIDTH, HEIGHT, GAP_X, GAP_Y = 76, 108, 250, 170, 52, 36
STEP_S = 0.25


def draw(panels: Mapping[str, Mapping[str, Seen]], most_s: int) -> str:
    width, height = LEFT + len(panels) * (WIDTH + GAP_X), TOP + 2 * (HEIGHT + GAP_Y) + 18
    runs = [seen for column in panels.values() for seen in column.values()]
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" role="img" '
        'font-family="system-ui, Helvetica, Arial, sans-serif" font-size="12">',
        "<title>Accepted and throttled calls over time, for Paceline and three peers</title>",
        f'<rect width="{width}" height="{height}" rx="8" fill="#fff"/>',
        _text(20, 32, "500 jobs against a limit of 50 per 4 s that no queue is told", size=17),
    ]
    for number, (name, colour) in enumerate(COLOURS.items()):
        x = 20 + 110 * number
        parts.append(f'<path d="M{x} 55h22" stroke="{colour}" stroke-width="3"/>')
        parts.append(_text(x + 28, 59, name, size=13))
    for row, (kind, word) in enumerate((("accepted", "Accepted"), ("rejected", "Throttled"))):
        y = TOP + row * (HEIGHT + GAP_Y)
        most = 100 * math.ceil(max(len(getattr(seen, kind)) for seen in runs) / 100)
        label = _text(0, 0, f"{word} calls so far", anchor="middle", size=13)
        parts.append(f'<g transform="translate(26 {y + HEIGHT // 2}) rotate(-90)">{label}</g>')
        for column, (title, queues) in enumerate(panels.items()):
            parts.append(f'<g transform="translate({LEFT + column * (WIDTH + GAP_X)} {y})">')
            parts += _axes(most_s, most, labelled=column == 0)
            lines = {name: getattr(seen, kind) for name, seen in queues.items()}
            parts += _lines(lines, most_s, most, totals=row == 1)
            if row == 0:
                parts.append(_text(0, -14, title, size=14))
            else:
                caption = "seconds from the first call"
                parts.append(_text(WIDTH / 2, HEIGHT + 36, caption, FAINT, "middle"))
            parts.append("</g>")
    return "\n".join([*parts, "</svg>\n"])


def _axes(most_s: int, most: int, *, labelled: bool) -> Iterator[str]:
    for count in range(0, most + 1, 100 if most <= 600 else 500):
        y = HEIGHT * (1 - count / most)
        yield f'<path d="M0 {y:.1f}h{WIDTH}" stroke="{GRID}"/>'
        if labelled:
            yield _text(-8, y + 4, f"{count:,}", FAINT, "end")
    for second in range(0, most_s + 1, 15):
        yield _text(WIDTH * second / most_s, HEIGHT + 17, str(second), FAINT, "middle")


def _lines(
    lines: Mapping[str, Sequence[float]], most_s: int, most: int, *, totals: bool
) -> Iterator[str]:
    for name, times in reversed(list(lines.items())):  # The first is drawn on top.
        steps = range(int(most_s / STEP_S) + 1)
        counts = [0, *(bisect_right(times, step * STEP_S) for step in steps[1:])]
        last = len(steps) - 1 if totals else counts.index(counts[-1])
        points = [
            (WIDTH * step / steps[-1], HEIGHT * (1 - counts[step] / most))
            for step in range(last + 1)
            if step in (0, last) or counts[step - 1] != counts[step + 1]
        ]
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        stroke = f'stroke="{COLOURS[name]}" stroke-width="{2.4 if name == "Paceline" else 1.5}"'
        yield f'<polyline points="{path}" fill="none" stroke-linejoin="round" {stroke}/>'
    if totals:
        y = HEIGHT + 16.0
        for count, name in sorted((bisect_right(t, most_s), name) for name, t in lines.items()):
            y = min(y - 12, HEIGHT * (1 - count / most) + 4)  # Labels must not overlap.
            yield _text(WIDTH + 5, y, f"{count:,}", COLOURS[name])


def _text(
    x: float, y: float, text: str, colour: str = INK, anchor: str = "start", size: int = 12
) -> str:
    style = f'fill="{colour}" text-anchor="{anchor}" font-size="{size}"'
    weight = ' font-weight="600"' if size >= 14 else ""
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}{weight}>{text}</text>'
