"""Asking real Spark, which lives in an environment of its own."""

import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

REFUSED = "refused"
LETTERS = {True: "T", False: "F", None: "-"}


def ask_spark(conditions: Sequence[str], rows: pa.Table, python: str, timezone: str = "UTC") -> list[str]:
    """For each condition, `REFUSED` or a letter a row: T, F, - for NULL, and ! where it raises.

    `python` is an interpreter that has PySpark.
    """
    return [letters(values) for values in spark_values(conditions, rows, python, timezone)]


def letters(values: pa.ChunkedArray | None) -> str:
    if values is None or (pa.types.is_list(values.type) and values.type.value_type != pa.bool_()):
        return REFUSED
    return "".join(LETTERS[cell[0]] if cell else "!" for cell in values.to_pylist())


def spark_values(
    expressions: Sequence[str], rows: pa.Table, python: str, timezone: str = "UTC"
) -> list[pa.ChunkedArray | None]:
    """None for an expression that Spark refuses. Else a list of its one value a row, which is null where it raises."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pq.write_table(rows, folder / "rows.parquet")
        (folder / "request.json").write_text(json.dumps({"expressions": list(expressions), "timezone": timezone}))
        command = [Path(python).absolute(), Path(__file__).with_name("spark_side.py"), folder]
        environment = {**os.environ, "SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": str(command[0])}
        run = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=1800)
        if run.returncode:
            raise RuntimeError(f"Spark did not run. It needs Java 17 or later.\n{run.stderr[-3000:]}")
        answers = pa.ipc.open_file((folder / "answers.arrow").read_bytes()).read_all()
    return [answers[str(at)] if str(at) in answers.column_names else None for at in range(len(expressions))]
