"""The stored text of a constraint means in delta-rs what `make spark` saw it mean in Spark."""

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from deltalake.exceptions import DeltaError

from dq_assets.errors import ProjectError
from dq_assets.rules.constraints import constraint_text
from dq_assets.spec.fingerprints import digest
from dq_assets.storage.delta.constraint_verdicts import with_verdicts
from dq_assets.storage.delta.table import Snapshot
from dq_assets_tests.sql.engines import SUBJECT
from dq_assets_tests.sql.stored_texts import CONDITIONS, ROWS, recorded, texts


def test_a_write_and_a_query_both_give_sparks_answer(tmp_path):
    stored, answers = texts(), recorded()
    assert [line[1:] for line in answers] == list(zip(map(digest, stored), CONDITIONS, strict=True)), (
        "Run `make spark`."
    )
    rows, agreements = ROWS, []
    for at, (text, (letters, _, _)) in enumerate(zip(stored, answers, strict=True)):
        rows = rows.append_column(
            f"spark_{at}", pa.array([{"T": True, "F": False}.get(one) for one in letters], pa.bool_())
        )
        agreements.append(f"({text}) IS NOT DISTINCT FROM spark_{at}")
    checks = {f"delta.constraints.line_{at}": text for at, text in enumerate(agreements, start=1)}
    properties = {**checks, "delta.minWriterVersion": "3"}
    table = DeltaTable.create(tmp_path, rows.schema, configuration=properties, raise_if_key_not_exists=False)
    write_deltalake(table, rows, mode="append")
    found = with_verdicts(Snapshot(table), pa.schema([ROWS.field("i")]), agreements)
    assert {passed.true_count for _, verdicts in found for passed in verdicts} == {ROWS.num_rows}
    with pytest.raises(DeltaError, match="line_1`"):
        write_deltalake(table, rows.set_column(ROWS.num_columns, "spark_0", rows["spark_1"]), mode="append")


@pytest.mark.parametrize(
    "condition",
    [
        *("dt <= current_date()", "i / k > 1", "amount / 2 > 1", "amount > d", "big * big > 0", "s > 1", "dt < ts"),
        *("year(ts) = 2024", "CAST(s AS INT) > 0", "ts < '9999-12-31'", "dt > '1/2/2024'", "substring(s, -1) = 'a'"),
        *("s RLIKE '(?i)a'", r"s RLIKE r'\ba'", "s RLIKE 'a$b'", "s LIKE t", "is_json(js)", "arr = other"),
    ],
)
def test_what_the_two_would_read_differently_is_refused_with_a_way_out(condition):
    with pytest.raises(ProjectError, match="ake it an expectation"):
        constraint_text(condition, ROWS.schema, "UTC", SUBJECT)


def test_a_time_gets_the_projects_offset_and_text_is_not_a_variable():
    assert "'2023-12-31T23:00:00+00:00'" in constraint_text("ts > '2024-01-01'", ROWS.schema, "Europe/Paris", SUBJECT)
    assert constraint_text("s = '${x}'", ROWS.schema, "UTC", SUBJECT) == "`s` = replace('~{x}', '~', chr(36))"
