"""Bringing a body's numbers and dates into the one form that casts, by what each file's column shows.

A first pass over those columns alone gathers their signs. A column that turns out plain is then left as it is.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace

import pyarrow as pa

from dq_assets.engines.duckdb.session import Reads, Session
from dq_assets.engines.layout import Layout
from dq_assets.engines.outputs import Output
from dq_assets.rules.date_forms import DateText
from dq_assets.rules.inference import DOUBTFUL, JUDGED, SYMBOLS, Sign, Tally, reading
from dq_assets.rules.number_forms import NumberText
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Table
from dq_assets.spec.types import TIMESTAMP, is_number
from dq_assets.spec.value_formats import Form
from dq_assets.sql.compiler import LINEAGE
from dq_assets.sql.duckdb.quoting import text
from dq_assets.sql.lineage.computed_text import Foreign
from dq_assets.sql.parse.parser import Subject

Scope = tuple[str | None, int]
"""A file and, if it was loaded anew under the same name, the first `_row_id` that it then got."""


@dataclass(frozen=True)
class Written:
    """A column that has to be read from text."""

    name: str
    target: pa.DataType
    position: int
    form: Form
    foreign: Foreign | None

    @property
    def is_date(self) -> bool:
        return not is_number(self.target)

    @property
    def declared_first(self) -> bool | None:
        if self.is_date:
            return self.form.day_first
        return None if self.form.decimal is None else self.form.decimal == "."

    @property
    def sql(self) -> NumberText | DateText:
        value, prefix = f"CAST(c{self.position} AS VARCHAR)", f"_dq_{self.position}_"
        if self.is_date:
            return DateText(value, prefix, self.form.formats, self.target == TIMESTAMP)
        return NumberText(value, prefix)


@dataclass(frozen=True)
class Readings:
    """How each column is read in each scope."""

    restarts: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """Where each file that was loaded anew starts again."""
    by_column: Mapping[str, Mapping[Scope, int]] = field(default_factory=dict)
    """Without the columns that are plain."""
    shown: Mapping[Scope, tuple[Sign, int]] = field(default_factory=dict)
    """What the last column has in each scope, and its reading there, even if it is plain."""


def written_columns(output: Output, layout: Layout, project: Project, table: Table) -> list[Written]:
    """What an ingested table says of its files does not reach a column that is not from them."""
    columns = []
    for target, position in zip(layout.schema, layout.positions, strict=True):
        is_date = target.type in (pa.date32(), TIMESTAMP)
        if position is not None and (is_date or is_number(target.type)):
            source, foreign = output.schema.field(position).type, output.foreign.get(target.name.lower())
            form = (table.forms if foreign == "joined" else project.forms_of(table)).of(target.name)
            if source == pa.string() or (is_date and form.formats and is_number(source)):
                columns.append(Written(target.name, target.type, position, form, foreign))
    return columns


def survey(
    engine: Reads, output: Output, columns: Sequence[Written], restarts: Mapping[str, Sequence[int]]
) -> dict[Scope, list[Tally]]:
    """What each column shows in each scope."""
    signs = ", ".join(
        f"{total} AS s{at}_{n}" for at, one in enumerate(columns) for n, total in enumerate(tally_sql(one))
    )
    file, since = map(output.dialect.ported, _scope(output, restarts))
    scoped = f"SELECT *, {file} AS _dq_file, {since} AS _dq_since FROM ({staged(output, columns)})"
    sql = f"SELECT _dq_file, _dq_since, {signs} FROM ({scoped}) GROUP BY 1, 2"
    found = zip(*(column.to_pylist() for column in engine.read(sql, output.subject).columns), strict=True)
    size = len(fields(Tally))
    return {
        (file, since): [Tally(Sign(values[at] or 0), *values[at + 1 : at + size]) for at in range(0, len(values), size)]
        for file, since, *values in found
    }


def tally_sql(column: Written) -> list[str]:
    """The aggregates over `staged` rows that make its `Tally`."""
    sign, counted = (
        f"{column.sql.prefix}sign",
        (Sign.FIRST | Sign.POINT, Sign.SECOND, DOUBTFUL, SYMBOLS, JUDGED | Sign.WHOLE),
    )
    return [f"bit_or({sign})", *(f"count(CASE WHEN {sign} & {signs:d} > 0 THEN 1 END)" for signs in counted)]


def count_sources(engine: Reads, output: Output) -> int:
    """How many source rows a streaming output has rows from."""
    return int(engine.read(f"SELECT count(DISTINCT {LINEAGE[0]}) FROM ({output.sql})", output.subject)[0][0].as_py())


def normalize(output: Output, columns: Sequence[Written], readings: Readings) -> Output:
    """Adds, for the column at each position, `n<position>`: its plain text; and `h<position>`: a hint."""
    columns = [column for column in columns if column.name in readings.by_column]
    if not columns:
        return output
    ported, scope = output.dialect.ported, "concat({}, '|', {})".format(*_scope(output, readings.restarts))
    chosen = [f"{ported(_choice(readings.by_column[one.name]))} AS _dq_{one.position}_reading" for one in columns]
    scoped = f"SELECT *, {ported(scope)} AS _dq_scope FROM ({staged(output, columns)})"
    added = []
    for column in columns:
        chosen_as, at = f"_dq_{column.position}_reading", column.position
        hint = column.sql.hint(chosen_as, column.name, column.declared_first is not None)
        added += [f"{ported(column.sql.spelled(chosen_as))} AS n{at}", f"{ported(hint)} AS h{at}"]
    sql = f"SELECT *, {', '.join(added)} FROM (SELECT *, {', '.join(chosen)} FROM ({scoped}))"
    return replace(output, sql=sql, normalized=frozenset(column.position for column in columns))


def plain_if_certain(session: Session, texts: pa.Array, target: pa.DataType) -> pa.ChunkedArray:
    """Text that belongs to no file, such as 12,5 or 25/03/2025, in the form that casts. What is in doubt stays."""
    if not (is_number(target) or target in (pa.date32(), TIMESTAMP)):
        return pa.chunked_array([texts])
    column, subject = Written("", target, 0, Form(None, None, (), False), None), Subject("The new values", None)
    with session.lent(pa.table({"text": texts})) as name:
        sql = staged(Output(f"SELECT c0 FROM {name}", pa.schema([]), False, subject), [column])
        return session.read(
            f"SELECT coalesce({column.sql.spelled(str(reading(None, None)))}, c0) FROM ({sql})", subject
        )[0]


def staged(output: Output, columns: Sequence[Written]) -> str:
    """The output with each column's working ones, of which the last is its `sign`."""
    sql = output.sql
    for stage in zip(*(column.sql.stages() for column in columns), strict=True):
        added = (f"{output.dialect.ported(value)} AS {name}" for one in stage for name, value in one.items())
        sql = f"SELECT *, {', '.join(added)} FROM ({sql})"
    return sql


