"""Each mistake names its file and line, and a fix. The code of a case starts on line 3."""

import pytest

from dq_assets.declare.loader import load_project
from dq_assets.errors import ProjectError
from dq_assets.pipeline.validation.project import validate


def table(query="SELECT * FROM bronze.t", *rules, kind="table", name="silver.t", options=""):
    decorators = "".join(f"@dq.{rule}\n" for rule in rules)
    return f"@dq.{kind}(name={name!r}, {options})\n{decorators}def t(): return {query!r}\n"


def ruled(*rules, **keywords):
    return table("SELECT * FROM bronze.t", *rules, **keywords)


MODEL = "import pandera.pandas as pa\nS = pa.DataFrameSchema({{'amount': pa.Column({})}})\n" + table(options="schema=S")
MISTAKES = {
    "unknown table": (table("SELECT * FROM bronze.tt"), 4, 'Did you mean "bronze.t"?'),
    "Lakeflow's flows": ("dq.create_streaming_table('t')", 3, "from pyspark import pipelines"),
    "unique inside SQL": ("f\"a AND {dq.unique('id')}\"", 3, "stands, alone"),
    "no schema named": (table("SELECT * FROM t"), 4, 'Did you mean "bronze.t"?'),
    "unknown column": (
        '@dq.table\ndef t():\n    return """\n SELECT id,\n amout FROM bronze.t"""',
        7,
        'mean "amount"?',
    ),
    "bad SQL": (
        '@dq.table\ndef t():\n    return """SELECT id\n FROM bronze.t WHERE (id"""',
        6,
        "dq-assets cannot read",
    ),
    "not a query": (table("DROP TABLE bronze.t"), 4, "one SELECT"),
    "file in a query": (table("SELECT * FROM read_csv('x.csv')"), 4, "dq.ingest"),
    "unknown function": (table("SELECT nope(id) AS x FROM bronze.t"), 4, "nope"),
    "two columns of a name": (table("SELECT id, amount AS ID FROM bronze.t"), 4, "two columns"),
    "reserved column": (table("SELECT id AS _status FROM bronze.t"), 4, "Rename it"),
    "unknown column in a rule": (ruled('expect("r", "amout > 0")'), 4, 'Did you mean "amount"?'),
    "bad rule": (ruled('expect("r", "amount >")'), 4, "dq-assets cannot read"),
    "two statements in a rule": (ruled('expect("r", "true; DROP TABLE x")'), 4, "one SQL condition"),
    "subquery in a rule": (ruled('expect("r", "id IN (SELECT id FROM bronze.t)")'), 4, "subquery"),
    "file in a rule": (ruled("""expect("r", "read_text('x') IS NULL")"""), 4, "dq.ingest"),
    "aggregate in a rule": (ruled('expect("r", "sum(amount) > 0")'), 4, "dq.check"),
    "Python's and": (ruled('expect("r", dq.is_email("id") and "id > 0")'), 4, '"is_email(`id`) AND ..."'),
    "Python's |": (ruled('expect("r", "id > 0" | dq.is_url("id"))'), 4, "do not combine"),
    "unique or unique": (ruled('expect("r", dq.unique("id") or dq.unique("amount"))'), 4, "stands, alone"),
    "bad option of a condition": (ruled('expect("r", dq.is_ip_address("id", version=5))'), 4, "Give 4 or 6"),
    "duplicate rule": (ruled('expect("r", "true")', 'expect_or_drop("r", "true")'), 5, "p.py:4. Rename one."),
    "rules with one slug": (ruled('expect("café ok", "true")', 'expect("cafe_ok", "true")'), 5, "in Dagster"),
    "built-in check's name": (ruled('expect("gate", "true")'), 4, "built-in"),
    "two lambdas": (MODEL.format("int, [pa.Check(lambda s: s > 0), pa.Check(lambda s: s < 9)]"), 5, "name="),
    "a default": (MODEL.format("int, default=0"), 5, "in the query"),
    "decimal mark": (table(options="schema='id INT', decimal=';'"), 3, "'.' or ','"),
    "option for no column": (table(options="schema='id INT', decimal={'idd': ','}"), 3, 'mean "id"'),
    "option with no schema": (table(options="day_first=True"), 3, "schema="),
    "minutes for months": (table(options="schema='id DATE', formats='dd/mm/yyyy'"), 3, "mm is minutes"),
    "cycle": (table("SELECT * FROM silver.u") + table("SELECT * FROM silver.t", name="silver.u"), 3, "cycle"),
    "declared twice": (table() + table(), 5, "already declared at pipelines/p.py:3"),
    "reserved schema": (table(name="system.t"), 3, "reserved"),
    "quarantines collide": (table(name="a_b.c") + table(name="a.b_c"), 5, "quarantine.a_b_c"),
    "path in a name": (table(name="../x.y"), 3, "cannot name a table"),
    "unknown argument": (table(options="kyes=['id']"), 3, "keys"),
    "row filter": (table(options="row_filter='x'"), 3, 'no argument "row_filter"'),
    "unknown key": (table(options="keys='idd'"), 3, 'Did you mean "id"?'),
    "bad mode": (table(options="on_new_columns='drop'"), 3, "'rescue'"),
    "bad type": (table(options="schema='id INTEGR'"), 3, 'cannot be read at "INTEGR"'),
    "column that the query lacks": (table(options="schema='id INT, amout INT'"), 3, 'Did you mean "amount"?'),
    "bad rate": (ruled("quarantine(max_rate=5)"), 4, "less than or equal to 1"),
    "bad age": (ruled("quarantine(replay_at_age='soon')"), 4, '"24h"'),
    "rules with no table": ('@dq.expect("r", "true")\ndef t(): return "SELECT 1"', 3, "@dq.table"),
    "parameter with no input": ("@dq.table\ndef t(rows): return rows", 3, "inputs="),
    "Python syntax": ("def t(:", 3, "SyntaxError"),
    "aggregate": (table("SELECT sum(amount) AS s FROM bronze.t"), 4, "materialized_view"),
    "window": (table("SELECT rank() OVER (ORDER BY id) AS r FROM bronze.t"), 4, "window"),
    "inner limit": (table("WITH a AS (SELECT id FROM bronze.t LIMIT 1) SELECT * FROM a"), 4, "LIMIT"),
    "union": (table("SELECT id FROM bronze.t UNION SELECT id FROM bronze.t"), 4, "UNION"),
    "right join": (table("SELECT a.id FROM bronze.t a RIGHT JOIN bronze.t b USING (id)"), 4, "RIGHT JOIN"),
    "stream from a view": (
        table(kind="materialized_view") + table("SELECT * FROM silver.t", name="a.u"),
        5,
        "replaced",
    ),
    "check on nothing": ('dq.check("c", on="silver.t", query="SELECT 1")', 3, "not a stored table"),
    "check reads a descendant": (
        table() + 'dq.check("c", on="bronze.t", blocking=True, query="SELECT * FROM silver.t")',
        5,
        "non-blocking",
    ),
    "unknown column in a check": (
        'dq.check("c", on="bronze.t", query="SELECT amout FROM bronze.t")',
        3,
        'mean "amount"?',
    ),
}


