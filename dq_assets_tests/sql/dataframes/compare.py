"""Puts DataFrame bodies to real Spark, records its answers, and shows where dq-assets has others."""

import argparse
import sys

from dq_assets.process_state import borrowed_process
from dq_assets_tests.sql import engines
from dq_assets_tests.sql.compare import described
from dq_assets_tests.sql.dataframes.bodies import ANSWERS, SHOP, answer_of, bodies, result_of
from dq_assets_tests.sql.real_spark import real_spark
from dq_assets_tests.sql.recorded import differing_rows, record, recorded


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", help="an interpreter that has PySpark, unless DQ_SPARK is set")
    parser.add_argument("--anew", action="store_true", help="ask again what is recorded")
    options, cases = parser.parse_args(), bodies()
    with borrowed_process, real_spark(options.python) as spark, engines.catalog_in("UTC") as catalog:

        def asked(some):
            return dict(zip(some, spark.frames([body.program for body in some], SHOP), strict=True))

        known = {} if options.anew else recorded(ANSWERS)
        new = asked([body for body in cases if body.key not in known])
        answers = {body.key: known.get(body.key) or answer_of(body, new[body]) for body in cases}
        record(ANSWERS, answers, spark.version)
        ours = {body: result_of(body, catalog) for body in cases}
        wrong = [one for one in cases if differing_rows(one, answers[one.key], answer_of(one, ours[one])) is not None]
        for body, theirs in asked(wrong).items():
            print(*described(body, theirs, ours[body]), sep="\n")
            if list(theirs.names) != list(ours[body].names):
                print(f"    names in Spark: {theirs.names}\n    names here:     {ours[body].names}")
    agreeing = sum(ours[body].rows is not None and answers[body.key] == answer_of(body, ours[body]) for body in cases)
    print(f"Of {len(cases)} bodies, {agreeing} have Spark's rows. {len(wrong)} are not as their notes say.")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
