"""Expressions that DuckDB would answer differently, with Spark's answers."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from dq_assets.engines.catalog import Catalog, Rows
from dq_assets.engines.session import Session
from dq_assets.errors import DataError, DqError
from dq_assets.sparksql.parsing import Subject
from dq_assets.spec.project import Project
from dq_assets_tests.projects import REPOSITORY

ROW = pa.table({"Text": ["1.5"], "id": ["9007199254740993"], "n": [25], "arr": [[7, 8]], "nan": [float("nan")]})
SUBJECT = Subject("The query", None)


def evaluate(expression, rest=""):
    project = Project("p", REPOSITORY, REPOSITORY, "UTC", "main", None, 30, {})
    with Session("UTC") as session:
        output = Catalog(session, project, {"main.t": Rows.in_memory(ROW)}).query(
            f"SELECT {expression} FROM t {rest}", SUBJECT
        )
        return session.read(output.sql, SUBJECT).column(0)[0].as_py()


@pytest.mark.parametrize(
    ("expression", "spark"),
    [
        ("'it''s'", "it's"),
        *((f"try_cast('{text}' AS INT)", None) for text in ("1.5", "1e3", "0x1F")),
        ("CAST(1.5D AS INT)", 1),
        ("CAST(1.255 AS DECIMAL)", Decimal(1)),
        (r"'a_b' LIKE 'a\_b'", True),
        (r"'axb' LIKE 'a\_b'", False),
        ("arr[0]", 7),
        ("isnan(CAST(NULL AS DOUBLE))", False),
        ("weekday(DATE '2024-03-10')", 6),
        ("dayofweek(DATE '2024-03-10')", 1),
        ("try_cast('2024/03/10' AS DATE)", None),
        ("regexp_replace('abab', '(a)', '<$1>')", "<a>b<a>b"),
        ("trim('\u00a0a ')", "\u00a0a"),
        ("text > 1", True),
        ("text * 2", 3.0),
        ("sum(text)", 1.5),
        ("id = 9007199254740992", False),
        ("length(n)", 2),
        ("date_add('2024-01-03', 1)", date(2024, 1, 4)),
        ("to_timestamp('2024-01-01T10:00', \"yyyy-MM-dd'T'HH:mm\")", datetime(2024, 1, 1, 10, tzinfo=UTC)),
        ("try_divide(1, 0)", None),
        ("try_to_timestamp(text, 'dd/MM/yyyy')", None),
        ("try_to_timestamp(text)", None),
        ("try_to_timestamp('25/03/2025', 'dd/MM/yyyy')", datetime(2025, 3, 25, tzinfo=UTC)),
        ("7 DIV 2", 3),
        ("datediff('2024-01-03', '2024-01-01')", 2),
    ],
)
def test_an_expression_means_what_it_does_in_spark(expression, spark):
    assert evaluate(expression) == spark


def test_a_filter_keeps_its_meaning_when_pushed_into_the_scan():
    assert evaluate("count(*)", "WHERE nan > 0 AND text IN ('1.5', 'x') AND text LIKE '1%'") == 1


@pytest.mark.parametrize(
    "expression",
    [
        *("7 / (n - 25)", "7 % (n - 25)", "7 DIV (n - 25)", "CAST(text AS INT)", "text::INT", "int(text)"),
        *("date(text)", "to_date(text)", "to_date(text, 'dd/MM/yyyy')", "to_timestamp(text)", "year(text)"),
        *("to_timestamp(text, 'dd/MM/yyyy')", "date_format(text, 'yyyy')", "datediff(text, text)", "boolean(text)"),
    ],
)
def test_a_value_that_does_not_fit_is_an_error_and_not_null(expression):
    with pytest.raises(DataError, match="stopped at a value"):
        evaluate(expression)


def test_a_session_cannot_reach_files(tmp_path):
    (tmp_path / "secret.csv").write_text("a\n1\n")
    with Session("UTC") as session, pytest.raises(DqError, match="disabled"):
        session.read(f"SELECT * FROM read_csv('{tmp_path}/secret.csv')", SUBJECT)
