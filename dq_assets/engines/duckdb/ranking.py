"""The order among the versions of a key: the highest sequence, then the latest arrival."""

from dataclasses import dataclass

import pyarrow as pa

from dq_assets.engines.catalog import Catalog
from dq_assets.engines.duckdb.session import Reads
from dq_assets.engines.layout import Layout
from dq_assets.errors import ProjectError
from dq_assets.rules.conditions import compile_expression, parse_condition
from dq_assets.rules.dialects import Dialect
from dq_assets.spec.columns import LABELS, SOURCE_FILE
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Table
from dq_assets.spec.types import TIMESTAMP, sql_name, storable
from dq_assets.sql.duckdb.quoting import text
from dq_assets.sql.parse.parser import Subject
from dq_assets.storage.delta.table import Snapshot

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_IN_DIGITS = r"\d\d?/\d\d?/\d\d|\d\d?[.-]\d\d?[.-]\d{4}\b|\d\d[.-]\d\d[.-]\d\d( |$)|(\d\d?|[qhw]\d\d?)[/ -]\d{4}$"
_WITH_NAMES = (
    rf"([a-z]{{3,9}},? )?(\d\d?[a-z]{{0,2}}[ -]{_MONTH}[ -]\d\d|{_MONTH}\.?[ -](\d\d?[a-z]{{0,2}},? )?\d{{2,4}})"
)
_LOCAL_TIME = rf"(?i)^\s*({_IN_DIGITS}|{_WITH_NAMES})|\d:\d\d ?[ap]\.?m\b"
_PAST_MICROSECONDS = r"(:\d\d\.\d{6})(\d*[1-9])?0*"
_SEPARATED = r"\D*\d+([^0-9A-Za-z]+\d+)*\D*"
"""Numbers with no letter between them, which hexadecimal codes and the like of one width are not."""


