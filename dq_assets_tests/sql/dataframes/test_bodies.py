"""Every DataFrame body gives the answer that was recorded from real Spark, and has a draft that is like it."""

import pytest
from sqlglot import exp

from dq_assets.errors import ProjectError
from dq_assets.sql.parse.parser import parse_query, stored_tables
from dq_assets_tests.sql import engines
from dq_assets_tests.sql.dataframes.bodies import ANSWERS, answer_of, bodies, known, result_of, translated, unknown
from dq_assets_tests.sql.real_spark import REFUSED
from dq_assets_tests.sql.recorded import RAISES, differing_rows, recorded


def test_the_answers_are_those_of_spark():
    cases, spark = bodies(), recorded(ANSWERS)
    assert [body.sql for body in cases if body.key not in spark] == [], "Record these with `make spark`."
    with engines.catalog_in("UTC") as catalog:
        ours = {body: result_of(body, catalog) for body in cases}
    wrong = [body for body in cases if differing_rows(body, spark[body.key], answer_of(body, ours[body])) is not None]
    assert [(body.sql, ours[body].error) for body in wrong] == []
    assert sum(ours[body].rows is not None and not body.note for body in cases) >= 300


def outline(sql):
    tree = parse_query(sql, engines.SUBJECT)
    kinds = (exp.Join, exp.Group, exp.Qualify, exp.Limit, exp.SetOperation, exp.Window, exp.Lateral, exp.Pivot)
    return sorted(table.name for table in stored_tables(tree)), sorted(node.key for node in tree.find_all(*kinds))


@pytest.mark.slow
def test_a_draft_has_the_same_tables_and_the_same_kinds_of_step():
    spark, unlike = recorded(ANSWERS), []
    for body in bodies():
        takes_by_place = "o[0]" in body.sql or "groupBy(4)" in body.sql or "orderBy(1," in body.sql
        if spark[body.key].types == REFUSED or spark[body.key].values == RAISES or takes_by_place:
            continue
        if body.note == "refused":
            with pytest.raises(ProjectError):
                outline(translated(body, unknown).sql)
        elif outline(translated(body, unknown).sql) != outline(translated(body, known).sql):
            unlike.append(body.sql)
    assert unlike == []
