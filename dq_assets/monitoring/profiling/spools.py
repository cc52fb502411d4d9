"""The rows of some windows in a scratch file, from which one column at a time is taken into memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.monitoring.expressions import Expression
from dq_assets.monitoring.monitored_table import Watched
from dq_assets.monitoring.profiling.slices import Part, Window
from dq_assets.monitoring.series import MOST_SLICES
from dq_assets.spec.types import TIMESTAMP
from dq_assets.spec.values import conform
from dq_assets.storage.delta.predicates import quoted

WINDOW, MODEL, PREDICTION, LABEL = "_dq_window", "_dq_model", "_dq_prediction", "_dq_label"
_MOST_RANGES = 50


@dataclass(frozen=True)
class Group:
    window: int
    part: Part
    keys: tuple[str, ...]
    """The columns that it is grouped by."""
    values: tuple[object, ...]
    rows: np.ndarray | None
    """Their positions, or None for all."""
    size: int

    def of(self, column: pa.Array) -> pa.Array:
        return column if self.rows is None else column.take(self.rows)


@dataclass(frozen=True)
class Spool:
    path: Path
    slices: tuple[str, ...]

    @property
    def rows(self) -> pa.Table:
        """Mapped from the file, so that only what is touched takes memory, and only while it is referred to."""
        with pa.memory_map(str(self.path)) as file:
            return pa.ipc.open_file(file).read_all()

    def column(self, name: str) -> pa.Array:
        values = self.rows[name]
        return (values.cast(pa.large_string()) if values.type == pa.string() else values).combine_chunks()

    def groups(self, windows: int) -> list[Group]:
        """By window: all its rows, and the largest slices of each key; and the same for each model."""
        by_model = [(), (MODEL,)] if MODEL in self.rows.column_names else [()]
        by_slice = [(None, ()), *((key, (_slice_column(at),)) for at, key in enumerate(self.slices))]
        found = [
            group
            for model in by_model
            for key, column in by_slice
            for group in self._grouped(key, (*model, *column), windows)
        ]
        return sorted(found, key=lambda group: group.window)

    def _grouped(self, slice_key: str | None, keys: tuple[str, ...], windows: int) -> Iterator[Group]:
        rows = self.rows.select([WINDOW, *keys])
        if windows == 1 and not keys:
            yield Group(0, Part(), (WINDOW,), (0,), None, rows.num_rows)
            return
        numbered = rows.append_column("row", pa.array(np.arange(rows.num_rows, dtype=np.uint32)))
        groups = numbered.group_by([WINDOW, *keys], use_threads=False).aggregate([("row", "list")])
        groups = groups.append_column("size", pc.list_value_length(groups["row_list"]))
        groups = groups.sort_by([(WINDOW, "ascending"), ("size", "descending"), *((key, "ascending") for key in keys)])
        taken: dict[object, int] = {}
        for about, own in zip(groups.drop_columns("row_list").to_pylist(), groups["row_list"], strict=True):
            among = (about[WINDOW], about.get(MODEL) if slice_key else None)
            taken[among] = taken.get(among, 0) + 1
            if taken[among] <= MOST_SLICES and about.get(MODEL, "") is not None:
                part = Part(slice_key, about[keys[-1]] if slice_key else None, about.get(MODEL))
                values = tuple(about[key] for key in (WINDOW, *keys))
                yield Group(about[WINDOW], part, (WINDOW, *keys), values, own.values.to_numpy(), about["size"])


def spool(watched: Watched, windows: Sequence[Window], path: Path) -> Spool:
    """The windows are in order. One with no granularity is the whole table."""
    expressions, monitor = watched.expressions, watched.monitor
    wanted = {name.lower(): expressions.column(name) for name in watched.columns}
    wanted |= {_slice_column(at): one for at, one in enumerate(expressions.slices().values())}
    wanted |= {MODEL: expressions.stored("model_id", monitor.model_id).as_text()} if monitor.model_id else {}
    wanted |= dict(zip((PREDICTION, LABEL), expressions.outcomes() or (), strict=False))
    time = expressions.seconds() if windows[0].granularity else None
    wanted[WINDOW] = replace(time, dtype=pa.int64()) if time else Expression("0", pa.int64(), frozenset())
    schema = pa.schema([(name, one.dtype) for name, one in wanted.items()])
    starts, ends = (np.array([int(getattr(one, side).timestamp()) for one in windows]) for side in ("start", "end"))
    scan = partial(watched.scan, where=_only_within(watched, time, windows) if time else None)
    with pa.ipc.new_file(str(path), schema) as writer:
        for batch in watched.session.stream(watched.select(wanted, scan), watched.subject):
            batch = conform(batch, schema)
            if time:
                seconds = batch[WINDOW].fill_null(int(ends[-1])).to_numpy()
                places = np.searchsorted(starts, seconds, side="right") - 1
                batch = batch.set_column(len(schema) - 1, WINDOW, pa.array(places))
                batch = batch.filter((places >= 0) & (seconds < ends[places]))
            writer.write_batch(batch)
    return Spool(path, monitor.slices)


def _slice_column(at: int) -> str:
    return f"_dq_slice_{at}"


def _only_within(watched: Watched, time: Expression, windows: Sequence[Window]) -> str | None:
    """A condition by which files are skipped. It may let more rows by."""
    if time.column is None or time.dtype == pa.string():
        return None
    # A date, or a time with no zone, is within a day of the same one in UTC.
    is_exact = time.dtype == TIMESTAMP and watched.table.schema.field(time.column).type.tz is not None
    slack, form = np.timedelta64(0 if is_exact else 1, "D"), "s" if time.dtype == TIMESTAMP else "D"
    ranges: list[list[np.datetime64]] = []
    for window in windows:
        start, end = (np.datetime64(int(moment.timestamp()), "s") for moment in (window.start, window.end))
        if ranges and (ranges[-1][1] >= start - slack or len(ranges) == _MOST_RANGES):
            ranges[-1][1] = end + slack
        else:
            ranges.append([start - slack, end + slack])
    name, zone = quoted(time.column), "Z" * is_exact
    texts = [[f"'{moment.astype(f'datetime64[{form}]')}{zone}'" for moment in pair] for pair in ranges]
    return " OR ".join(f"({name} >= {start} AND {name} <= {end})" for start, end in texts)