@dataclass(frozen=True)
class Ranking:
    project: Project
    table: Table
    layout: Layout
    rows: pa.Schema
    """With any part of the sequence that is computed."""

    @property
    def compared(self) -> list[str]:
        """The keys, the sequence and the arrival. SQL calls them c0, c1 and so on."""
        return [
            self.layout.spelling(name)
            for name in (*self.table.keys, *self.table.sequence_by, *self.layout.order.columns)
        ]

    @property
    def labels(self) -> dict[str, str]:
        """What SQL calls each of the labels, if the rows have them."""
        return {name: f"c{at}" for at, name in enumerate(self.compared) if name in LABELS}

    @property
    def texts(self) -> dict[str, str]:
        """What SQL calls each part of the sequence that is text, and that no schema types."""
        typed = (
            *(one.name.lower() for one in self.table.columns or () if one.dtype is not None),
            *self.layout.lettered,
        )
        return {
            name: f"c{at}"
            for at, name in enumerate(self.table.sequence_by, len(self.table.keys))
            if name.lower() not in typed and self.rows.field(self.layout.spelling(name)).type == pa.string()
        }

    def sequence_ranks(self, dialect: Dialect) -> list[str]:
        """Another writer's row may lack a sequence. It is then the older one."""
        ranks = []
        for at, name in enumerate(self.table.sequence_by, len(self.table.keys)):
            value, typed = f"c{at}", self._typed(dialect, f"c{at}")
            finer = dialect.ported(f"regexp_extract({value}, '{_PAST_MICROSECONDS}', 2)")
            by_value = [
                f"{typed} IS NOT NULL",
                f"coalesce({typed}, 0)",
                f"CASE WHEN {typed} IS NULL THEN {value} ELSE {finer} END",
            ]
            ranks += [f"{value} IS NOT NULL", *(by_value if name in self.texts else [value])]
        return ranks

    def arrival_ranks(self, dialect: Dialect) -> list[str]:
        order, first = self.layout.order, len(self.table.keys) + len(self.table.sequence_by)
        return order.ranks(dialect, {name: f"c{at}" for at, name in enumerate(order.columns, first)})

    def ranks(self, dialect: Dialect) -> list[str]:
        return [*self.sequence_ranks(dialect), *self.arrival_ranks(dialect)]

    def verify_order(self, engine: Reads, dialect: Dialect, versions: str) -> None:
        """Raises if a sequence of text may have numbers or dates that `ranks` would put in the order of their letters.

        `versions` is a query of the batch's rows and the stored ones with their keys, with the columns of `compared`.
        """
        for name, value in self.texts.items():
            self._verify_text(engine, dialect, versions, self.table.sequence_sql.get(name, name), value)

    def _verify_text(self, engine: Reads, dialect: Dialect, versions: str, name: str, value: str) -> None:
        keys, ported = ", ".join(f"c{at}" for at in range(len(self.table.keys))), dialect.ported
        form = self.project.forms_of(self.table).of(name)
        is_local = rf"regexp_matches({value}, {text(_LOCAL_TIME)})"
        is_local += " OR true" * any("%" in one and not one.startswith("%Y-%m") for one in form.formats)
        shape = rf"regexp_replace(regexp_replace({value}, '\D', 'x', 'g'), '\d', '0', 'g')"
        # Beside 980, the point of 1.250 may group thousands, unless another version shows that it does not.
        kinds = {"whole": r"\d+", "grouped": r"[1-9]\d{0,2}[.]\d{3}", "point": r"(0|\d{4,})[.]\d+|\d+[.](\d\d?|\d{4,})"}
        is_doubtful = "max(whole) = 1 AND max(grouped) = 1 AND max(point) = 0" if form.decimal != "." else "false"
        parts = {
            "is_local": ported(f"CASE WHEN {is_local} THEN 1 ELSE 0 END"),
            "is_typed": f"CASE WHEN {self._typed(dialect, value)} IS NULL THEN 0 ELSE 1 END",
            **{
                kind: ported(f"CASE WHEN regexp_full_match({value}, '{one}') THEN 1 ELSE 0 END")
                for kind, one in kinds.items()
            },
            "prefix": ported(rf"regexp_extract({value}, '^[^\d+-]*')"),
            "width": f"length({value})",
            "shape": ported(f"CASE WHEN regexp_full_match({value}, '{_SEPARATED}') THEN {shape} END"),
        }
        listed = ", ".join(f"{sql} AS {part}" for part, sql in parts.items())
        has_digits = ported(rf"regexp_matches({value}, '\d') AND NOT regexp_matches({value}, '^0000-00-00')")
        is_uneven = "max(is_typed) = 1 OR min(width) <> max(width) OR min(shape) <> max(shape)"
        sql = (
            f"SELECT max(is_local) AS has_local FROM (SELECT {keys}, {listed} FROM ({versions}) WHERE {has_digits}) "
            f"GROUP BY {keys}, prefix "
            f"HAVING max(is_local) = 1 OR (min(is_typed) = 0 AND ({is_uneven})) OR ({is_doubtful}) LIMIT 1"
        )
        if found := engine.read(sql, Subject(f"sequence_by= of {self.table.name}", self.table.location))[0].to_pylist():
            kind = "dates or numbers in a local form" if found[0] else "numbers of several widths or forms for one key"
            raise ProjectError(
                f'{self.table.name} is ordered by "{name}", which is text with {kind}, so its letters may not be in '
                "the order of its values.",
                self.table.location,
                fix="Declare it as a number, a DATE or a TIMESTAMP in the table's schema, or "
                "take the number out of it in the query. If its letters are meant, declare it as a STRING.",
            )

    def _typed(self, dialect: Dialect, value: str) -> str:
        """Of text that no schema types: "10" comes after "9", and times go by their instant."""
        zone = self.project.timezone

        def micros(text: str, zone: str) -> str:
            return f"{dialect.micros}({dialect.exact_cast(text, pa.string(), TIMESTAMP, zone)})"

        instant, day = dialect.ported(rf"regexp_replace({value}, '{_PAST_MICROSECONDS}', '\1')"), f"left({value}, 10)"
        ways = [dialect.exact_cast(value, pa.string(), pa.decimal128(38, 12), zone) or "", micros(instant, zone)]
        if zone != "UTC":
            # An hour that the clocks repeat or skip is squeezed into the microsecond before it.
            clock, shift = micros(instant, "UTC"), f"{micros(day, zone)} - {micros(day, 'UTC')}"
            ways.append(f"{clock} - {clock} % 3600000000 * 0.9999999999 - 1 + {shift}")
        return f"coalesce({', '.join(ways)})"

    def verify_deletes(self, deleted: Snapshot) -> None:
        table = self.table
        if lacking := [name for name in table.sequence_by if name.lower() not in map(str.lower, deleted.schema.names)]:
            raise ProjectError(
                f'{table.name} is now ordered by "{lacking[0]}", which its earlier deletes lack.',
                table.location,
                fix=f"Undo that, or rebuild it from its source: dq run {table.name} --full-refresh",
            )


def with_sequence(catalog: Catalog, table: Table, layout: Layout, rows: pa.Table) -> pa.Table:
    """With the parts of the sequence that are computed. One that raises is NULL, and a rule holds its row."""
    if not table.sequence_sql:
        return rows
    seen = rows.select([*layout.schema.names, SOURCE_FILE])
    subject = Subject(f"sequence_by= of {table.name}", table.location)
    for name, sql in table.sequence_sql.items():
        compiled = compile_expression(parse_condition(sql, subject), seen.schema, subject)
        [values] = catalog.session.evaluated(seen, [f"TRY({compiled})"], subject)
        if pa.types.is_nested(values.type):
            raise subject.error(f"gives a {sql_name(values.type)}.", fix="List its parts one by one.")
        rows = rows.append_column(name, values.cast(storable(values.type)))
    return rows
