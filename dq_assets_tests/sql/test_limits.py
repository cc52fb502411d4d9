"""SQL that is long or deep gets its answer with work in line with its text, or is refused by a stated limit."""

import re
import sys
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest
from sqlglot import TokenType

from dq_assets.declare.loader import load_project
from dq_assets.engines.catalog import Catalog
from dq_assets.errors import ProjectError
from dq_assets.rules.conditions import compile_condition
from dq_assets.rules.constraints import constraint_text
from dq_assets.sql.duckdb.python_calls import define_calls
from dq_assets.sql.parse import limits
from dq_assets.sql.parse.parser import DqSpark
from dq_assets.sql.ready_made_rules import READY_MADE
from dq_assets_tests.sql.awkward import ROWS
from dq_assets_tests.sql.large_queries import (
    LONG,
    NESTED,
    ROW,
    SUBJECT,
    answers,
    listed,
    nested,
    steps,
    translated,
)
from dq_assets_tests.sql.recorded import FILES, GENERATED, cases_in


@pytest.fixture
def any_length(monkeypatch):
    monkeypatch.setattr("dq_assets.sql.spark.refusals._LONGEST", 10**9)


def test_a_cluster_is_refused_an_expression_that_grows_long_but_not_one_that_was_written_so():
    with pytest.raises(ProjectError, match="over 300,000 characters"):
        translated(LONG["sum"](136)[0], True)
    assert (
        len(translated(f"SELECT i IN ({', '.join(map(str, range(10**8, 10**8 + 30_000)))}) FROM t", True, ROWS))
        > 300_000
    )


def calls_of(work):
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1

    before = sys.gettrace()
    sys.settrace(count)
    try:
        work()
    finally:
        sys.settrace(before)
    return calls


@pytest.mark.parametrize("name", LONG)
def test_a_long_query_gives_its_answer(name):
    sql, answer = LONG[name](40)
    assert answers(sql) == [answer]


@pytest.mark.slow
@pytest.mark.parametrize("name", LONG)
@pytest.mark.parametrize("for_cluster", [False, True])
@pytest.mark.usefixtures("any_length")
def test_four_times_the_text_takes_about_four_times_the_calls(name, for_cluster):
    translated(LONG[name](2)[0], for_cluster)
    short, long = (calls_of(lambda n=n: translated(LONG[name](n)[0], for_cluster)) for n in (34, 136))
    assert long < 5.5 * short


@pytest.mark.parametrize("form", NESTED)
def test_a_form_nested_in_itself_gives_its_answer(form):
    innermost, answer = NESTED[form]
    assert answers(f"SELECT {nested(form, innermost, 18)} FROM t") == [answer]


@pytest.mark.slow
@pytest.mark.parametrize("form", NESTED)
def test_duckdb_does_not_multiply_a_nested_form_either(form):
    with duckdb.connect() as database:
        database.from_arrow(ROW).create("t")
        queries = [translated(f"SELECT {nested(form, NESTED[form][0], levels)} FROM t") for levels in (8, 16)]
        define_calls(database, " ".join(queries), set())
        short, long = (database.execute("SELECT json_serialize_plan(?)", [sql]).fetchone()[0] for sql in queries)
    assert long.startswith('{"error":false')
    assert len(long) < 5 * len(short)


def calls_in_the_corpus():
    """Each function that was put to Spark, with each argument that is a column there, as a form to nest."""
    forms = {}
    for condition in (case.sql for name in FILES if name != GENERATED for case in cases_in(name) if not case.is_query):
        tokens, opened = DqSpark().tokenize(condition), []
        for at, token in enumerate(tokens):
            if token.token_type is TokenType.L_PAREN:
                opened.append((tokens[at - 1], []))
            elif opened and token.token_type is not TokenType.STRING and token.text in ROWS.column_names:
                opened[-1][1].append(token)
            elif token.token_type is TokenType.R_PAREN:
                name, columns = opened.pop()
                for position, column in enumerate(columns if re.match(r"\w+\(", condition[name.start :]) else ()):
                    call = f"{condition[name.start : column.start]}@{condition[column.end + 1 : token.end + 1]}"
                    form = f"if({call} IS NULL, NULL, {column.text})"
                    if call.count("@") == 1 and name.text.lower() not in READY_MADE:
                        forms.setdefault((name.text.lower(), position), (form, column.text))
    return forms


