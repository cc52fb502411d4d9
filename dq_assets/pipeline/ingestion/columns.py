"""Fitting the columns of new deliveries to those of an ingested table."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cache

import pyarrow as pa

from dq_assets.errors import Refused
from dq_assets.sources.base import Delivery, Listed, why_refused
from dq_assets.sources.files.limits import verify_width
from dq_assets.sources.files.reader import FROM_FOLDERS
from dq_assets.spec.columns import PROVENANCE, RESCUED, SNAPSHOT_VERSION
from dq_assets.spec.files import Files
from dq_assets.spec.tables import Table
from dq_assets.spec.types import holds, sql_name, storable
from dq_assets.spec.values import fits


@dataclass(frozen=True)
class Intake:
    deliveries: list[Delivery]
    schema: pa.Schema
    """The table's own columns once those files are in."""
    new_columns: list[str]
    refused: dict[Listed, str]
    missing: list[str]
    """A sentence for each column that some of the files lack."""
    lacking: dict[Listed, list[str]]
    """The columns that the table had before each file, and that the file has not."""

    @property
    def versions(self) -> list[pa.Field]:
        """The column for the version of a snapshot, if its source gives one."""
        return [pa.field(SNAPSHOT_VERSION, one.version.type) for one in self.deliveries[:1] if one.version is not None]


def take_in(
    table: Table, stored: pa.Schema | None, deliveries: Iterable[Delivery], recalled: Collection[str] = ()
) -> Intake:
    """Fits each file to the table's columns, whatever their order and letter case.

    The `recalled` columns are taken not to be there, except that a file which brings one again must fit its type.
    """
    columns = {field.name.lower(): field for field in stored or () if field.name not in (*PROVENANCE, RESCUED)}
    aside = {name: columns.pop(name) for name in sorted(recalled) if name in columns}
    files, refused, lacking = [], {}, {}
    new: dict[str, str] = {}
    for delivery in deliveries:
        given = delivery.reader.schema
        unknown = [field for field in given if field.name.lower() not in columns]
        try:
            if columns and unknown:
                own = [name for name in given.names if name not in delivery.reader.details.get(FROM_FOLDERS, ())]
                is_foreign = {field.name for field in unknown}.issuperset(own)
                _verify_new_columns(
                    table, own if is_foreign else [field.name for field in unknown], is_foreign, columns.values()
                )
            if table.on_new_columns == "add":
                verify_width(len({*columns, *aside, *map(str.lower, given.names)}), "with it the table would have")
            unknown = [_widened(aside.get(field.name.lower(), field), field, delivery) for field in unknown]
            widened = [_widened(columns[f.name.lower()], f, delivery) for f in given if f.name.lower() in columns]
        except (Refused, OSError) as error:
            refused[delivery.place] = why_refused(error)
            continue
        if not delivery.is_sparse and (present := {name.lower() for name in given.names}):
            lacking[delivery.place] = [name for name in columns | aside if name not in present]
        if columns:
            new |= {field.name.lower(): field.name for field in unknown}
        columns |= {
            f.name.lower(): f for f in [*widened, *(unknown if not columns or table.on_new_columns == "add" else ())]
        }
        files.append(delivery)
    missing = list(
        _missing_columns([field.name for field in columns.values()], [one for one in files if not one.is_sparse])
    )
    fields = [field.with_type(storable(field.type)) for field in columns.values()]
    rescued = [pa.field(RESCUED, pa.string())] if table.on_new_columns == "rescue" else []
    return Intake(files, pa.schema([*fields, *rescued]), list(new.values()), refused, missing, lacking)


def _missing_columns(names: list[str], files: list[Delivery]) -> Iterator[str]:
    given = {delivery.place.name: {name.lower() for name in delivery.reader.schema.names} for delivery in files}
    for name in names:
        if paths := [path for path, present in given.items() if present and name.lower() not in present]:
            more = f" and {len(paths) - 1:,} more" if len(paths) > 1 else ""
            yield f'The column "{name}" is missing from {paths[0]}{more}, and is read as NULL.'


def _verify_new_columns(table: Table, unknown: list[str], is_foreign: bool, columns: Iterable[pa.Field]) -> None:
    listed = ", ".join(f'"{name}"' for name in unknown[:8])
    if is_foreign:
        skips = isinstance(table.body, Files) and table.body.skip_rows
        fix = f"Check its header{' and skip_rows=' if skips else ''}, or remove it."
        expected = ", ".join(field.name for field in list(columns)[:8])
        raise Refused(f"its columns ({listed}) are none of the table's ({expected}). {fix}")
    if table.on_new_columns == "fail":
        raise Refused(
            f'it has the new column {listed}, and on_new_columns="fail". Remove that, or choose another mode.'
        )


def wider_type(stored: pa.DataType, given: pa.DataType, all_fit: Callable[[], bool]) -> pa.DataType:
    """That of a column once it has been given values. `all_fit` reads whether those fit the stored type."""
    if pa.types.is_null(given) or holds(stored, given):
        return stored
    if pa.types.is_null(stored) or holds(given, stored):
        return given
    return stored if all_fit() else pa.string()


def _widened(stored: pa.Field, given: pa.Field, delivery: Delivery) -> pa.Field:
    @cache
    def all_fit() -> bool:
        return all(fits(chunk.rows[given.name], stored.type) for chunk in delivery.reader.chunks())

    dtype = wider_type(stored.type, given.type, all_fit)
    types = {stored.type, given.type} - {pa.null()}
    if pa.binary() in types and len(types) > 1 and not all_fit():
        raise Refused(
            f'its column "{given.name}" is {sql_name(given.type)}, where the table has {sql_name(stored.type)}. '
            "Have it sent in that type, or ingest it into another table."
        )
    return stored.with_type(dtype)
