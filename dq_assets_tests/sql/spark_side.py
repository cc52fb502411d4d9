"""Runs in the environment that has PySpark: answers questions on 127.0.0.1, until its standard input ends."""

import os
import re
import sys
import tempfile
import threading
from functools import cache
from multiprocessing.connection import Listener
from pathlib import Path

import pyarrow as pa
from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import Column, SparkSession, types

SETTINGS = {
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.memory": "4g",
    "spark.sql.ansi.enabled": "true",
    # These only save time on small tables.
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.adaptive.enabled": "false",
    # Thousands of queries would fill the heap with their records, and with a large page for each join and sort.
    "spark.buffer.pageSize": "256k",
    "spark.sql.ui.retainedExecutions": "1",
    **{f"spark.ui.retained{kind}": "10" for kind in ("Jobs", "Stages", "Tasks")},
    "spark.sql.ui.explainMode": "simple",
    # It would compute a part that two expressions share outside the guard of either.
    "spark.sql.subexpressionElimination.enabled": "false",
}
PER_JOB = 40
ERRORS = (PySparkException, Py4JError)
FOLDER = Path(tempfile.mkdtemp(prefix="spark-side-", dir="."))


@cache
def session(timezone, tables):
    spark = SPARK.newSession()
    spark.conf.set("spark.sql.session.timeZone", timezone)
    for name, parquet in tables:
        path = Path(tempfile.mkdtemp(dir=FOLDER)) / "rows.parquet"
        path.write_bytes(parquet)
        spark.read.parquet(str(path)).createOrReplaceTempView(name)
    return spark


def stored(dtype):
    """The type in which dq-assets stores such a value."""
    if isinstance(dtype, types.ArrayType):
        return types.ArrayType(stored(dtype.elementType))
    if isinstance(dtype, types.MapType):
        return types.MapType(stored(dtype.keyType), stored(dtype.valueType))
    if isinstance(dtype, types.StructType):
        return types.StructType([types.StructField(f"_{at}", stored(one.dataType)) for at, one in enumerate(dtype)])
    own = {"interval day": types.LongType(), "timestamp_ntz": types.TimestampType()}
    is_kept = isinstance(dtype, types.NumericType | types.BooleanType | types.BinaryType | types.TimestampType)
    return own.get(dtype.simpleString()) or (dtype if is_kept or dtype == types.DateType() else types.StringType())


def packed(frame):
    frame = frame.toDF(*(f"c{at}" for at in range(len(frame.columns))))
    table, sink = (
        frame.select(*(frame[one.name].cast(stored(one.dataType)) for one in frame.schema)).toArrow(),
        pa.BufferOutputStream(),
    )
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def message(error):
    """The cause, where Java has wrapped it. A lack of memory is no answer, and must not be recorded as one."""
    if re.search("OutOfMemory|Not enough memory", str(error)):
        raise MemoryError(str(error)[:2000])
    return " ".join(str(error).rpartition("Caused by: ")[2].split())[:400]


def query(spark, sql, make=SparkSession.sql):
    """The types are missing if Spark refuses it, and the rows if it raises."""
    answer = {}
    try:
        frame = make(spark, sql)
        answer |= {"types": [one.dataType.simpleString() for one in frame.schema], "names": frame.columns}
        return answer | {"rows": packed(frame)}
    except ERRORS as error:
        return answer | {"error": message(error)}


def expressions(spark, sqls):
    """As `query`, over the table t. Each value is in an array, which is NULL on a row where the expression raises."""
    rows, java, answers, columns = spark.table("t"), spark._jvm.org.apache.spark.sql, [], []
    for sql in sqls:
        try:
            parsed = spark._jsparkSession.sessionState().sqlParser().parseExpression(f"array(({sql}\n))")
            column = Column(java.classic.ExpressionUtils.column(java.catalyst.expressions.TryEval(parsed)))
            answers.append({"types": [rows.select(column).schema[0].dataType.elementType.simpleString()]})
            columns.append((answers[-1], column))
        except ERRORS as error:
            answers.append({"error": message(error)})

    def evaluate(some):
        try:
            found = packed(rows.select(*(column for _, column in some)))
            for at, (answer, _) in enumerate(some):
                answer.update(rows=found, column=at)
        except ERRORS as error:
            # A constant part raised while the job was planned, and so for every row.
            for half in (some[: len(some) // 2], some[len(some) // 2 :]) if some[1:] else ():
                evaluate(half)
            some[0][0].update({} if some[1:] else {"error": message(error)})

    for start in range(0, len(columns), PER_JOB):
        evaluate(columns[start : start + PER_JOB])
    return answers


def frames(spark, programs):
    """As `query`, for Python that leaves a DataFrame in `frame`."""

    def run(spark, program):
        exec(program, names := {"spark": spark, "__name__": "body"})
        return names["frame"]

    return [query(spark, program, run) for program in programs]


def queries(spark, sqls):
    return [query(spark, sql) for sql in sqls]


def serve(connection):
    with connection:
        timezone, tables, texts, kind = connection.recv()
        spark = session(timezone, tables)
        # The parser reads a literal in the time zone of this thread's session.
        spark._jvm.org.apache.spark.sql.classic.SparkSession.setActiveSession(spark._jsparkSession)
        connection.send({"queries": queries, "expressions": expressions, "frames": frames}[kind](spark, texts))


def accept(listener):
    while True:
        threading.Thread(target=serve, args=[listener.accept()], daemon=True).start()


if __name__ == "__main__":
    SPARK = SparkSession.builder.master("local[2]").config(map=SETTINGS).getOrCreate()
    SPARK.sparkContext.setLogLevel("OFF")
    with Listener(("127.0.0.1", 0), backlog=16, authkey=os.environ["DQ_SPARK_KEY"].encode()) as listener:
        print(listener.address[1], flush=True)
        threading.Thread(target=accept, args=[listener], daemon=True).start()
        sys.stdin.read()
    SPARK.stop()
