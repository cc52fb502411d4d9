"""The cases that are put to Spark, and its answers as they are recorded.

A line of a file in `cases` is a whole query, or else an expression over each row of the table t. A line such as
`-- zone: America/New_York` sets the time zone for those below it. A case may end in one of these notes:

    -- ordered         the order of a query's rows counts
    -- refused         dq-assets does not run it
    -- lenient         Spark refuses it, or raises on some rows, where dq-assets has an answer
    -- strict          dq-assets raises on some rows where Spark has an answer

Any other case must have Spark's types, give its values, and be refused or raise where Spark does.
"""

import base64
import hashlib
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from dq_assets_tests.sql import generator
from dq_assets_tests.sql.real_spark import REFUSED, Result
from dq_assets_tests.sql.tables import TABLES

FOLDER = Path(__file__).parent
GENERATED = "generated"
"""Stands for the queries of `generator`, in place of a file."""
FILES = [*sorted(path.stem for path in (FOLDER / "cases").glob("*.sql")), GENERATED]
RAISES, RAISES_IN_A_ROW, NULL = "raises", "!!", "--"
DIGITS = 12
"""Of a double. The last ones depend on the order of a sum, and on the library that computes a sine."""


@dataclass(frozen=True)
class Case:
    sql: str
    zone: str = "UTC"
    note: str = ""

    @property
    def is_query(self) -> bool:
        return bool(re.match(r"(?i)\(*(SELECT|WITH|VALUES|FROM|TABLE)\s", self.sql))

    @property
    def key(self) -> str:
        return _digest(f"{self.zone} {self.note == 'ordered'} {self.sql}", 8)


@dataclass(frozen=True)
class Answer:
    types: str
    """Or `REFUSED`."""
    values: str = ""
    """Of an expression, two characters of a digest for each row. Of a query, a count and a digest, or `RAISES`."""

    @property
    def by_row(self) -> list[str]:
        return re.findall("..", self.values)


def cases_in(name: str) -> list[Case]:
    if name == GENERATED:
        return [Case(sql, zone, "ordered" if is_ordered else "") for sql, zone, is_ordered in generator.queries()]
    found, zone = [], "UTC"
    for line in (FOLDER / "cases" / f"{name}.sql").read_text("utf-8").split("\n"):
        if line.startswith("-- zone: "):
            zone = line.split()[-1]
        elif line and not line.startswith("--"):
            sql, note = re.fullmatch(r"(.*?)(?: +-- (ordered|refused|lenient|strict)\b.*)?", line).groups("")
            found.append(Case(sql, zone, note))
    return found


def recorded(name: str) -> dict[str, Answer]:
    """By the key of each case."""
    path = FOLDER / "answers" / f"{name}.txt"
    lines = path.read_text("utf-8").splitlines()[1:] if path.exists() else []
    return {key: Answer(types, values) for key, values, types in (line.split("\t") for line in lines)}


def record(name: str, answers: dict[str, Answer], version: str) -> None:
    lines = (f"{key}\t{answer.values}\t{answer.types}\n" for key, answer in answers.items())
    heading = f"# From PySpark {version}, by `make spark`. recorded.py says what the fields are.\n"
    (FOLDER / "answers" / f"{name}.txt").write_text(heading + "".join(lines), "utf-8")


def answer_of(case: Case, result: Result) -> Answer:
    if result.types is None:
        return Answer(REFUSED)
    types = ", ".join(result.types)
    if case.is_query:
        rows = None if result.rows is None else rows_of(case, result)
        return Answer(types, RAISES if rows is None else f"{len(rows)}:{_digest(repr(rows), 10)}")
    codes = {None: RAISES_IN_A_ROW, (None,): NULL}
    return Answer(types, "".join(codes.get(cell) or _digest(repr(cell), 2) for cell in cells_of(result)))


def cells_of(result: Result) -> list:
    """Of an expression: a tuple of its value for each row, or None where it raises."""
    return [None] * TABLES["t"].num_rows if result.rows is None else _plain_column(result.rows[0])


def rows_of(case: Case, result: Result) -> list[tuple]:
    rows = list(zip(*map(_plain_column, result.rows.columns), strict=True))
    return rows if case.note == "ordered" else sorted(rows, key=repr)


def differing_rows(case: Case, spark: Answer, ours: Answer) -> Sequence[int] | None:
    """None if the answers agree, as far as the case's note asks. Else the rows that do not, if it is an expression."""
    if case.note == "refused" or REFUSED in (spark.types, ours.types):
        is_lenient = case.note == "lenient" and ours.types != REFUSED
        fails = spark.types == REFUSED or spark.values == RAISES or set(spark.by_row) == {RAISES_IN_A_ROW}
        return None if is_lenient or (ours.types == REFUSED and (case.note == "refused" or fails)) else []
    excused = {"lenient": 0, "strict": 1}.get(case.note)
    both = (spark.values, ours.values)
    pairs = [both] if case.is_query else list(zip(spark.by_row, ours.by_row, strict=True))
    rows = [
        at
        for at, pair in enumerate(pairs)
        if pair[0] != pair[1] and (excused is None or pair[excused] not in (RAISES, RAISES_IN_A_ROW))
    ]
    return rows if rows or spark.types != ours.types else None


def _plain_column(column: pa.ChunkedArray) -> list:
    return [_plain(value) for value in column]


def _plain(value: pa.Scalar) -> object:
    """What is the same whichever engine gave it. A map has no order."""
    if not value.is_valid:
        return None
    if isinstance(value, pa.MapScalar):
        return tuple(sorted(map(_plain, value.values), key=repr))
    if isinstance(value, pa.ListScalar):
        return tuple(map(_plain, value.values))
    if isinstance(value, pa.StructScalar):
        return tuple(_plain(value[at]) for at in range(len(value)))
    if isinstance(value, pa.Date32Scalar | pa.TimestampScalar):
        return value.value
    if isinstance(value, pa.StringScalar):
        return value.as_buffer().to_pybytes().decode(errors="replace")
    if isinstance(plain := value.as_py(), float) and math.isfinite(plain):
        return float(f"{plain:.{DIGITS}g}") + 0.0
    return plain


def _digest(text: str, length: int) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest(), b"._").decode()[:length]
