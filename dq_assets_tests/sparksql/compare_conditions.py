"""Records real Spark's answers to the corpus, and compares them with ours as rules and in queries.

Its one argument is an interpreter that has PySpark. With none, it compares with the answers last recorded.
"""

import subprocess
import sys

from dq_assets.engines.session import Session
from dq_assets.errors import DqError
from dq_assets.rules.conditions import parse_condition
from dq_assets.sparksql.parsing import DqSpark
from dq_assets.sparksql.ready_made import READY_MADE
from dq_assets_tests.sparksql.awkward import ROWS
from dq_assets_tests.sparksql.corpus import CONDITIONS, SUBJECT, query_answers, record, recorded, rule_verdicts
from dq_assets_tests.sparksql.differences import DIFFERING, REFUSALS, faults
from dq_assets_tests.sparksql.real_spark import ask_spark


def for_spark(condition: str) -> str:
    is_ready_made = condition.partition("(")[0] in READY_MADE
    return parse_condition(condition, SUBJECT).sql(DqSpark) if is_ready_made else condition


def main(python: str | None = None) -> int:
    if python:
        version = subprocess.check_output([python, "-c", "import pyspark; print(pyspark.__version__)"], text=True)
        answers = ask_spark(list(map(for_spark, CONDITIONS)), ROWS, python)
        record(dict(zip(CONDITIONS, answers, strict=True)), version.strip())
    spark, verdicts, found = recorded(), rule_verdicts(CONDITIONS), {}
    with Session("UTC") as session:
        for condition in CONDITIONS:
            problems = [f"rule: {fault}" for fault in faults(condition, spark[condition], verdicts[condition])]
            ours = query_answers(condition, spark[condition], session)
            if not (condition in REFUSALS and isinstance(ours, DqError)):
                problems += [f"query: {fault}" for fault in faults(condition, spark[condition], ours)]
            if problems:
                found[condition] = list(dict.fromkeys(problems))
                print(*found[condition][:3], sep="\n")
    agreeing = set(CONDITIONS) - {*REFUSALS, *DIFFERING, *found}
    print(
        f"{len(CONDITIONS)} conditions on {ROWS.num_rows} rows: {len(agreeing)} agree, {len(REFUSALS)} are refused, "
        f"{len(DIFFERING)} differ by design, {len(found)} are wrong."
    )
    return bool(found)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