def choice_of(readings: Mapping[Scope, int], restarts: Mapping[str, Sequence[int]], file: str, origin: str) -> str:
    """SQL for a row's reading, given the SQL for its file and its row in bronze."""
    return _choice(readings, f"concat({file}, '|', {_since(restarts, file, origin)})")


def _scope(output: Output, restarts: Mapping[str, Sequence[int]]) -> tuple[str, str]:
    if not output.streaming:
        return "CAST(NULL AS VARCHAR)", "CAST(0 AS BIGINT)"
    return LINEAGE[1], _since(restarts, *LINEAGE[1:3])


def _since(restarts: Mapping[str, Sequence[int]], file: str, origin: str) -> str:
    cases = [
        f"WHEN {file} = {text(name)} AND {origin} >= {start} THEN {start}"
        for name, starts in restarts.items()
        for start in sorted(starts, reverse=True)
    ]
    return f"CAST({' '.join(['CASE', *cases, 'ELSE 0 END']) if cases else 0} AS BIGINT)"


def _choice(readings: Mapping[Scope, int], scope: str = "_dq_scope") -> str:
    scopes: dict[int, list[str]] = {}
    for (file, since), one in readings.items():
        scopes.setdefault(one, []).append(text(f"{file or ''}|{since}"))
    if len(scopes) < 2:
        return str(next(iter(scopes), 0))
    cases = (f"WHEN {scope} IN ({', '.join(names)}) THEN {one}" for one, names in scopes.items())
    return f"CASE {' '.join(cases)} ELSE 0 END"
