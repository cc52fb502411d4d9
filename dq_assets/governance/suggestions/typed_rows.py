"""A table's rows as they would be under the guessed types."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from dq_assets.engines.catalog import Output
from dq_assets.engines.duckdb.comparison import INTERNAL
from dq_assets.engines.duckdb.repairs import from_text
from dq_assets.engines.duckdb.session import Session
from dq_assets.engines.normalization import staged
from dq_assets.governance.suggestions.column_types import Guess
from dq_assets.rules.casts import is_missing
from dq_assets.spec.values import conform
from dq_assets.sql.duckdb.quoting import text


def typed_rows(session: Session, rows: pa.Table, guesses: Sequence[Guess]) -> pa.Table:
    """A value that does not convert is NULL, as it is to a table's rules."""
    columns = [_typed(session, rows[guess.source], guess) for guess in guesses]
    return pa.table(columns, [guess.name for guess in guesses])


def unconverted(session: Session, texts: pa.ChunkedArray, typed: pa.ChunkedArray, guess: Guess) -> int:
    """How many values there are that the guessed type cannot hold."""
    if texts.type == typed.type or not typed.null_count:
        return 0
    missing = is_missing(guess.cleaned("c0", text), pa.string(), guess.dtype)
    with session.lent(pa.table([texts], ["text"])) as lent:
        return int(
            typed.null_count - session.read(f"SELECT count(*) FROM {lent} WHERE {missing}", INTERNAL)[0][0].as_py()
        )


def _typed(session: Session, values: pa.ChunkedArray, guess: Guess) -> pa.ChunkedArray:
    if values.type == guess.dtype:
        return values
    schema = pa.schema([("value", guess.dtype)])
    with session.lent(pa.table([values], ["text"])) as lent:
        sql = f"SELECT {guess.cleaned('c0', text)} AS c0 FROM {lent}"
        if written := guess.written:
            stages = staged(Output(sql, schema, False, INTERNAL), [written])
            sql = f"SELECT {written.sql.spelled(str(guess.reading))} AS c0 FROM ({stages})"
        cast = from_text("c0", guess.dtype, session.timezone, guess.form.rounds)
        sql = f"SELECT {cast} AS value FROM ({sql})"

        def batches() -> Iterator[pa.RecordBatch]:
            return (conform(batch, schema) for batch in session.stream(sql, INTERNAL))

        return session.spool(schema, batches())[0]
