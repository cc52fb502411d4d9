"""Conditions as the texts of Delta constraints, and what real Spark makes of each text and of its condition.

Its one argument is an interpreter that has PySpark.
"""

import struct
import sys
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa

from dq_assets.rules.constraints import constraint_text
from dq_assets.spec.fingerprints import digest
from dq_assets_tests.sql import awkward
from dq_assets_tests.sql.compare import for_spark
from dq_assets_tests.sql.engines import SUBJECT
from dq_assets_tests.sql.real_spark import real_spark

RECORD = Path(__file__).with_name("constraint_answers.txt")
CONDITIONS = Path(__file__).with_name("constraints.sql").read_text("utf-8").splitlines()

_NEGATIVE_NAN = struct.unpack(">d", bytes.fromhex("fff8000000000000"))[0]
_EXTREMES = [{"ts": datetime(year, 6, 1, tzinfo=UTC), "d": _NEGATIVE_NAN, "e": float("nan")} for year in (1, 9999)]
ROWS = pa.concat_tables([awkward.ROWS, pa.Table.from_pylist(_EXTREMES, awkward.ROWS.schema)]).combine_chunks()


def texts():
    return [constraint_text(condition, ROWS.schema, "UTC", SUBJECT) for condition in CONDITIONS]


def recorded():
    """Spark's letters for the text, a digest of the text, and the condition."""
    return [tuple(line.split(maxsplit=2)) for line in RECORD.read_text("utf-8").splitlines()]


def main(python):
    stored = texts()
    with real_spark(python) as spark:
        answers = spark.conditions([*stored, *map(for_spark, CONDITIONS)], ROWS)
    RECORD.write_text("".join(map("{} {} {}\n".format, answers, map(digest, stored), CONDITIONS)), "utf-8")
    # The text computes in decimals, where Spark's integers overflow.
    wrong = [
        condition
        for condition, of_text, as_written in zip(CONDITIONS, answers, answers[len(stored) :], strict=False)
        if set(of_text) - set("TF-") or any(a not in (b, "!") for a, b in zip(as_written, of_text, strict=False))
    ]
    print(*wrong, f"{len(stored)} constraints on {ROWS.num_rows} rows: {len(wrong)} mean something else.", sep="\n")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
