"""Error against bytes, as SVG with no script. It takes the colour of the text around it."""

import html
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ttrt.card.explanation import amount

_WIDTH, _HEIGHT = 640, 360
_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 610, 20, 310
_TICKS = 5


class Dot(NamedTuple):
    size: int
    error: float
    label: str = ""


def page(title: str, body: str) -> str:
    return (
        "<!doctype html><html lang='en'><meta charset='utf-8'>"
        "<meta name='viewport' content='width=device-width'>"
        f"<meta name='color-scheme' content='light dark'><title>{html.escape(title)}</title>"
        "<body style='font-family:system-ui,sans-serif;max-width:50em;margin:2em auto'>"
        f"<h1>{html.escape(title)}</h1>{body}</body></html>\n"
    )


def plot(dots: Sequence[Dot], budget: float | None = None) -> str:
    """Dots with a label stand out. The error's scale is logarithmic, if all errors are positive."""
    dots = [dot for dot in dots if math.isfinite(dot.error)]
    if not dots:
        return ""
    errors = [dot.error for dot in dots] + ([] if budget is None else [budget])
    x, sizes = _axis([dot.size for dot in dots], _LEFT, _RIGHT, is_logarithmic=False)
    y, levels = _axis(errors, _BOTTOM, _TOP, is_logarithmic=min(errors) > 0)
    parts = [_text(x(size), _BOTTOM + 20, amount(size), "middle") for size in sizes]
    for error in levels:
        parts += (
            _rule(y(error), "opacity='.15'"),
            _text(_LEFT - 8, y(error) + 4, f"{error:.2g}", "end"),
        )
    parts.append(_text((_LEFT + _RIGHT) / 2, _HEIGHT - 8, "bytes of weights", "middle"))
    parts.append(_text(_LEFT - 8, _TOP - 6, "error", "end"))
    if budget is not None:
        parts += (
            _rule(y(budget), "stroke-dasharray='6 4'"),
            _text(_RIGHT, y(budget) - 6, "budget", "end"),
        )
    for size, error, label in dots:
        look = "r='5' fill='#d9622b'" if label else "r='3' opacity='.45'"
        tip = f"<title>{amount(size)}, error {error:.3g}</title>"
        parts.append(f"<circle cx='{x(size):.1f}' cy='{y(error):.1f}' {look}>{tip}</circle>")
    line = 0.0
    for size, error, label in sorted((x for x in dots if x.label), key=lambda x: -x.error):
        line = max(y(error) - 7, line + 14)  # Labels keep clear of each other.
        is_at_right = x(size) > (_LEFT + _RIGHT) / 2
        left, anchor = (x(size) - 9, "end") if is_at_right else (x(size) + 9, "start")
        parts.append(_text(left, line, label, anchor))
    return (
        f"<svg viewBox='0 0 {_WIDTH} {_HEIGHT}' width='{_WIDTH}' style='max-width:100%' role='img' "
        "aria-label='Error against bytes of weights' fill='currentColor' font-size='12' "
        f"font-family='sans-serif'>{''.join(parts)}</svg>"
    )


def _axis(
    values: Sequence[float], start: int, end: int, *, is_logarithmic: bool
) -> tuple[Callable[[float], float], list[float]]:
    """From a value to its coordinate; and the values to mark."""
    scaled: Callable[[float], float] = math.log if is_logarithmic else float
    low, span = scaled(min(values)), scaled(max(values)) - scaled(min(values))
    marks = sorted({low + span * at / (_TICKS - 1) for at in range(_TICKS)})

    def coordinate(value: float) -> float:
        share = (scaled(value) - low) / span if span else 0.5
        return start + (end - start) * (0.05 + 0.9 * share)

    return coordinate, list(map(math.exp, marks)) if is_logarithmic else marks


def _rule(y: float, look: str) -> str:
    return f"<path d='M{_LEFT} {y:.1f}H{_RIGHT}' stroke='currentColor' {look}/>"


def _text(x: float, y: float, text: str, anchor: str) -> str:
    return f"<text x='{x:.1f}' y='{y:.1f}' text-anchor='{anchor}'>{html.escape(text)}</text>"
