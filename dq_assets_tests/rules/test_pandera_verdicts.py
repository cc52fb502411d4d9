"""Whether a check runs as SQL or in Pandera, each row gets the verdict of `DataFrameSchema.validate`."""

from datetime import date, datetime
from decimal import Decimal

import pandas as pd
import pandera.pandas as pandera
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandera.errors import SchemaErrors

from dq_assets.engines.base import Earlier
from dq_assets.engines.catalog import Catalog, Rows
from dq_assets.engines.duckdb.across_rows import judge_whole_batch
from dq_assets.engines.duckdb.session import Session
from dq_assets.engines.verdicts import verdict_column
from dq_assets.errors import Location
from dq_assets.pipeline.plans import make_plan
from dq_assets.rules.pandera_schemas import read_pandera
from dq_assets.spec.bodies import Query
from dq_assets.spec.project import Project
from dq_assets.spec.rules import Action
from dq_assets.spec.tables import Kind, Table
from dq_assets.sql.parse.parser import Subject
from dq_assets_tests.projects import REPOSITORY, failures

Check = pandera.Check
HERE = Location("test.py", 1)
TEXTS = st.text("ab1٣É \n'%.\\😀", max_size=4)
PATTERNS = ["a", "^a$", r"\d+$", "a|b", r"[^a\d]", r"\w\s", "(?i)A", "(?!a).", r"\.", "a.b", r"\D{2}", "'", r"^\W"]
KINDS = {
    "int": ("Int64", pa.int64(), st.integers(-3, 3) | st.sampled_from([2**53 + 1, 2**53, -(2**63) + 1])),
    "float": (float, pa.float64(), st.sampled_from([-1.5, -0.0, 0.0, 0.1, 0.3, 0.1 + 0.2, 2.0, float("inf")])),
    "text": (str, pa.string(), TEXTS),
    "python text": (pd.StringDtype("python"), pa.string(), TEXTS),
    "decimal": (pandera.Decimal(6, 2), pa.decimal128(6, 2), st.decimals(-1, 1, places=2) | st.just(Decimal("0.10"))),
    "date": (pandera.Date, pa.date32(), st.dates(date(2025, 1, 1), date(2025, 1, 4))),
    "time": (pd.Timestamp, pa.timestamp("us"), st.sampled_from([datetime(2025, 1, 1, hour) for hour in range(4)])),
}


@st.composite
def cases(draw):
    kind = draw(st.sampled_from(list(KINDS)))
    values = KINDS[kind][2]
    bounds = values | st.sampled_from([0.1, 1, 0.5]) if kind in ("int", "float", "decimal") else values
    low, high = sorted(draw(st.lists(values, min_size=2, max_size=2, unique=True)))
    members = st.lists(values, max_size=3)
    checks = [
        *(getattr(Check, name)(draw(bounds)) for name in ("eq", "ne", "gt", "ge", "lt", "le")),
        Check.in_range(low, high, draw(st.booleans()), draw(st.booleans())),
        Check.isin(draw(members)),
        Check.notin(draw(members)),
        Check(lambda column: column >= high, name="vector"),
        Check(lambda value: value != low, element_wise=True, name="each"),
    ]
    if "text" in kind:
        checks += [method(draw(st.sampled_from(PATTERNS))) for method in (Check.str_matches, Check.str_contains)]
        checks += [method(draw(TEXTS)) for method in (Check.str_startswith, Check.str_endswith)]
        checks.append(
            Check.str_length(min_value=draw(st.integers(0, 2)), max_value=draw(st.none() | st.integers(2, 3)))
        )
    missing = st.none() | st.just(float("nan")) if kind == "float" else st.none()
    return kind, checks, draw(st.booleans()), [low, high, *draw(st.lists(values | missing, max_size=12))]


def our_failures(schema, rows):
    """Each rule's failing positions, and the names of the rules that SQL did not judge."""
    contract = read_pandera(schema, Action.WARN, Subject("schema", HERE), HERE, "")
    table = Table(
        "a.t", Kind.MATERIALIZED, Query("SELECT * FROM a.rows", HERE), HERE, (), None, contract.columns, contract.rules
    )
    project = Project("p", REPOSITORY, REPOSITORY, "UTC", "main", None, 30, {table.name: table})
    with Session("UTC") as session:
        plan = make_plan(Catalog(session, project, {"a.rows": Rows.in_memory(rows)}), table, None)
        judged = judge_whole_batch(plan.catalog, table, plan.judged, plan.layout, Earlier())
        verdicts = pa.Table.from_batches(list(judged.batches)).to_pydict()
    failing = {
        rule.name: {row for row, passed in enumerate(verdicts[verdict_column(at)]) if not passed}
        for at, rule in enumerate(table.rules)
    }
    return {name: rows for name, rows in failing.items() if rows}, {table.rules[at].name for at in plan.judged.pending}


