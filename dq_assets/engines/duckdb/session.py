"""A DuckDB connection that can reach only the Arrow data given to it."""

import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Protocol, Self

import duckdb
import pyarrow as pa

from dq_assets.errors import WITHHELD, BadValue, DqError, StorageError
from dq_assets.spec.project import Project
from dq_assets.spec.sizes import spoken_size
from dq_assets.spec.types import storable
from dq_assets.sql.duckdb.python_calls import RAISED, define_calls
from dq_assets.sql.duckdb.quoting import ident, text
from dq_assets.sql.parse.limits import too_deep_for_duckdb
from dq_assets.sql.parse.parser import Subject
from dq_assets.sql.typed.ordering import UNORDERED
from dq_assets.storage.staging import batches_in

BATCH_ROWS = 1 << 17
_BYTES_A_THREAD = 1 << 27
"""What each of DuckDB's threads needs in order to spill, and not to run out."""

_SETTINGS = (
    "autoinstall_known_extensions = false",
    "autoload_known_extensions = false",
    "python_enable_replacements = false",
    "enable_progress_bar = false",
    "Calendar = 'gregorian'",
    # Division by zero raises, as in Spark, and does not give infinity.
    "ieee_floating_point_ops = false",
    "enable_external_access = false",
    "lock_configuration = true",
)
_USUAL_ADVICE = (
    "Use try_cast or try_divide there, or leave the cast to the table's schema, which holds such a row and goes on"
)
_UDF_ADVICE = "Have the UDF return None or a value of its type for every input, None included"
_ABOUT_VALUES = (duckdb.DataError, duckdb.InvalidInputException)
_ABOUT_THE_MACHINE = (duckdb.OutOfMemoryException, duckdb.IOException, duckdb.InternalException, duckdb.FatalException)


class Reads(Protocol):
    """DuckDB, or a cluster."""

    def read(self, sql: str, subject: Subject) -> pa.Table: ...


class _Stream:
    """Arrow data that DuckDB may open as often as a query needs."""

    def __init__(self, schema: pa.Schema, batches: Callable[[], Iterable[pa.RecordBatch]]) -> None:
        self._schema, self._batches = schema, batches

    def __arrow_c_schema__(self) -> object:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(self._schema, self._batches()).__arrow_c_stream__()


@dataclass(frozen=True)
class Spool:
    table: pa.Table
    """What is read of it stays in memory, so a pass over all its columns takes `to_batches`."""
    path: str | None = None

    @property
    def schema(self) -> pa.Schema:
        return self.table.schema

    @property
    def num_rows(self) -> int:
        return int(self.table.num_rows)

    def to_batches(self) -> Iterator[pa.RecordBatch]:
        return iter(self.table.to_batches()) if self.path is None else batches_in(self.path)


