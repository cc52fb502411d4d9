"""How each file writes its numbers and dates: settled at its first read, recorded, and used again."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.catalog import Catalog, Output, Rows
from dq_assets.engines.normalization import Readings, Scope, Written, count_sources, survey
from dq_assets.pipeline.commit import Batch
from dq_assets.pipeline.records import events
from dq_assets.pipeline.runs import Run
from dq_assets.pipeline.start import Start
from dq_assets.rules.inference import (
    AMBIGUOUS_CURRENCY,
    AS_SECOND,
    JUDGED,
    Inferred,
    Sign,
    Tally,
    infer,
    reading,
)
from dq_assets.sources.files.formats.detection import WORKBOOKS
from dq_assets.sources.files.layout.decimal_marks import DECIMAL_MARKS, SAMPLED_ROWS
from dq_assets.sources.files.reader import THOUSANDTHS
from dq_assets.sources.history import APPENDED, RESTATES, Record, read_history
from dq_assets.spec.columns import ROW_ID, SOURCE_LINE, STATUS
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Kind
from dq_assets.storage import held
from dq_assets.storage.system_tables import CONVENTIONS, ROW_LOG

_UNKNOWN: Scope = (None, 0)
_MANY = SAMPLED_ROWS // 4


@dataclass(frozen=True)
class _DecimalMarks:
    """What all the columns of a file show of its decimal mark."""

    points: int = 0
    commas: int = 0
    delimiter: str = ""
    """Between its fields. A semicolon speaks for decimal commas, and a comma for points."""

    def __add__(self, other: "_DecimalMarks") -> "_DecimalMarks":
        return _DecimalMarks(self.points + other.points, self.commas + other.commas, self.delimiter or other.delimiter)

    @property
    def has_semicolons(self) -> bool:
        return self.delimiter == ";"

    @property
    def may_have_commas(self) -> bool:
        return bool(self.commas or (self.has_semicolons and not self.points))


@dataclass
class _Origins:
    """What bronze knows of the files that a table's rows come from."""

    restarts: dict[str, list[int]] = field(default_factory=dict)
    first_scopes: dict[Scope, Scope] = field(default_factory=dict)
    """For the later lines of a file that was renamed, the scope of its first ones."""
    with_numbers: set[str | None] = field(default_factory=set)
    """Those whose format has numbers of its own, which bronze holds as text with a decimal point."""
    with_thousandths: set[str | None] = field(default_factory=set)
    marks: dict[Scope, _DecimalMarks] = field(default_factory=dict)
    erased_from: set[str | None] = field(default_factory=set)
    mended: set[str | None] = field(default_factory=set)
    """Those with a line that was repaired. Their rows, like those of the last, no longer show how they were written."""
    restated: set[str | None] = field(default_factory=set)
    """Those whose rows a later delivery has partly kept. The rows that showed their formats may have gone."""


