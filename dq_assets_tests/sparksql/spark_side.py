"""Runs in the environment that has PySpark: evaluates expressions on each row of a Parquet file."""

import json
import sys
from pathlib import Path

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import Column, SparkSession

SETTINGS = {
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.sql.ansi.enabled": "true",
    "spark.sql.codegen.wholeStage": "false",
    # It would compute a part that two expressions share outside the guard of either.
    "spark.sql.subexpressionElimination.enabled": "false",
}
PER_JOB = 40


def guarded(spark, sql):
    """An array of the value, which is NULL on a row where the expression raises. So one job finds every such row."""
    java = spark._jvm.org.apache.spark.sql
    parsed = spark._jsparkSession.sessionState().sqlParser().parseExpression(f"array(({sql}\n))")
    return Column(java.classic.ExpressionUtils.column(java.catalyst.expressions.TryEval(parsed)))


def evaluated(rows, columns):
    try:
        table = rows.select(*(column.alias(name) for name, column in columns.items())).toArrow()
        return dict(zip(table.column_names, table.columns, strict=True))
    except PySparkException:
        # A constant part raised while the job was planned, and so for every row.
        if len(columns) == 1:
            return {name: pa.nulls(rows.count()) for name in columns}
        items = list(columns.items())
        return evaluated(rows, dict(items[: len(items) // 2])) | evaluated(rows, dict(items[len(items) // 2 :]))


def main(folder):
    request = json.loads((folder / "request.json").read_text())
    builder = SparkSession.builder.master("local[1]")
    spark = builder.config(map={**SETTINGS, "spark.sql.session.timeZone": request["timezone"]}).getOrCreate()
    spark.sparkContext.setLogLevel("OFF")
    rows = spark.read.parquet(str(folder / "rows.parquet"))
    accepted = []
    for at, sql in enumerate(request["expressions"]):
        try:
            column = guarded(spark, sql)
            rows.select(column)
        except PySparkException:
            continue
        accepted.append((str(at), column))
    answers = {}
    for start in range(0, len(accepted), PER_JOB):
        answers |= evaluated(rows, dict(accepted[start : start + PER_JOB]))
    table = pa.table(answers)
    with pa.ipc.new_file(folder / "answers.arrow", table.schema) as writer:
        writer.write_table(table)
    spark.stop()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