class Session:
    """Runs one query at a time: a stream must end before the next query starts."""

    def __init__(
        self,
        timezone: str,
        scratch: Path | None = None,
        redacted: bool = False,
        as_written: bool = False,
        memory_limit: int | None = None,
    ) -> None:
        """If `redacted`, its errors quote no value. If `as_written`, a join keeps its right side in memory.

        Beyond `memory_limit` bytes, a query spills into `scratch`.
        """
        if scratch:
            scratch.mkdir(parents=True, exist_ok=True)
        self.timezone, self.redacted, self.memory_limit = timezone, redacted, memory_limit
        self._scratch = tempfile.TemporaryDirectory(prefix="dq-", dir=scratch, ignore_cleanup_errors=True)
        self._database = duckdb.connect()
        self._numbers = count()
        self._python_calls: set[int] = set()
        self._input_error: BaseException | None = None
        if memory_limit:
            threads = max(1, min(pa.cpu_count(), memory_limit // _BYTES_A_THREAD))
            self._database.execute(f"SET memory_limit = '{memory_limit}B'; SET threads = {threads}")
        if as_written:
            self._database.execute("SET disabled_optimizers = 'join_order,build_side_probe_side'")
        for setting in (f"TimeZone = {text(timezone)}", f"temp_directory = {text(self._scratch.name)}", *_SETTINGS):
            self._database.execute(f"SET {setting}")

    @classmethod
    def of(cls, project: Project, scratch: Path | None = None, redacted: bool = False) -> Self:
        return cls(project.timezone, scratch, redacted, memory_limit=project.memory_limit)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()
        self._scratch.cleanup()

    @property
    def scratch(self) -> Path:
        return Path(self._scratch.name)

    def for_joining(self, table_rows: int) -> AbstractContextManager["Session"]:
        """For joining a table to a batch. DuckDB knows the size of neither, and might hold a large table in memory."""
        if table_rows <= BATCH_ROWS:
            return nullcontext(self)
        return Session(self.timezone, self.scratch, self.redacted, as_written=True, memory_limit=self.memory_limit)

    def register(self, schema: pa.Schema, batches: Callable[[], Iterable[pa.RecordBatch]]) -> str:
        """Makes rows readable, with their columns named c0, c1 and so on, and gives their name."""
        positional = pa.schema([(f"c{at}", field.type) for at, field in enumerate(schema)])

        def guarded() -> Iterator[pa.RecordBatch]:
            try:
                for batch in batches():
                    yield batch.rename_columns(positional.names)
            except GeneratorExit:
                raise
            except BaseException as error:
                # DuckDB passes on only its text, and Ctrl-C must not read as a fault in the data.
                self._input_error = error
                raise

        name = f"_dq_rows_{next(self._numbers)}"
        self._database.register(name, _Stream(positional, guarded))
        return name

    def register_table(self, rows: pa.Table) -> str:
        return self.register(rows.schema, lambda: rows.to_batches(BATCH_ROWS))

    @contextmanager
    def lent(self, rows: pa.Table) -> Iterator[str]:
        """As `register_table`, for as long as the block lasts."""
        name = self.register_table(rows)
        try:
            yield name
        finally:
            self._database.unregister(name)

    def mapped(self, rows: pa.Table, columns: Mapping[str, str], subject: Subject) -> pa.Table:
        """These SQL expressions, over the columns c0, c1 and so on, for each row in order."""
        with self.lent(rows) as name:
            listed = ", ".join(f"{sql} AS r{at}" for at, sql in enumerate(columns.values()))
            return self.read(f"SELECT {listed} FROM {name}", subject).rename_columns(list(columns))

    def evaluated(self, rows: pa.Table, expressions: Iterable[str], subject: Subject) -> list[pa.ChunkedArray]:
        """As `mapped`, for SQL that calls the columns by their names in lower case, as a compiled condition does."""
        named = ", ".join(f"c{at} AS {ident(name.lower())}" for at, name in enumerate(rows.column_names))
        with self.lent(rows) as name:
            sql = f"SELECT {', '.join(expressions)} FROM (SELECT {named} FROM {name})"
            return list(self.read(sql, subject).columns)

    def view(self, sql: str, subject: Subject) -> str:
        name = f"_dq_view_{next(self._numbers)}"
        with self._running(sql, subject):
            self._database.execute(f"CREATE TEMP VIEW {name} AS {sql}")
        return name

    def keep(self, sql: str, subject: Subject) -> str:
        """As `view`, but the query runs now, and only once."""
        name = f"_dq_kept_{next(self._numbers)}"
        with self._running(sql, subject):
            self._database.execute(f"CREATE TEMP TABLE {name} AS {sql}")
        return name

    def verify(self, sql: str, subject: Subject) -> None:
        """Raises if DuckDB cannot make a plan of a query. Reads no rows."""
        with self._running(sql, subject):
            self._database.sql(sql)

    def types(self, sql: str, subject: Subject) -> list[pa.DataType]:
        """The storable type of each column that a query would return. Reads no rows."""
        with self._running(sql, subject):
            result = self._database.sql(f"SELECT * FROM ({sql}) LIMIT 0")
            names = [str(dtype) for dtype in result.types]
            fields = result.to_arrow_table().schema
        # A sum of integers is a BIGINT in Spark.
        return [pa.int64() if name == "HUGEINT" else storable(f.type) for name, f in zip(names, fields, strict=True)]

    def stream(self, sql: str, subject: Subject) -> Iterator[pa.RecordBatch]:
        with self._running(sql, subject):
            yield from self._database.sql(sql).to_arrow_reader(BATCH_ROWS)

    def read(self, sql: str, subject: Subject, spool_in: "Session | None" = None) -> pa.Table:
        """Under a memory limit, a result that may be large is mapped from the disk of `spool_in`."""
        with self._running(sql, subject):
            if spool_in and self.memory_limit:
                rows = self._database.sql(sql).to_arrow_reader(BATCH_ROWS)
                return spool_in.spool(rows.schema, rows)
            return self._database.sql(sql).to_arrow_table()

    def spool(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> pa.Table:
        """The batches as one table that is mapped from disk, for work that needs them all at once."""
        return self.spooled(schema, batches).table

    def spooled(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Spool:
        path = str(self.scratch / f"spool-{next(self._numbers)}.arrow")
        with pa.ipc.new_file(path, schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
        return Spool(pa.ipc.open_file(pa.memory_map(path)).read_all(), path)

    @contextmanager
    def _running(self, sql: str, subject: Subject) -> Iterator[None]:
        try:
            define_calls(self._database, sql, self._python_calls)
            yield
        except (duckdb.Error, pa.ArrowException, OSError, RuntimeError) as error:
            if re.match("Query interrupted|INTERRUPT", str(error)):
                raise KeyboardInterrupt from error
            cause = None if self.redacted else error
            raise self._input_error or _explained(error, subject, self.redacted, self.memory_limit) from cause


def _explained(error: Exception, subject: Subject, redacted: bool, memory_limit: int | None) -> DqError:
    message = re.split(r"\n\n|\nLINE \d|\n\s*Candidate|\s*Did you mean", str(error))[0]
    is_conversion = "Conversion Error" in message
    if own := re.search(f"{RAISED}(.*?){RAISED}", str(error), re.DOTALL):
        message, is_conversion = own[1], True
    message = re.sub(r"^(\w[\w ]* Error: )+| when casting from source column \S+|\. Use TRY\(.*", "", message)
    message = " ".join(message.replace("You might need to add explicit type casts", "").split()).rstrip(". ")
    if memory_limit and "Out of Memory" in str(error) and "offload" not in message:
        return StorageError(
            f"{subject.label} needs more than the memory_limit of {spoken_size(memory_limit)}, even with what it can "
            "spill to disk.",
            subject.location,
            fix="Raise that in dq.yaml, or collect fewer values in each list, median or percentile.",
        )
    if isinstance(error, _ABOUT_THE_MACHINE) or re.match("Out of Memory|IO Error", str(error)):
        return StorageError(
            f"{subject.label} could not be run: {message}.", fix="Free some memory or disk, and run again."
        )
    if "Max expression depth" in message:
        return subject.error(str(too_deep_for_duckdb()))
    if "Unimplemented type for cast" in message:
        return subject.error(f"cannot run: {message}.", fix="Convert the value with a function.")
    if isinstance(error, duckdb.CatalogException):
        return subject.error(
            f"cannot run: {message.rstrip('!')}.", fix="Check its spelling, or write that part another way."
        )
    # An error in the middle of a stream comes through Arrow, and has lost its class.
    if is_conversion or isinstance(error, _ABOUT_VALUES) or not isinstance(error, duckdb.Error):
        advice = UNORDERED if UNORDERED in message else _USUAL_ADVICE
        advice = _UDF_ADVICE if message.startswith("the UDF ") else advice
        problem = WITHHELD if redacted else message.removesuffix(f". {advice}")
        return BadValue(subject.label, problem, subject.location, f"{advice}.")
    return subject.error(
        f"cannot run: {message}.", fix="Correct the SQL, or cast the column to the type that it needs."
    )
