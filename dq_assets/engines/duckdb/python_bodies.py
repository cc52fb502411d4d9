"""Running a body that is written in Python."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.catalog import Catalog, Output
from dq_assets.engines.duckdb.memory import Room, too_large
from dq_assets.errors import DataError, own_traceback
from dq_assets.rules.custom_checks import to_pandas
from dq_assets.rules.null_values import nulled
from dq_assets.rules.subjects import subject_of_body
from dq_assets.spec.bodies import Function
from dq_assets.spec.columns import ORIGIN_TABLE, PROVENANCE, ROW_ID, lineage_in
from dq_assets.spec.files import Files
from dq_assets.spec.sensitive import Sensitive
from dq_assets.spec.tables import Table
from dq_assets.spec.types import storable, storable_schema
from dq_assets.spec.values import convert, fits
from dq_assets.sql.compiler import LINEAGE
from dq_assets.sql.duckdb.quoting import duckdb_type, ident
from dq_assets.sql.parse.parser import Subject


def run_function(catalog: Catalog, table: Table, stored: pa.Schema | None) -> Output:
    """Calls the function on whole frames. In a streaming table the first is the increment, with its `_row_id`."""
    body = table.body
    assert isinstance(body, Function)
    subject = subject_of_body(table)
    try:
        return _run(catalog, table, body, stored, subject)
    except MemoryError as error:
        raise too_large(subject.label, table, catalog.project, "ran out of memory") from error


def _run(catalog: Catalog, table: Table, body: Function, stored: pa.Schema | None, subject: Subject) -> Output:
    room, increment = Room(subject.label, table, catalog.project), None
    if new := catalog.increment:
        increment = room.taking(new.scan(new.schema.names), new.schema).sort_by(ROW_ID)
    arguments, private, given = {}, list[pa.ChunkedArray](), {column.name for column in table.columns or ()}
    for at, (parameter, name) in enumerate(body.inputs.items()):
        rows = increment if at == 0 and increment is not None else _whole(catalog, name, room)
        if isinstance(files := getattr(catalog.project.tables.get(name), "body", None), Files) and files.null_values:
            rows = pa.Table.from_batches([nulled(one, files) for one in rows.to_batches()], rows.schema)
        arguments[parameter] = rows if parameter in body.wants_arrow else to_pandas(rows)
        given.update(rows.column_names)
        sensitive = catalog.project.sensitive.get(name, Sensitive())
        private += [rows[one.name] for one in rows.schema if one.type == pa.string() and sensitive.is_known(one.name)]
    try:
        with catalog.project.own_modules():
            returned = body.call(**arguments)
    except MemoryError:
        raise
    except Exception as error:
        raise _raised(error, table, catalog) from (None if catalog.session.redacted else error)
    rows = _as_arrow(returned, subject, catalog.session.redacted)
    _refuse_values_as_names(set(rows.column_names) - given, private, subject)
    data = [
        (name, _fit(column, name, stored))
        for name, column in zip(rows.column_names, rows.columns, strict=True)
        if name not in PROVENANCE or name in table.named_columns
    ]
    own = pa.Table.from_arrays([column for _, column in data], [name for name, _ in data])
    schema = storable_schema(own.schema)
    columns = [f"CAST(c{at} AS {duckdb_type(field.type)}) AS c{at}" for at, field in enumerate(schema)]
    if not columns:
        raise subject.error("returns a frame with no columns.", fix="Return its columns even when there are no rows.")
    if increment is not None:
        for name, column in zip(LINEAGE, _lineage(rows, increment, subject), strict=True):
            columns.append(f"c{own.num_columns} AS {name}")
            own = own.append_column(name, column)
    sql = f"SELECT {', '.join(columns)} FROM {catalog.session.register_table(own)}"
    return Output(sql, schema, increment is not None, subject)


def _refuse_values_as_names(names: set[str], private: list[pa.ChunkedArray], subject: Subject) -> None:
    """A pivot makes names of values, and `get_dummies` puts them after a prefix. No name can be masked."""
    endings = {name.split("_", at)[-1] for name in names for at in range(name.count("_") + 1)}
    if any(pc.any(pc.is_in(values, pa.array(endings, pa.string()))).as_py() for values in private):
        raise subject.error(
            "returns a column that is named after a sensitive value, which would then be in the Delta log and in "
            "messages.",
            fix="Keep those values in rows or, if the name is so by chance, declare the column in schema=.",
        )


def _whole(catalog: Catalog, name: str, room: Room) -> pa.Table:
    if rows := catalog.inputs.get(name):
        columns = [column for column in rows.schema.names if column not in PROVENANCE]
        wanted = pa.schema([field for field in rows.schema if field.name in (*columns, ROW_ID)])
        read = room.taking(rows.scan(wanted.names), wanted)
        # A scan has no order; a function such as drop_duplicates needs the same one each time.
        return read.sort_by(ROW_ID).select(columns) if ROW_ID in wanted.names else read
    view = catalog.view_rows(catalog.project.tables[name])
    listed = ", ".join(ident(column.lower()) for column in view.schema.names)
    batches = catalog.session.stream(f"SELECT {listed} FROM {view.bind([])}", Subject(name, None))
    return room.taking((batch.rename_columns(view.schema.names).cast(view.schema) for batch in batches), view.schema)


def _raised(error: Exception, table: Table, catalog: Catalog) -> Exception:
    subject = subject_of_body(table)
    trace = own_traceback(error, catalog.project.root, catalog.session.redacted)
    if isinstance(error, KeyError | AttributeError | NameError | ImportError):
        return subject.error(f"names something that is not there.\n{trace}")
    return DataError(f"{subject.label} raised an error, so nothing was written.\n{trace}", subject.location)


def _as_arrow(returned: object, subject: Subject, redacted: bool) -> pa.Table:
    if isinstance(returned, pa.Table):
        return returned
    if not isinstance(returned, pd.DataFrame):
        raise subject.error(f"returns {type(returned).__name__}.", fix="Return a pandas DataFrame or an Arrow Table.")
    # The keys of a groupby are in the index, and are data.
    if returned.index.nlevels > 1 or not (returned.index.dtype.kind in "iu" or returned.empty):
        labels = enumerate(returned.index.names)
        returned = returned.rename_axis([name or ("index" if not at else f"index_{at}") for at, name in labels])
    levels = [name for name in returned.index.names if name is not None and name not in returned.columns]
    frame = returned.reset_index(levels) if levels else returned
    columns = []
    for at, name in enumerate(frame.columns):
        if not isinstance(name, str):
            raise subject.error(f"returns a column named {name!r}, which is not text.", fix="Give each one flat name.")
        values = frame.iloc[:, at]
        kind = values.dtype.categories.dtype if isinstance(values.dtype, pd.CategoricalDtype) else values.dtype
        if isinstance(kind, pd.IntervalDtype | pd.PeriodDtype):
            values = values.astype(object).map(str, na_action="ignore")
        try:
            columns.append(pa.array(values, from_pandas=True))
        except MemoryError:
            raise
        except (pa.ArrowException, OverflowError) as error:
            detail = "" if redacted else f" ({error})"
            raise subject.error(
                f'returns "{name}" with values of several types{detail}.', fix="Give it one."
            ) from error
    return pa.Table.from_arrays(columns, list(frame.columns))


def _fit(column: pa.ChunkedArray, name: str, stored: pa.Schema | None) -> pa.Array:
    values = column.combine_chunks()
    known = next((field.type for field in stored or () if field.name.lower() == name.lower()), values.type)
    # pandas guesses the type of a column with no values, and makes floats of integers once one is missing.
    if not pa.types.is_null(known) and known != values.type and fits(values, known):
        return convert(values, known)
    if pa.types.is_timestamp(values.type):
        try:
            return values.cast(pa.timestamp("us", values.type.tz))
        except pa.ArrowInvalid:
            return values.cast(pa.string())
    return convert(values, storable(values.type))


def _lineage(rows: pa.Table, increment: pa.Table, subject: Subject) -> list[pa.ChunkedArray]:
    if rows.column_names.count(ROW_ID) != 1:
        raise subject.error(
            f"returns no {ROW_ID} column, so its rows could not be traced or replayed.",
            fix=f"Keep the {ROW_ID} of the first input or, for an aggregate, use @dq.materialized_view.",
        )
    try:
        positions = pc.index_in(rows[ROW_ID].cast(pa.int64()), increment[ROW_ID].combine_chunks())
    except pa.ArrowException:
        positions = pa.nulls(1)
    if positions.null_count:
        raise subject.error(
            f"returns a {ROW_ID} that its first input did not have.", fix="Pass that column on unchanged."
        )
    row, file, origin = (increment[name].take(positions) for name in lineage_in(increment.column_names))
    has_labels = ORIGIN_TABLE in increment.column_names
    label = increment[ORIGIN_TABLE].take(positions) if has_labels else pa.nulls(rows.num_rows, pa.string())
    return [row, file, pc.coalesce(origin, row), label]