@pytest.mark.slow
@pytest.mark.usefixtures("any_length")
def test_no_function_is_multiplied_by_nesting():
    """On a cluster each level that can fail also has a test of its own, over the levels within it."""
    forms, multiplied, refused = calls_in_the_corpus(), [], set()
    for (name, _), (form, column) in forms.items():
        for for_cluster in (False, True):
            try:
                translated(f"SELECT {nested(form, column, 1)} FROM t", for_cluster, ROWS)
            except ProjectError:
                continue
            try:
                short, long = (
                    translated(f"SELECT {nested(form, column, n)} FROM t", for_cluster, ROWS) for n in (4, 8)
                )
            except ProjectError:
                refused.add(name)
                break
            if len(long) > (16 * 200_000 if for_cluster else 4 * len(short)):
                multiplied.append((form, for_cluster))
    assert len(forms) > 200
    assert multiplied == []
    assert refused <= {"aggregate"}, "Only there does the corpus nest in the body of a lambda."


def aliases(count):
    return f"SELECT i AS a0, {listed('a<< + a<< AS a#', count, ', ')} FROM t"


PAST_A_LIMIT = {
    "a sum": (lambda: LONG["sum"](2000)[0], "nested over the limit of 400 levels"),
    "NOTs": (lambda: f"SELECT {'NOT ' * 5000} true FROM t", "nested over the limit of 400 levels"),
    "CASEs": (lambda: f"SELECT {nested('CASE WHEN true THEN @ END', 'i', 500)} FROM t", "limit of 400 levels"),
    "a type": (lambda: f"SELECT CAST(i AS {nested('ARRAY<@>', 'INT', 410)}) FROM t", "limit of 400 levels"),
    "brackets": (lambda: f"SELECT {nested('(@)', 'i', 101)} FROM t", "brackets nested over the limit of 100"),
    "subqueries": (lambda: nested("SELECT i FROM (@)", "t", 500), "brackets nested over the limit of 100"),
    "characters": (lambda: f"SELECT '{'x' * 2_000_000}' FROM t", "over the limit of 2,000,000 characters"),
    "tokens": (lambda: LONG["IN"](1000)[0], "over the limit of 3,000 names, values and signs"),
    "structs": (lambda: steps("SELECT struct(i AS a, i AS b) AS i FROM c<<", 40), "limit of 50,000 fields"),
    "a ready-made condition": (
        lambda: f"SELECT {nested('is_email(string(@))', 's', 30)} FROM t",
        "limit of 1,000,000 terms",
    ),
    "lambdas": (lambda: f"SELECT {nested('transform(array(i), x -> @)', 'x', 15)} FROM t", "lambdas.* limit of 14"),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_past_a_limit_a_query_is_refused(name, monkeypatch):
    sql, cause = PAST_A_LIMIT[name]
    if name == "tokens":
        monkeypatch.setattr(limits, "MOST_TOKENS", 3000)
    with pytest.raises(ProjectError, match=f"^The query .*{cause}"):
        answers(sql())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sql", "answer"),
    [
        LONG["sum"](limits.DEEPEST),
        (f"SELECT {nested('abs(@)', 'i', limits.DEEPEST_BRACKETS)} FROM t", 1),
        (f"SELECT {nested('nullif(@, 2)', 'i', limits.DEEPEST_BRACKETS)} FROM t", 1),
        (f"SELECT {' + '.join(['(' + listed('i', 50, ' + ') + ')'] * 40)} FROM t", 2000),
        (f"SELECT i FROM t WHERE {listed('i = #', 2000, ' OR ')}", 1),
        LONG["concatenation"](2000),
        (f"SELECT sum(v) FROM ({listed('SELECT 1 AS v', 1200, ' UNION ALL ')})", 1200),
        (f"SELECT a30 FROM ({aliases(30)})", 2**30),
        (f"SELECT {nested('try_divide(sum(d), @)', '1', 40)} FROM t", 1),
        LONG["columns"](500),
        LONG["WITH"](200),
        (f"SELECT t200.i FROM t t0 {listed('LEFT JOIN t t# ON t#.i = t0.i', 200, ' ')}", 1),
        (f"SELECT t60.i FROM t t0 {listed('JOIN t t# ON t#.i = t<<.i', 60, ' ')}", 1),
    ],
    ids=lambda value: str(value)[:24],
)
def test_within_the_limits_a_query_runs(sql, answer):
    assert answers(sql) == [answer]


