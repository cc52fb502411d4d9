"""Where each table stands in the picture of the lineage."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean

from dq_assets.spec.project import Project

BOX_WIDTH, BOX_HEIGHT = 216, 62
_ACROSS, _DOWN = BOX_WIDTH + 64, BOX_HEIGHT + 20


@dataclass(frozen=True)
class Layout:
    places: dict[str, tuple[int, int]]
    """The top left corner of each table's box."""
    edges: list[tuple[str, str, str]]
    """From, to, and an SVG path."""
    width: int
    height: int


def lay_out(project: Project) -> Layout:
    parents = {name: project.feeding(name) for name in project.monitors}
    depths, columns = dict[str, int](), defaultdict(list)
    for name, above in parents.items():
        depths[name] = max((depths[parent] + 1 for parent in above), default=0)
        columns[depths[name]].append(name)
    rows: dict[str, int] = {}
    for depth in sorted(columns):
        wishes = {name: fmean(rows[one] for one in parents[name]) if depth else 0 for name in columns[depth]}
        # A box stays off the rows along which an edge passes its column.
        passing = {rows[one] for name in parents for one in parents[name] if depths[one] < depth < depths[name]}
        row = 0
        for name in sorted(wishes, key=wishes.__getitem__):
            row = max(row, int(wishes[name]))
            while row in passing:
                row += 1
            rows[name], row = row, row + 1
    places = {name: (2 + depths[name] * _ACROSS, 2 + rows[name] * _DOWN) for name in parents}
    edges = [(one, name, _curve(places[one], places[name])) for name in parents for one in parents[name]]
    right, bottom = (max(place[side] for place in places.values()) for side in (0, 1))
    return Layout(places, edges, right + BOX_WIDTH + 2, bottom + BOX_HEIGHT + 2)


def _curve(start: tuple[int, int], end: tuple[int, int]) -> str:
    (x0, y0), (x1, y1) = (start[0] + BOX_WIDTH, start[1] + BOX_HEIGHT // 2), (end[0] - 3, end[1] + BOX_HEIGHT // 2)
    bend = x1 - (_ACROSS - BOX_WIDTH) + 3
    return f"M{x0} {y0}H{bend}C{bend + 32} {y0} {x1 - 32} {y1} {x1} {y1}"
