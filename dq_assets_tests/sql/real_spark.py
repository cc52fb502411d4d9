"""Asking real Spark, which lives in an environment of its own.

Run as a module with that environment's interpreter, it keeps a Spark up and prints the DQ_SPARK that names it. With
that variable set, nothing here starts another.
"""

import io
import os
import secrets
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Client
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

REFUSED = "refused"
LETTERS = {True: "T", False: "F", None: "-"}


@dataclass(frozen=True)
class Result:
    """Of either Spark or dq-assets. That of an expression has one column of arrays: null where it raises."""

    types: Sequence[str] | None = None
    """None if it is refused."""
    rows: pa.Table | None = None
    """None if it raises."""
    error: str = ""
    names: Sequence[str] = ()


@dataclass(frozen=True)
class Spark:
    address: str

    @property
    def version(self) -> str:
        return self.queries(["SELECT version()"], {})[0].rows[0][0].as_py().split()[0]

    def queries(self, sqls: Sequence[str], tables: Mapping[str, pa.Table], timezone: str = "UTC") -> list[Result]:
        return self._ask(sqls, tables, timezone, "queries")

    def frames(self, programs: Sequence[str], tables: Mapping[str, pa.Table]) -> list[Result]:
        return self._ask(programs, tables, "UTC", "frames")

    def expressions(self, sqls: Sequence[str], rows: pa.Table, timezone: str = "UTC") -> list[Result]:
        return self._ask(sqls, {"t": rows}, timezone, "expressions")

    def conditions(self, sqls: Sequence[str], rows: pa.Table, timezone: str = "UTC") -> list[str]:
        """For each, `REFUSED` or a letter a row: T, F, - for NULL, and ! where it raises."""

        def letters(result):
            if result.types != ["boolean"]:
                return REFUSED
            cells = result.rows[0].to_pylist() if result.rows is not None else [None] * rows.num_rows
            return "".join(LETTERS[cell[0]] if cell else "!" for cell in cells)

        return list(map(letters, self.expressions(sqls, rows, timezone)))

    def _ask(self, sqls, tables, timezone, kind):
        port, key = self.address.split(":")
        with Client(("127.0.0.1", int(port)), authkey=key.encode()) as connection:
            files = tuple((name, _parquet(rows)) for name, rows in tables.items())
            connection.send((timezone, files, list(sqls), kind))
            return list(map(_result, connection.recv()))


@contextmanager
def real_spark(python: str | None) -> Iterator[Spark]:
    """`python` is an interpreter that has PySpark."""
    if address := os.environ.get("DQ_SPARK"):
        yield Spark(address)
        return
    command, key = [Path(python).absolute(), Path(__file__).with_name("spark_side.py")], secrets.token_hex(8)
    environment = {**os.environ, "SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": str(command[0]), "DQ_SPARK_KEY": key}
    environment["TZ"] = "UTC"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        tempfile.TemporaryDirectory() as folder,
        (Path(folder) / "log").open("w+") as log,
        subprocess.Popen(command, cwd=folder, env=environment, stderr=log, **pipes) as process,
    ):
        if not (port := process.stdout.readline().strip()):
            log.seek(0)
            raise RuntimeError(f"Spark did not start. It needs Java 17 or later.\n{log.read()[-3000:]}")
        yield Spark(f"{port}:{key}")


def _parquet(rows: pa.Table) -> bytes:
    file = io.BytesIO()
    pq.write_table(rows, file)
    return file.getvalue()


def _result(answer: dict) -> Result:
    rows = pa.ipc.open_stream(answer["rows"]).read_all() if "rows" in answer else None
    rows = rows.select([answer["column"]]) if "column" in answer else rows
    return Result(answer.get("types"), rows, answer.get("error", ""), answer.get("names", ()))


if __name__ == "__main__":
    with real_spark(sys.argv[1]) as spark:
        print(f"export DQ_SPARK={spark.address}", flush=True)
        threading.Event().wait()
