"""Small SVG charts. All text in them is escaped here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from zoneinfo import ZoneInfo

from markupsafe import Markup

from dq_assets.monitoring.clock import Clock
from dq_assets.monitoring.findings import Finding, Point, Watch

PALETTE = ("#3b78d8", "#e08a1e", "#8a5fd0", "#1f9e89", "#d2558f", "#7d8a2e")
_LINE, _ALARM, _QUIET = PALETTE[0], "#dc4444", "#808a99"
_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 560, 190, 50, 550, 12, 164
_UNITS = {Watch.FRESHNESS: " h", Watch.PERCENT_NULL: "%"}
_TEXT = Markup('<text x="{:.1f}" y="{:.1f}" text-anchor="{}" fill="{}">{}</text>')


def short_number(value: float | None) -> str:
    if value is None or not math.isfinite(value):
        return "" if value is None else str(value)
    if abs(value) >= 1e15:
        return f"{value:.3g}"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.{4 if abs(value) >= 10 else 3}g}"


@dataclass(frozen=True)
class _Frame:
    labels: Sequence[str]
    top: float
    unit: str

    @classmethod
    def around(cls, labels: Sequence[str], highest: float, unit: str) -> "_Frame":
        power = 10 ** math.floor(math.log10(highest or 1))
        return cls(
            labels, next(step * power for step in (1, 1.2, 1.6, 2, 3, 4, 6, 8, 10) if step * power >= highest), unit
        )

    def x(self, at: float) -> float:
        return _LEFT + (_RIGHT - _LEFT) * (at + 0.5) / len(self.labels)

    def y(self, value: float) -> float:
        return _BOTTOM - (_BOTTOM - _TOP) * min(max(value / self.top, 0), 1)

    def path(self, points: Sequence[tuple[float, float]]) -> str:
        return " ".join(f"{self.x(at):.1f},{self.y(value):.1f}" for at, value in points)

    def draw(self, title: str, marks: Sequence[Markup], is_alone: bool = False) -> Markup:
        axes = []
        for value in (0, self.top / 2, self.top):
            size, suffix = next(
                one for one in ((1e9, "bn"), (1e6, "m"), (1e3, "k"), (1, "")) if self.top >= 10 * one[0] or one[0] == 1
            )
            line = Markup('<path d="M{} {:.1f}H{}" stroke="{}" opacity=".25"/>')
            axes += [line.format(_LEFT, self.y(value), _RIGHT, _QUIET)]
            label = f"{short_number(value / size)}{suffix * bool(value)}{self.unit}"
            axes += [_TEXT.format(_LEFT - 6, self.y(value) + 4, "end", _QUIET, label)]
        last = len(self.labels) - 1
        for at in sorted({round(last * part / 4) for part in range(5)}):
            anchor = "end" if at == last > 8 else "middle"
            axes += [_TEXT.format(self.x(at), _BOTTOM + 17, anchor, _QUIET, self.labels[at])]
        alone = Markup(' xmlns="http://www.w3.org/2000/svg" width="{}" height="{}"').format(_WIDTH, _HEIGHT)
        start = Markup('<svg{} viewBox="0 0 {} {}" role="img" aria-label="{}" font-family="sans-serif" font-size="11">')
        opening = start.format(alone if is_alone else "", _WIDTH, _HEIGHT, title)
        return Markup("").join([opening, *axes, *marks, Markup("</svg>")])


def band_chart(finding: Finding, clock: Clock, is_alone: bool = False) -> Markup:
    """Observed values on their expected band. If `is_alone` it is a file of its own, and has no text from the data."""
    points, unit, zone = finding.past, _UNITS.get(finding.check, ""), ZoneInfo(clock.zone)
    # A day is named for where most of its 24 hours lie.
    back = 0 if finding.check is Watch.FRESHNESS else 1 if finding.check is Watch.DRIFT else 43200
    moments = [clock.moment(clock.seconds(point.at) - back).astimezone(zone) for point in points]
    highest = max(max(point.observed, point.expected or 0) for point in points)
    is_capped = finding.check in (Watch.COMPLETENESS, Watch.SLICES)
    roof = max((point.high or 0 for point in points), default=0)
    frame = _Frame.around(
        [f"{one.day} {one:%b}" for one in moments], max(highest, min(roof, 1.3 * highest) if is_capped else roof), unit
    )
    marks = []
    for has_band, run in groupby(enumerate(points), lambda one: one[1].high is not None):
        if has_band:
            own = [(at + side, point) for at, point in run for side in (-0.5, 0.5)]
            outline = [
                *((at, point.high or 0) for at, point in own),
                *((at, point.low or 0) for at, point in own[::-1]),
            ]
            marks.append(Markup('<polygon points="{}" fill="{}" opacity=".17"/>').format(frame.path(outline), _LINE))
    line = Markup('<polyline points="{}" fill="none" stroke="{}" stroke-width="1.6" stroke-linejoin="round"/>')
    marks.append(line.format(frame.path([(at, point.observed) for at, point in enumerate(points)]), _LINE))
    for at, (point, moment) in enumerate(zip(points, moments, strict=True)):
        marks.append(
            _dot(
                frame,
                at,
                point.observed,
                _ALARM if point.is_alarm else _LINE,
                _tip(point, f"{moment:%a %Y-%m-%d}", unit),
                point.is_alarm,
            )
        )
    return frame.draw(f"{finding.check.replace('_', ' ')}: observed values and the expected band", marks, is_alone)


def rate_chart(labels: Sequence[str], series: Sequence[tuple[str, Sequence[float | None]]]) -> Markup:
    """A line of percents for each name, in the colours of `PALETTE`."""
    frame = _Frame.around(labels, max((value or 0 for _, values in series for value in values), default=0), "%")
    marks = []
    for (name, values), colour in zip(series, PALETTE, strict=False):
        known = [(at, value) for at, value in enumerate(values) if value is not None]
        marks.append(
            Markup('<polyline points="{}" fill="none" stroke="{}" stroke-width="1.6"/>').format(
                frame.path(known), colour
            )
        )
        marks += [
            _dot(frame, at, value, colour, f"{name}, {labels[at]}: {short_number(value)}%") for at, value in known
        ]
    return frame.draw("the share of rows that failed each rule", marks)


def shape_chart(quantiles: Sequence[float], bins: int = 24) -> Markup:
    """A histogram of the values between the 1st and the 99th percentile."""
    inner = quantiles[1:-1]
    low, width, heights = inner[0], inner[-1] - inner[0], [0.0] * bins
    if not 0 < width < math.inf:
        return Markup("")
    for first, second in pairwise((value - low) / width * bins for value in inner):
        for at in range(min(int(first), bins - 1), min(int(second), bins - 1) + 1):
            heights[at] += (min(second, at + 1) - max(first, at)) / (second - first) if second > first else 1
    bar = Markup('<rect x="{}" y="{:.1f}" width="4" height="{:.1f}"/>')
    bars = [bar.format(5 * at, 24 - (size := 24 * height / max(heights)), size) for at, height in enumerate(heights)]
    return Markup('<svg class="shape" viewBox="0 0 {} 24" fill="{}" role="img" aria-label="histogram">{}</svg>').format(
        5 * bins, _LINE, Markup("").join(bars)
    )


def _dot(frame: _Frame, at: int, value: float, colour: str, tip: str, is_large: bool = False) -> Markup:
    dot = Markup(
        '<circle cx="{:.1f}" cy="{:.1f}" r="{}" fill="{}" stroke="#0000" stroke-width="8"><title>{}</title></circle>'
    )
    return dot.format(frame.x(at), frame.y(value), 4 if is_large else 2, colour, tip)


def _tip(point: Point, day: str, unit: str) -> str:
    band = (
        f"expected {short_number(point.low)} to {short_number(point.high)}{unit}"
        if point.high is not None
        else "training"
    )
    return f"{day}: {short_number(point.observed)}{unit} ({band})"