def test_a_long_chain_keeps_its_order():
    guarded = " AND ".join(["i > 0"] * 40 + ["i <> 1"] + ["1 / (i - 1) > 0"] * 40)
    assert answers(f"SELECT {guarded} FROM t") == [False]
    assert answers(
        f"SELECT {nested('(i > 0 AND (@ AND i <> 1 AND 1 / (i - 1) > 0 OR i + 1 < 0))', 'true', 9)} FROM t"
    ) == [False]
    ones = listed("SELECT 1 AS v", 40, " UNION ALL ")
    assert answers(f"SELECT count(*) FROM (SELECT 1 AS v UNION SELECT 1 EXCEPT SELECT 2 UNION ALL {ones})") == [41]
    assert answers(f"SELECT count(*) FROM ({ones} UNION SELECT 1 UNION ALL {ones})") == [41]


@pytest.mark.parametrize("levels", range(1, 9))
def test_text_is_compared_as_a_number_at_every_level_of_nullif(levels):
    rows = pa.table({"num": ["1.0", "1.4", "3e0"]})
    assert answers(f"SELECT nullif({nested('nullif(@, 3)', 'num', levels)}, 1) FROM t", rows) == [None, "1.4", None]


def test_nested_decimals_keep_their_places():
    assert answers(f"SELECT {nested('if(i < 0, wide, @ + 0)', 'rate', 18)} FROM t") == [Decimal("0.1234")]


def test_rules_and_constraints_have_the_same_limits():
    with pytest.raises(ProjectError, match="limit of 400 levels"):
        compile_condition(f"{listed('i', 2000, ' + ')} > 0", ROW.schema, SUBJECT)
    with pytest.raises(ProjectError, match="limit of 400 levels"):
        constraint_text(f"{listed('d', 2000, ' + ')} > 0", ROW.schema, "UTC", SUBJECT)
    with pytest.raises(ProjectError, match="limit of 1,000,000 characters"):
        form = f"CASE @ WHEN '{'a' * 5000}' THEN 'b' WHEN 'b' THEN 'c' END"
        constraint_text(f"{nested(form, 's', 30)} = 'a'", ROW.schema, "UTC", SUBJECT)


def declare_views(shop, query, count):
    views = listed(f"CREATE TEMPORARY VIEW v# AS {query};", count, "\n")
    first, last = "CREATE TEMPORARY VIEW v0 AS SELECT id FROM bronze.t;", f"SELECT count(*) AS n FROM v{count}"
    shop.ingest()
    shop.write("pipelines/views.sql", f"{first}\n{views}\nCREATE MATERIALIZED VIEW gold.n AS {last};")


def test_a_view_is_compiled_once_however_often_it_is_read(shop, monkeypatch):
    compiled, view_rows = [], Catalog.view_rows
    monkeypatch.setattr(Catalog, "view_rows", lambda *given: compiled.append(given[1].name) or view_rows(*given))
    declare_views(shop, "SELECT id FROM v<< UNION ALL SELECT id FROM v<<", 5)
    shop.land("id / 1")
    shop.update()
    assert shop.rows("gold.n")[0]["n"] == 32
    assert compiled.count("main.v0") == compiled.count("main.v5") > 0


@pytest.mark.parametrize(
    ("query", "count", "cause"),
    [
        ("SELECT id FROM v<< UNION ALL SELECT id FROM v<<", 40, "over the limit of 2,000 times"),
        ("SELECT id FROM v<<", 100, "nested over the limit of 100 levels"),
    ],
)
def test_views_that_stand_for_too_much_are_refused_when_the_project_loads(shop, query, count, cause):
    declare_views(shop, query, count)
    with pytest.raises(ProjectError, match=rf"views\.sql:\d+: The query of \S+ reads temporary views {cause}"):
        load_project(shop.root)


def test_parameters_cannot_double_without_end(shop, monkeypatch):
    monkeypatch.setattr(limits, "MOST_CHARACTERS", 5000)
    shop.write("pipelines/a.sql", "SET p0 = 1;\n" + listed("SET p# = ${p<<} + ${p<<};", 40, "\n"))
    with pytest.raises(ProjectError, match=r"a\.sql:\d+: With its parameters filled in, this statement is over"):
        load_project(shop.root)
