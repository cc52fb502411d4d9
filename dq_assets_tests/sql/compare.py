"""Puts cases to real Spark, records its answers, and shows where dq-assets has others."""

import argparse
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from dq_assets.sql.parse.dialect import DqSpark
from dq_assets.sql.ready_made_rules import READY_MADE
from dq_assets_tests.sql import engines
from dq_assets_tests.sql.real_spark import REFUSED, Result, Spark, real_spark
from dq_assets_tests.sql.recorded import (
    FILES,
    Case,
    answer_of,
    cases_in,
    cells_of,
    differing_rows,
    record,
    recorded,
    rows_of,
)
from dq_assets_tests.sql.tables import TABLES

SHOWN = 4
ONLY_ON_DUCKDB = "may not give the same on Spark"


def for_spark(sql: str) -> str:
    is_ready_made = sql.partition("(")[0] in READY_MADE
    return DqSpark().parse(sql)[0].sql(DqSpark) if is_ready_made else sql


def spark_results(spark: Spark, cases: Sequence[Case]) -> dict[Case, Result]:
    found = {}

    def lot(case):
        return case.zone, case.is_query

    for (zone, are_queries), own in groupby(sorted(cases, key=lot), lot):
        own = list(own)
        sqls = [for_spark(case.sql) for case in own]
        results = spark.queries(sqls, TABLES, zone) if are_queries else spark.expressions(sqls, TABLES["t"], zone)
        found |= zip(own, results, strict=True)
    return found


def described(case: Case, spark: Result, ours: Result) -> Iterator[str]:
    yield f"{case.sql}" + f"  [{case.zone}]" * (case.zone != "UTC")
    if case.note == "refused":
        yield "    is no longer refused"
    if spark.types != ours.types or spark.error or ours.error:
        yield f"    Spark: {spark.types} {spark.error[:250]}\n    here:  {ours.types} {ours.error[:400]}"
    if spark.rows is None or ours.rows is None:
        return
    if case.is_query:
        theirs, mine = (Counter(map(repr, rows_of(case, one))) for one in (spark, ours))
        yield f"    only in Spark: {[*(theirs - mine).elements()][:SHOWN]}"
        yield f"    only here: {[*(mine - theirs).elements()][:SHOWN]}"
        return
    rows, used = differing_rows(case, answer_of(case, spark), answer_of(case, ours)), set(re.findall(r"\w+", case.sql))
    given = TABLES["t"].select([name for name in TABLES["t"].column_names if name in used] or ["n"]).to_pylist()
    theirs, mine = (["raises" if cell is None else repr(cell[0]) for cell in cells_of(one)] for one in (spark, ours))
    lines = dict.fromkeys(
        f"    {given[at] if used & given[at].keys() else ''}: {theirs[at]} in Spark, {mine[at]} here"
        for at in rows or ()
    )
    yield from (line[:400] for line in list(lines)[:SHOWN])


def compare(name: str, cases: Sequence[Case], spark: Spark, options: argparse.Namespace) -> int:
    """Returns how many are wrong."""
    known = {} if options.anew else recorded(name)
    asked = spark_results(spark, [case for case in cases if case.key not in known])
    answers = {case.key: known.get(case.key) or answer_of(case, asked[case]) for case in cases}
    if asked or list(answers) != list(known):
        record(name, answers, spark.version)
    cases = [case for case in cases if re.search(options.only, case.sql)]
    ours = engines.results(cases, options.cluster)
    local = [case for case in cases if ONLY_ON_DUCKDB in ours[case].error]
    run = [case for case in cases if case not in local]
    wrong = [case for case in run if differing_rows(case, answers[case.key], answer_of(case, ours[case])) is not None]
    for case, theirs in spark_results(spark, wrong[: options.most]).items():
        print(*described(case, theirs, ours[case]), sep="\n")
    for case in local if options.refusals else ():
        print(f"{case.sql}: {ours[case].error.partition(', which')[0]}")
    invalid = sum(answers[case.key].types == REFUSED for case in run)
    refused = sum(ours[case].types is None and answers[case.key].types != REFUSED for case in cases)
    agreeing = len(run) - len(wrong) - sum(ours[case].types is None and case not in wrong for case in run)
    differing = sum(ours[case].types is not None for case in wrong)
    print(
        f"{name}: of {len(cases)} cases, {agreeing} agree, {refused} are refused here alone and {differing} differ. "
        f"Spark refuses {invalid}. {len(wrong)} are not as their notes say."
    )
    return len(wrong)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", default=FILES, help="names in the folder cases")
    parser.add_argument("--python", help="an interpreter that has PySpark, unless DQ_SPARK is set")
    parser.add_argument("--anew", action="store_true", help="ask again what is recorded")
    parser.add_argument("--cluster", help="the address of a cluster to run on, in place of DuckDB")
    parser.add_argument("--refusals", action="store_true", help="list what the cluster is refused")
    parser.add_argument("--only", default="", help="a regex for the cases to compare")
    parser.add_argument("--most", type=int, default=40, help="how many wrong cases to show")
    options = parser.parse_args()
    with real_spark(options.python) as spark:
        return bool(sum(compare(name, cases_in(name), spark, options) for name in options.files))


if __name__ == "__main__":
    sys.exit(main())