@dataclass
class InferredFormats:
    start: Start | None
    """None for rows that are in no lake, and so have no past."""
    afresh: bool = False
    """Whether the table is being built from nothing."""
    evidence: Rows | None = None
    """The source rows to judge by, if more than the batch's."""
    run: Run | None = None
    """For a query that is no table's, and so has no `start`."""
    surveys: dict[Hashable, object] = field(default_factory=dict)
    _found: dict[tuple[Scope, str], Inferred] = field(default_factory=dict)

    def read(
        self,
        catalog: Catalog,
        output: Output,
        columns: Sequence[Written],
        source: Rows | None,
        table: str | None = None,
    ) -> Readings:
        """`source` has the rows that the output was made from. Or else it has all those of a query's input `table`."""
        origins = self._origins(table)
        tallies = survey(catalog.engine, output, columns, origins.restarts)
        if self.afresh and (altered := origins.erased_from | origins.mended | origins.restated):
            kept = {key: inferred for key, inferred in self._recorded().items() if key[0][0] in altered}
            self._found = kept | self._found
        recorded = ({} if self.afresh else self._recorded()) | self._found

        @cache
        def sees_all() -> bool:
            """Whether no row of the files was left out on the way here, so that a lone value is known to be alone."""
            if table:
                return self._has_all_rows(catalog.project, table)
            if source is None or SOURCE_LINE not in source.schema.names:
                return False
            return count_sources(catalog.engine, output) == catalog.count(source)

        by_column, pairs = {}, dict[Scope, tuple[Sign, int]]()
        for at, column in enumerate(columns):
            shown = {scope: found[at].signs for scope, found in tallies.items()}
            owners = {scope: _UNKNOWN if column.foreign else origins.first_scopes.get(scope, scope) for scope in shown}
            pooled = dict.fromkeys(owners.values(), Tally())
            for scope, owner in owners.items():
                pooled[owner] += tallies[scope][at]
            found = {one: self._reading(column, one, pooled[one], recorded, origins, sees_all) for one in pooled}
            readings = {scope: found[owner] for scope, owner in owners.items()}
            pairs |= {scope: (shown[scope], readings[scope]) for scope in shown}
            is_plain = not any(shown[one].value & (Sign.UNUSUAL.value | JUDGED.value & ~readings[one]) for one in shown)
            if not is_plain or (column.is_date and column.form.formats):
                by_column[column.name] = readings
        return Readings(origins.restarts, by_column, pairs)

    def record(self, batch: Batch) -> None:
        run, table, checkpoint = batch.start.run, batch.start.table, batch.checkpoint
        # A materialized view settles all again at each refresh, and records only what is new.
        goes_on = self.afresh and self._found and checkpoint.generation == batch.start.state.checkpoint.generation
        recorded = self._recorded() if goes_on else {}
        for ((path, since), name), inferred in (one for one in self._found.items() if recorded.get(one[0]) != one[1]):
            facts = {"path": path, "first_row_id": since, "column_name": name, "convention": inferred.value}
            facts["flow"] = self._flow
            batch.logs[CONVENTIONS].append(
                events.batch_row(run, table, checkpoint.batch, generation=checkpoint.generation, **facts)
            )

    def _has_all_rows(self, project: Project, name: str) -> bool:
        """Whether a table has a row for each of those in bronze."""
        run, table = self.start.run if self.start else self.run, project.owner(name)
        if not (run and table) or table.kind is Kind.INGESTED:
            return True
        counts = [
            sum(map(len, stored.scan([ROW_ID]))) if (stored := run.lake.open(one.name)) else 0
            for one in (table, *project.roots(table))
        ]
        return counts[0] == sum(counts[1:]) and project.has_one_row_per_origin(table)

    def _reading(
        self,
        column: Written,
        scope: Scope,
        tally: Tally,
        recorded: Mapping[tuple[Scope, str], Inferred],
        origins: _Origins,
        sees_all: Callable[[], bool],
    ) -> int:
        file, key, declared = scope[0], (scope, column.name.lower()), column.declared_first
        is_computed = column.foreign == "computed"
        has_numbers = (is_computed or file in origins.with_numbers) and not column.is_date
        has_thousandths = is_computed or file in origins.with_thousandths
        # Text that is known to come from numbers has a point.
        is_pointed = (has_numbers and Sign.POINT in tally.signs) or is_computed
        if has_numbers:
            tally = replace(
                tally, signs=tally.signs & ~Sign.POINT, first=tally.first if Sign.FIRST in tally.signs else 0
            )
        # A replay sees whole files, so it may find that a doubt has gone with a change of type.
        earlier = None if self.evidence and recorded.get(key) is Inferred.DOUBT else recorded.get(key)
        marks = _DecimalMarks() if column.is_date or declared is not None else origins.marks.get(scope, _DecimalMarks())
        weighed = _weighed(
            column, tally.without_odd_values, replace(marks, points=0) if has_numbers else marks, earlier
        )
        signs = weighed.signs
        if weighed.is_outweighed and (declared is None or weighed.is_slight) and earlier in (None, Inferred.DOUBT):
            signs = signs & ~(Sign.FIRST | Sign.POINT | Sign.SECOND) | Sign.EITHER
        signs &= ~Sign.LIKELY_POINT if declared is not None else signs
        # Among whole numbers, a lone 1,0 is more likely 10 with a stray comma than 1.
        is_lone_comma = signs & JUDGED == Sign.SECOND and tally.second == 1 and marks.commas == 1 and not earlier
        if is_lone_comma and Sign.WHOLE in signs and pa.types.is_integer(column.target) and not marks.has_semicolons:
            return Sign.POINT.value
        is_lone = signs & JUDGED == Sign.LIKELY_POINT and earlier is None
        is_whole = file is not None and file not in origins.erased_from
        is_likely = _could_have_three_places(column, signs) and (has_thousandths or not marks.may_have_commas)
        may_assume = is_lone and (is_pointed or (is_likely and is_whole and sees_all()))
        inferred = infer(signs, earlier, column.is_date, may_assume)
        if file is None:
            inferred = _of_unknown_files(
                inferred, tally.signs & ~Sign.LIKELY_POINT, column, marks.may_have_commas and not is_pointed
            )
        elif inferred and inferred != recorded.get(key):
            self._found[key] = inferred
        if column.is_date and declared is None and any("%" in one for one in column.form.formats):
            return 0
        found = reading(inferred, declared) | Sign.POINT.value * has_numbers
        # An odd date can still be read in one way only.
        found |= (Sign.FIRST | Sign.SECOND).value if column.is_date and tally.without_odd_values != tally else 0
        found |= AMBIGUOUS_CURRENCY if tally.has_ambiguous_currency(declared is not None) else 0
        return found & ~Sign.LIKELY_POINT.value if found & AS_SECOND and has_thousandths else found

    def _recorded(self) -> dict[tuple[Scope, str], Inferred]:
        if (start := self.start) is None:
            return {}
        checkpoint, first = start.state.checkpoint, start.state.checkpoint.first_flow
        rows = start.run.lake.read_system(CONVENTIONS, start.table.name).sort_by("batch").to_pylist()
        return {
            ((row["path"], row["first_row_id"]), row["column_name"]): Inferred(row["convention"])
            for row in rows
            if row["generation"] == checkpoint.generation
            # A line with no file is of an inferred type.
            and row["path"] is not None
            and (not checkpoint.unlabelled or (row["flow"] or first) == self._flow)
        }

    @property
    def _flow(self) -> str | None:
        """Two flows may read columns of the same name from the same file, as from two sheets."""
        return next((flow.name for flow in self.start.table.flows), None) if self.start else None

    def _origins(self, table: str | None) -> _Origins:
        """Rows whose file is unknown, under None, may be from any of them."""
        run, origins = self.start.run if self.start else self.run, _Origins()
        owner = run and (run.project.owner(table) if table else self.start and self.start.table)
        if not (run and owner):
            return origins
        for bronze in run.project.ingested_above(owner):
            history = read_history(run.lake, bronze, run.lake.state(bronze.name).checkpoint.generation)
            stored, latest, roots = (
                run.lake.open(bronze.name),
                dict[str, Scope](),
                dict[tuple[str, int], tuple[str, int]](),
            )
            texts = {one.name.lower() for one in (stored.schema if stored else ()) if one.type == pa.string()}
            erasures = run.lake.read_system(ROW_LOG, bronze.name, ["origin_row_ids"], "event = 'forgotten'")
            erased = np.sort(pc.list_flatten(erasures[0]).to_numpy())
            mended = np.sort(held.read(run.lake, bronze, f"{STATUS} = 'replayed'", [ROW_ID])[0].to_numpy())
            scopes: list[tuple[str, int]] = []
            for load in history.in_order:
                path, details = load.path, load.facts
                # A later export goes on as the file that it repeats was written, if it is in the same format.
                repeated = [one for one in history.repeated_by(details) if one.facts["format"] == details["format"]]
                if RESTATES in details:
                    # Its rows are read together with those that it has kept, as the whole file would be.
                    kept = load.restates[-1:] if APPENDED in details else []
                    own = (path, details["first_row_id"] if scopes else 0)
                    roots[load.origin] = scopes[kept[0] - 1] if kept else own
                    origins.marks.pop(roots[load.origin], None)
                    origins.restated |= {roots[load.origin][0]} if kept else set()
                first_name, since = origin = roots.setdefault(
                    load.origin, roots.get([*repeated, load][0].origin, load.origin)
                )
                scopes.append(origin)
                counts = details.get(DECIMAL_MARKS, {})
                marks = _DecimalMarks(counts.get(".", 0), counts.get(",", 0), details.get("delimiter", "")[:1])
                origins.marks[origin] = origins.marks.get(origin, _DecimalMarks()) + marks
                if marks.may_have_commas:
                    origins.marks[_UNKNOWN] = _DecimalMarks(delimiter=";")
                origins.erased_from |= {first_name} if _gave_one_of(load, erased) else set()
                origins.mended |= {first_name} if _gave_one_of(load, mended) else set()
                if (first_name, since) != latest.get(path, (path, 0)):
                    origins.restarts.setdefault(path, []).append(details["first_row_id"])
                    latest[path] = origins.first_scopes[path, details["first_row_id"]] = (first_name, since)
                has_thousandths = THOUSANDTHS in details or not texts.isdisjoint(details.get("number_columns", ()))
                if details["format"] in ("json", "jsonl", *WORKBOOKS) or has_thousandths:
                    origins.with_numbers |= {first_name, None}
                if has_thousandths:
                    origins.with_thousandths |= {first_name, None}
        return origins