def first_mistake(shop):
    try:
        return validate(shop.start()).errors[0]
    except ProjectError as error:
        return str(error)


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_in_a_pipeline(shop, name):
    code, line, words = MISTAKES[name]
    shop.land("id,amount / 1,2")
    shop.declare(code)
    message = first_mistake(shop)
    assert message.startswith(f"pipelines/p.py:{line}: ") and words in message, message
    assert not (shop.root / "lake").exists()


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("name: a\nstorag: x", 'dq.yaml:2: The key "storag" is unknown. Did you mean "storage"?'),
        ("storage: x", 'dq.yaml:1: The key "name" is missing.'),
        ("name: a\n\ntimezone: Mars", 'dq.yaml:3: "timezone" must be an IANA time zone'),
        ("name: a\nname: b", 'dq.yaml:2: The key "name" is given twice.'),
        ("name: a\nschedule: * * * * *", "dq.yaml:2: This is not valid YAML"),
        ("", "dq.yaml:1: The file must hold keys and values"),
    ],
)
def test_a_mistake_in_dq_yaml(shop, config, expected):
    shop.write("dq.yaml", config)
    assert first_mistake(shop).startswith(expected)


def test_warnings(shop):
    shop.declare(table("SELECT id FROM bronze.t", r"""expect("r", r"id RLIKE '\d'")""", options="cluster_by=['id']"))
    warnings = " ".join(load_project(shop.root).warnings)
    assert "reads as d" in warnings and "cluster_by= tunes Spark" in warnings


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (ruled("""expect("r", '"id" IS NOT NULL')"""), "backticks"),
        (ruled('expect("r", "id != NULL")'), "IS NOT NULL"),
        ("KEPT = dq.expect('a', 'true')\ndq.constraint('r', 'id > 0')\n" + table(), "4: dq.constraint(...) is on no"),
        ("@dq.view\n@dq.expect('r', 'true')\ndef v(): return 'SELECT 1'", "no table reads the view main.v"),
    ],
)
def test_what_is_valid_but_likely_wrong_gets_a_warning(shop, code, words):
    shop.declare(code)
    [warning] = load_project(shop.root).warnings
    assert warning.startswith("pipelines/p.py:") and words in warning


def test_decorators_stack_in_any_order_and_files_may_import_each_other(shop):
    shop.write("pipelines/a.py", "import dq_assets as dq\nfrom z import RULE\n" + table(name="a.a"))
    shop.write("pipelines/z.py", "import dq_assets as dq\nRULE = 'id > 0'\n" + table(name="a.z"))
    shop.declare(
        "import a\nfrom z import RULE\n@dq.expect('r', RULE)\n@dq.table\ndef Plain(): return 'SELECT * FROM a.z'"
    )
    tables = load_project(shop.root).tables
    assert set(tables) == {"bronze.t", "a.a", "a.z", "main.plain"}
    assert [rule.name for rule in tables["main.plain"].rules] == ["r"]
