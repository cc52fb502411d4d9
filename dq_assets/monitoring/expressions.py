"""A monitor's options as DuckDB SQL over its table's columns, in lower case."""

from dataclasses import dataclass, replace

import pyarrow as pa
from sqlglot import exp

from dq_assets.engines.duckdb.selection import columns_in
from dq_assets.engines.duckdb.session import Session
from dq_assets.errors import suggest
from dq_assets.rules.casts import as_text, exact_cast
from dq_assets.rules.conditions import compile_expression, parse_condition
from dq_assets.spec.monitors import Monitor
from dq_assets.spec.sensitive import Sensitive
from dq_assets.spec.types import TIMESTAMP, is_number, sql_name
from dq_assets.sql.duckdb.quoting import duckdb_type, ident
from dq_assets.sql.parse.parser import Subject

# The years 1900 and 2200. A time beyond them stands for "unknown" or "never".
_EARLIEST, _LATEST = -2_208_988_800, 7_258_118_400


@dataclass(frozen=True)
class Expression:
    sql: str
    dtype: pa.DataType
    reads: frozenset[str]
    column: str | None = None
    """The table's column, if it is just that."""

    def as_text(self) -> "Expression":
        return replace(self, sql=as_text(self.sql, self.dtype), dtype=pa.string())


@dataclass(frozen=True)
class Expressions:
    """Each raises `ProjectError` if it does not fit the columns."""

    session: Session
    monitor: Monitor
    schema: pa.Schema
    sensitive: Sensitive

    def column(self, name: str) -> Expression:
        return Expression(ident(name.lower()), self.schema.field(name).type, frozenset([name.lower()]), name)

    def seconds(self) -> Expression:
        """The row's time, since the epoch. Its `dtype` is that of the time as the table has it."""
        found = self.stored("timestamp", self.monitor.timestamp or "")
        is_time = found.dtype in (TIMESTAMP, pa.date32(), pa.string())
        if not is_time or not (cast := exact_cast(found.sql, found.dtype, TIMESTAMP, self.session.timezone)):
            fix = "Name a time or a date, or make one in SQL, such as timestamp_seconds(...) or to_date(...)."
            raise self.subject("timestamp").error(f"is a {sql_name(found.dtype)}.", fix=fix)
        seconds = f"CAST(floor(epoch_us({cast}) / 1e6) AS BIGINT)"
        return replace(
            found, sql=f"nullif(nullif(greatest(least({seconds}, {_LATEST}), {_EARLIEST}), {_LATEST}), {_EARLIEST})"
        )

    def stored(self, option: str, text: str) -> Expression:
        """One whose values go into the system tables."""
        found = self._compiled(option, text)
        if (secret := sorted(filter(self.sensitive.__contains__, found.reads))) and found.dtype != pa.bool_():
            why, fix = "is sensitive", "Use another column"
            if not self.sensitive.is_known(secret[0]):
                why, fix = "is not proven to carry nothing sensitive", f"{fix}, or name it in safe= of its table"
            raise self.subject(option).error(
                f'uses "{secret[0]}", which {why}, and its values would be stored.', fix=f"{fix}."
            )
        return found

    def slices(self) -> dict[str, Expression]:
        return {key: self.stored("slices", key).as_text() for key in self.monitor.slices}

    def outcomes(self) -> tuple[Expression, Expression] | None:
        """The prediction and the label: as doubles for a regression, and else as text."""
        monitor = self.monitor
        if monitor.prediction is None:
            return None
        predicted = self._compiled("prediction", monitor.prediction)
        if monitor.label is None:
            return None
        pair = {"prediction": predicted, "label": self._compiled("label", monitor.label)}
        is_fraction = is_number(predicted.dtype) and not pa.types.is_integer(predicted.dtype)
        if (monitor.problem_type or ("regression" if is_fraction else "")) == "regression":
            for option in (option for option, one in pair.items() if not is_number(one.dtype)):
                fix = 'Cast it, or pass problem_type="classification".'
                raise self.subject(option).error(
                    f"is a {sql_name(pair[option].dtype)}, and a regression needs numbers.", fix=fix
                )
            first, second = (
                replace(one, sql=f"CAST({one.sql} AS DOUBLE)", dtype=pa.float64()) for one in pair.values()
            )
            return first, second
        first, second = self.stored("prediction", monitor.prediction), self.stored("label", monitor.label)
        if first.dtype != second.dtype and all(
            is_number(one.dtype) or one.dtype == pa.bool_() for one in (first, second)
        ):
            # Or the class 1 would never be the class 1.0.
            first, second = (replace(one, sql=f"CAST({one.sql} AS DOUBLE)") for one in (first, second))
        return first.as_text(), second.as_text()

    def verify_sensitive(self) -> list[str]:
        """A note for each name that no column has. One that looks like a slip is refused, before a value is kept."""
        known = {name.lower() for name in self.schema.names}
        missing = [name for name in self.monitor.sensitive if name.lower() not in known]
        others = [name for name in self.schema.names if not self.sensitive.is_known(name)]
        for name in missing:
            if (hint := suggest(name, others, "columns")).startswith("Did"):
                raise self.subject("sensitive").error(f'has "{name}", which the table lacks.', fix=hint)
        return [f'sensitive= has "{name}", which no column is called.' for name in missing]

    def subject(self, option: str) -> Subject:
        return Subject(f"{option}= of the monitor of {self.monitor.table}", self.monitor.location)

    def _compiled(self, option: str, text: str) -> Expression:
        subject, names = self.subject(option), {name.lower(): name for name in self.schema.names}
        if text.lower() in names:
            return self.column(names[text.lower()])
        tree = parse_condition(text, subject)
        if isinstance(tree, exp.Column) and len(tree.parts) == 1 and tree.name.lower() in names:
            return self.column(names[tree.name.lower()])
        if not (reads := columns_in(tree)):
            raise subject.error("names no column.", fix="Give a column's name with no quotes, or in backticks.")
        sql = f"TRY({compile_expression(tree, self.schema, subject)})"
        nulls = ", ".join(f"CAST(NULL AS {duckdb_type(one.type)}) AS {ident(one.name.lower())}" for one in self.schema)
        [dtype] = self.session.types(f"SELECT {sql} FROM (SELECT {nulls})", subject)
        return Expression(f"CAST({sql} AS {duckdb_type(dtype)})", dtype, frozenset(reads & names.keys()))
