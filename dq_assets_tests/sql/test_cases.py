"""Every case and every generated query gives the answer that was recorded from real Spark."""

import pytest

from dq_assets.errors import ProjectError
from dq_assets.sql.analysis import calls as analysis_calls
from dq_assets.sql.functions import calls, table
from dq_assets_tests.sql import engines
from dq_assets_tests.sql.generator import ZONES
from dq_assets_tests.sql.real_spark import REFUSED
from dq_assets_tests.sql.recorded import FILES, GENERATED, RAISES, answer_of, cases_in, differing_rows, recorded

CHUNKS = [(name, part, parts) for name in FILES for parts in [8 if name == GENERATED else 1] for part in range(parts)]


@pytest.mark.parametrize(("name", "part", "parts"), CHUNKS)
def test_the_answers_are_those_of_spark(name, part, parts):
    cases, spark = cases_in(name)[part::parts], recorded(name)
    assert [case.sql for case in cases if case.key not in spark] == [], "Record these with `make spark`."
    ours = engines.results(cases)
    wrong = [case for case in cases if differing_rows(case, spark[case.key], answer_of(case, ours[case])) is not None]
    assert [(case.sql, ours[case].error) for case in wrong] == []


def test_the_generated_queries_are_many_and_most_have_rows():
    cases, spark = set(cases_in(GENERATED)), recorded(GENERATED)
    answers = [spark[case.key] for case in cases]
    assert sum(answer.types != REFUSED for answer in answers) >= 2000
    assert {case.zone for case in cases} == set(ZONES)
    assert sum(answer.values == RAISES for answer in answers) < 0.03 * len(cases)
    assert sum(answer.values.startswith("0:") for answer in answers) < 0.2 * len(cases)


def test_each_entry_of_the_table_is_chosen_by_a_case_that_spark_answers(monkeypatch):
    chosen, proven, resolved = [], set(), calls.resolved

    def noting(*given):
        entry, arguments = resolved(*given)
        chosen.append(id(entry))
        return entry, arguments

    for module in (calls, analysis_calls):
        monkeypatch.setattr(module, "resolved", noting)
    for name in set(FILES) - {GENERATED}:
        spark = recorded(name)
        answered = {key for key, answer in spark.items() if answer.types != REFUSED}
        for case in (one for one in cases_in(name) if one.key in answered or one.note == "lenient"):
            chosen.clear()
            try:
                engines.analyze(case)
            except ProjectError:
                # Some entries are there only to say why they are refused.
                proven.update(chosen[-1:] if case.note == "refused" else ())
            else:
                proven.update(chosen)
    entries = {id(entry): entry.signature for own in table().values() for entry in own if "user" not in entry.traits}
    assert not (unproven := [signature for key, signature in entries.items() if key not in proven]), "\n".join(unproven)
