"""A Pandera model or schema as a contract."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import pandera.pandas as pandera
import pyarrow as pa
from pandera import dtypes
from pandera.errors import SchemaInitError

from dq_assets.errors import Location
from dq_assets.rules.builtin_checks import is_builtin
from dq_assets.rules.schemas import Contract, column_rules
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.rules import Action, PanderaCheck, PanderaUnique, Rule
from dq_assets.spec.tables import Column
from dq_assets.spec.types import TIMESTAMP, storable
from dq_assets.sql.backticks import backticked
from dq_assets.sql.parse.parser import Subject


def read_pandera(declared: Any, action: Action, subject: Subject, location: Location, code: str) -> Contract:
    """`code` is a fingerprint of the Python that a custom check may call."""
    schema = _as_schema(declared, subject)
    if schema.index is not None or schema.parsers:
        raise subject.error("has an index or a parser. A table has only columns; transform values in its query.")

    def checks(column: str | None, declared_checks: list[Any]) -> Iterator[Rule]:
        return (_check_rule(column, check, action, location, code) for check in declared_checks)

    columns = []
    rules: list[Rule] = []
    for name, field in schema.columns.items():
        column = _column(name, field, field.dtype or schema.dtype, subject)
        columns.append(column)
        rules += column_rules(column, action, location)
        if field.unique:
            rules.append(_unique_rule((name,), action, location))
        if (categories := getattr(field.dtype, "categories", None)) is not None:
            rules += checks(name, [pandera.Check.isin(list(categories))])
        rules += checks(name, field.checks)
    groups = schema.unique or []
    for group in [groups] if groups and isinstance(groups[0], str) else groups:
        if unknown := [name for name in group if name not in schema.columns]:
            raise subject.error(f'asks that "{unknown[0]}" be unique, but has no such column.', fix="Declare it.")
        rules.append(_unique_rule(tuple(group), action, location))
    rules += checks(None, schema.checks)
    return Contract(tuple(columns), tuple(rules), strict=schema.strict is True)


def _as_schema(declared: Any, subject: Subject) -> Any:
    if isinstance(declared, pandera.DataFrameSchema):
        return declared
    if not (isinstance(declared, type) and issubclass(declared, pandera.DataFrameModel)):
        raise subject.error("must be DDL text, or a DataFrameModel or DataFrameSchema from pandera.pandas.")
    try:
        return declared.to_schema()
    except (SchemaInitError, TypeError, ValueError, NameError) as error:
        raise subject.error(f"is refused by Pandera: {error} Correct {declared.__name__}.") from error


def _column(name: object, field: Any, dtype: Any, subject: Subject) -> Column:
    if not isinstance(name, str) or field.regex:
        raise subject.error(
            f'has the column "{name}", which is a pattern or not text.', fix="Name each column in full."
        )
    if field.parsers or not (field.default is None or pd.isna(field.default)):
        raise subject.error(
            f'gives "{name}" a parser or a default, which would change values unseen.',
            fix="Do that in the query instead.",
        )
    try:
        arrow = _arrow_type(dtype)
    except (pa.ArrowException, TypeError) as error:
        raise subject.error(
            f'gives "{name}" the type {dtype}, which cannot be stored.',
            fix="Use int, float, Decimal, str, bool, datetime.date or pd.Timestamp, or a DDL schema.",
        ) from error
    native = getattr(dtype, "type", None)
    return Column(name, arrow, field.nullable, field.required, field.description, native, _bounds(name, native))


def _bounds(name: str, native: Any) -> tuple[str, str] | None:
    """Delta has no unsigned types and no half floats, so these are stored in wider ones."""
    kind = getattr(native, "numpy_dtype", native)
    if not isinstance(kind, np.dtype) or not (kind.kind == "u" or kind == np.float16):
        return None
    low, high = (0, np.iinfo(kind).max) if kind.kind == "u" else (-65504, 65504)
    return kind.name, f"coalesce({backticked(name)} BETWEEN {low} AND {high}, true)"


def _arrow_type(dtype: Any) -> pa.DataType | None:
    if dtype is None or str(dtype) == "object":
        return None
    if isinstance(dtype, dtypes.Decimal):
        return pa.decimal128(dtype.precision, dtype.scale)
    if isinstance(dtype.type, pd.ArrowDtype):
        return storable(dtype.type.pyarrow_dtype)
    if isinstance(dtype, dtypes.Category):
        return pa.string() if dtype.categories is None else storable(pa.array(list(dtype.categories)).type)
    if isinstance(dtype, dtypes.Timestamp):
        return TIMESTAMP
    if isinstance(dtype, dtypes.Date):
        return pa.date32()
    if isinstance(dtype, dtypes.String):
        return pa.string()
    native = np.dtype(getattr(dtype.type, "numpy_dtype", dtype.type))
    if native.kind not in "biuf":
        raise TypeError(native)
    return storable(pa.from_numpy_dtype(native))


def _unique_rule(columns: tuple[str, ...], action: Action, location: Location) -> Rule:
    unique = PanderaUnique(columns)
    return Rule(f"{'_'.join(columns)}_unique", action, unique, unique.description, location)


def _check_rule(column: str | None, check: Any, action: Action, location: Location, code: str) -> Rule:
    own_name = str(check.name).strip("<>")
    arguments = {key: _stable(value) for key, value in (check.statistics or {}).items()}
    fingerprint = digest(own_name, arguments, check.ignore_na, None if is_builtin(check) else code)
    wording = check.description or (check.error if is_builtin(check) else None) or check.error or own_name
    return Rule(
        f"{column}_{own_name}" if column else own_name,
        Action.WARN if check.raise_warning else action,
        PanderaCheck(column, check, fingerprint),
        f"{column or 'the row'} passes {wording}",
        location,
    )


def _stable(value: object) -> object:
    """A check's argument in a form that reads the same in every process."""
    if isinstance(value, set | frozenset | list | tuple):
        return sorted(map(repr, value))
    return getattr(value, "__name__", "") if isinstance(value, Callable) else repr(value)  # type: ignore[arg-type]