def _gave_one_of(load: Record, sorted_ids: np.ndarray) -> bool:
    if not len(sorted_ids) or (first := load.facts.get("first_row_id")) is None:
        return False
    low, high = np.searchsorted(sorted_ids, [first, first + (load.rows or 0) + (load.bad_lines or 0)])
    return bool(high > low)


def _weighed(column: Written, own: Tally, marks: _DecimalMarks, earlier: Inferred | None) -> Tally:
    """With the file's other columns as witnesses too, where this one has too few of its own."""
    # Rows that were held for this doubt are in another batch, and there may be many.
    own = replace(own, doubtful=own.doubtful + 3) if earlier is Inferred.DOUBT else own
    if not column.is_date and own.first and Sign.EITHER not in own.signs and earlier is None:
        # 1.234 is taken to have a decimal point unless something speaks against that, and these speak for it.
        is_likely = own.first > 1 or (_could_have_three_places(column, Sign(0)) and not marks.commas)
        own = replace(own, doubtful=0) if is_likely else own
    if not own.doubtful or ((own.first or own.second) and not own.is_outweighed):
        return own
    # Only a file's first rows are counted, so this many stand for any number.
    points, commas = (own.doubtful if count >= _MANY else count for count in (marks.points, marks.commas))
    # They may be lists such as 1,2 or times such as 10.30, so the delimiter must agree.
    if marks.commas and marks.has_semicolons and not (marks.points or own.first):
        return replace(own, signs=own.signs | Sign.SECOND, second=max(own.second, commas))
    if marks.points and marks.delimiter == "," and not (marks.commas or own.second) and Sign.EITHER in own.signs:
        return replace(own, signs=own.signs | Sign.FIRST, first=max(own.first, points))
    return own


def _could_have_three_places(column: Written, signs: Sign) -> bool:
    """A count has none, and a writer that pads 1.25 to 1.250 would pad 980 too."""
    has_fewer_places = pa.types.is_decimal(column.target) and column.target.scale < 3 and not column.form.rounds
    is_padded = has_fewer_places or Sign.PADDED in signs
    return not (pa.types.is_integer(column.target) or (is_padded and Sign.WHOLE in signs))


def _of_unknown_files(
    inferred: Inferred | None, signs: Sign, column: Written, may_have_commas: bool
) -> Inferred | None:
    """One file's values say nothing of another's, so here they can only raise doubt."""
    if column.declared_first is None:
        is_doubted = signs & (Sign.SECOND | Sign.EITHER) or inferred is Inferred.DOUBT or may_have_commas
        return Inferred.DOUBT if is_doubted else None
    against = Sign.SECOND if column.declared_first else Sign.FIRST | Sign.POINT
    return infer(signs & against, None, column.is_date, False)
