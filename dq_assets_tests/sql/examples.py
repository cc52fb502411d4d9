"""Runs the examples that the installed Spark gives for its own functions, there and here."""

import argparse
import pickle
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from dq_assets_tests.sql import engines
from dq_assets_tests.sql.compare import described
from dq_assets_tests.sql.real_spark import Result, Spark, real_spark
from dq_assets_tests.sql.recorded import Case, answer_of, rows_of

LEAST_SHARE = 0.85
LEFT_OUT = {
    "sketches": r"(hll|kll|theta|tuple)_\w+|approx_top_k\w*|count_min_sketch",
    "geometry": r"st_\w+",
    "chance": r"rand|randn|random|randstr|shuffle|uniform|uuid",
    "the clock": r"current_(date|time|timestamp)|curdate|now|localtime|localtimestamp|unix_timestamp(?=\(\))",
    "the session": r"current_\w+|session_user|user|version|collations|sql_keywords|python_worker_logs",
    "files and partitions": r"input_file_\w+|spark_partition_id|monotonically_increasing_id",
    "Java reflection": r"java_method|reflect|try_reflect",
}
"""An example is left out if it calls one of these, or if a SET statement before it has changed a setting."""
IN_ANY_ORDER = r"\b(collect_set|collect_union|(listagg|string_agg)\(DISTINCT)\b"
WITH_A_TIE = r"\bmode\(\w+, false\)"
"""Spark may give any of the values that are as frequent."""
_LEFT_OUT = re.compile(rf"(?i)\b({'|'.join(LEFT_OUT.values())})(\(|;?$)")


def examples_in(description: str) -> list[str]:
    found, is_as_usual = [], True
    for sql in re.findall(r"(?ms)^\s*> (.*?);[ \t]*$", description.partition("Examples:")[2]):
        if sql.upper().startswith("SET "):
            is_as_usual = False
        elif is_as_usual and not _LEFT_OUT.search(sql):
            found.append(sql)
    return found


def ask(spark: Spark) -> dict[str, Result]:
    """Spark's result for each example that it can run by itself."""
    names = spark.queries(["SHOW SYSTEM FUNCTIONS"], {})[0].rows[0].to_pylist()
    names = [name for name in names if not _LEFT_OUT.match(name)]
    descriptions = spark.queries([f"DESCRIBE FUNCTION EXTENDED `{name}`" for name in names], {})
    texts = ("\n".join(one.rows[0].to_pylist()) for one in descriptions if one.rows)
    sqls = list(dict.fromkeys(sql for text in texts for sql in examples_in(text)))
    results = _as_expressions(spark, sqls)
    others = [sql for sql in sqls if sql not in results]
    results |= zip(others, spark.queries(others, {}), strict=True)
    return {sql: results[sql] for sql in sqls if results[sql].types}


def _as_expressions(spark: Spark, sqls: Iterable[str]) -> dict[str, Result]:
    """Most select one value, and Spark computes many of those in one job."""
    plain = [
        sql for sql in sqls if re.fullmatch(r"(?is)SELECT (?!.*\b(FROM|explode|inline|stack|json_tuple))\w+\(.*\)", sql)
    ]
    plain = [sql for sql in plain if not re.search(r"(?i)explode|\),\s*\w+\(", sql)]
    results = spark.expressions([sql[len("SELECT ") :] for sql in plain], pa.table({"_row": [1]}))
    return {
        sql: Result(one.types, pa.table([one.rows[0][0].values], ["c0"]))
        for sql, one in zip(plain, results, strict=True)
        if one.rows and one.rows[0][0].is_valid
    }


def agree(sql: str, theirs: Result, ours: Result) -> bool:
    case = Case(sql)
    if re.search(WITH_A_TIE, sql):
        return theirs.types == ours.types and ours.rows is not None
    if re.search(IN_ANY_ORDER, sql) and theirs.rows and ours.rows and theirs.types == ours.types:
        return _in_order(rows_of(case, theirs)) == _in_order(rows_of(case, ours))
    return answer_of(case, theirs) == answer_of(case, ours)


def _in_order(rows: Sequence[tuple]) -> list[list]:
    return [[sorted(cell, key=repr) if isinstance(cell, tuple | str) else cell for cell in row] for row in rows]


def compare(results: Mapping[str, Result]) -> bool:
    """Whether enough run, and none differs."""
    with engines.catalog_in("UTC", tables={}) as catalog:
        ours = {sql: engines.query_result(catalog, sql) for sql in results}
    refused = [sql for sql in results if ours[sql].types is None]
    differing = [sql for sql in results if sql not in refused and not agree(sql, results[sql], ours[sql])]
    for sql in refused:
        print(f"Refused: {' '.join(sql.split())[:200]}\n    {ours[sql].error[:200]}")
    for sql in differing:
        print("Differs:", "\n".join(described(Case(sql), results[sql], ours[sql])))
    run = len(results) - len(refused)
    print(f"Of Spark's {len(results)} examples, {run} run ({run / len(results):.1%}), and {len(differing)} differ.")
    return run >= LEAST_SHARE * len(results) and not differing


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", help="an interpreter that has PySpark, unless DQ_SPARK is set")
    parser.add_argument("--cache", type=Path, help="a file outside the repository, to keep Spark's results in")
    parser.add_argument("--only", default="", help="a regex for the examples to compare")
    options = parser.parse_args()
    if options.cache and options.cache.exists():
        results = pickle.loads(options.cache.read_bytes())
    else:
        with real_spark(options.python) as spark:
            results = ask(spark)
        if options.cache:
            options.cache.write_bytes(pickle.dumps(results))
    return not compare({sql: result for sql, result in results.items() if re.search(options.only, sql)})


if __name__ == "__main__":
    sys.exit(main())