def panderas_failures(schema, frame):
    try:
        schema.validate(frame, lazy=True)
    except SchemaErrors as found:
        names = {"not_nullable": "not_null", "field_uniqueness": "unique"}
        failing = {
            f"v_{names.get(error.check) if isinstance(error.check, str) else error.check.name}": set(
                error.failure_cases["index"]
            )
            for error in found.schema_errors
        }
        return {name: rows for name, rows in failing.items() if rows}
    return {}


@pytest.mark.slow
@settings(max_examples=60)
@given(cases())
def test_each_row_gets_panderas_own_verdict(case):
    kind, checks, nullable, values = case
    dtype, arrow_type, _ = KINDS[kind]
    column = pandera.Column(dtype, checks, nullable=nullable, unique=True, report_duplicates="exclude_first")
    schema = pandera.DataFrameSchema({"v": column})
    frame = pd.DataFrame({"v": pd.Series(values, dtype=column.dtype.type)})
    stored = pa.array(values, arrow_type)
    stored = stored.cast(pa.timestamp("us", "UTC")) if kind == "time" else stored
    assert our_failures(schema, pa.table({"v": stored}))[0] == panderas_failures(schema, frame)


def test_built_in_checks_run_as_sql_and_custom_ones_in_pandera():
    borrowed = Check(lambda column: column < 0, name="greater_than")
    text_checks = [
        Check.str_matches(r"^\d{5}$"),
        Check.isin(["a"]),
        Check.str_length(1, 5),
        Check.str_contains("(?=a)"),
    ]
    schema = pandera.DataFrameSchema(
        {
            "n": pandera.Column(int, [Check.ge(0), Check.in_range(0, 9), borrowed]),
            "s": pandera.Column(str, text_checks),
        },
        checks=Check(lambda frame: frame["n"] < frame["s"].str.len(), name="short"),
    )
    failing, in_pandera = our_failures(schema, pa.table({"n": [1, 2], "s": ["12345", "a"]}))
    assert in_pandera == {"n_greater_than", "s_str_contains", "short"}
    assert (failing["n_greater_than"], failing["short"]) == ({0, 1}, {1})


MODEL = """
    import pandas as pd, pandera.pandas as pa

    class Row(pa.DataFrameModel):
        id: int
        email: str = pa.Field(unique=True, nullable=True)
        n: float = pa.Field(gt=0, nullable=True)
        {}

    @dq.table(name="silver.t", schema=Row{})
    def t(): return "SELECT * FROM bronze.t"
"""


def test_uniqueness_keeps_the_first_row_that_is_written_across_batches(shop):
    shop.declare(MODEL.format("", ', keys="id"'))
    shop.land("id,email,n / 1,a,-1 / 2,a,1 / 3,a,1 / 4,, / 5,,")
    shop.update()
    shop.land("id,email,n / 2,a,2 / 6,a,1")
    shop.update()
    assert shop.rows("silver.t", "id n") == [(2, 2.0), (4, None), (5, None)]
    assert shop.held("id _failed_rules") == [(1, ["n_greater_than"]), (3, ["email_unique"]), (6, ["email_unique"])]


@pytest.mark.parametrize(("body", "cause"), [("column.mean() > 5", "whole batch"), ("column.nope()", "AttributeError")])
@pytest.mark.duckdb_only("only Pandera runs its check")
def test_a_check_that_blames_no_row_fails_the_batch(shop, body, cause):
    shop.declare(MODEL.format(f'@pa.check("n")\n        def big(cls, column): return {body}', ""))
    shop.land("id,email,n / 1,a,1")
    silver = shop.run()["silver.t"]
    assert (silver.status, failures(silver)) == ("failed", {"n_big": 1}) and cause in str(silver.error)


@pytest.mark.duckdb_only("only Pandera runs its check")
def test_a_check_with_raise_warning_only_warns(shop):
    shop.declare(
        MODEL.format('@pa.check("n", raise_warning=True)\n        def big(cls, column): return column > 5', "")
    )
    shop.land("id,email,n / 1,a,1")
    assert failures(shop.update()["silver.t"]) == {"n_big": 1} and shop.rows("silver.t", "id") == [1]


def test_a_row_that_one_unique_rule_holds_takes_no_value_from_another(shop):
    shop.declare(MODEL.format("code: int = pa.Field(unique=True)", ""))
    shop.land("id,email,n,code / 1,a,,1 / 2,a,,2 / 3,b,,2 / 4,c,,2 / 5,c,,3")
    shop.update()
    assert (shop.rows("silver.t", "id"), shop.held("id")) == ([1, 3, 5], [2, 4])
