import json
import textwrap
from decimal import Decimal
from importlib.resources import files

import jsonschema
import pytest
import yaml
from open_data_contract_standard.model import OpenDataContractStandard

from dq_assets_tests.governance.stores import listed, store
from dq_assets_tests.projects import Shop, dq, failures

STANDARD = files("open_data_contract_standard") / "schema.json"
PIPELINE = r"""
    import pandera.pandas as pa
    from datetime import date

    class Order(pa.DataFrameModel):
        id: int
        amount: float = pa.Field(gt=0, le=99.5, description="Net, in 'euros'")
        code: str = pa.Field(alias="the code", nullable=True, str_matches=r"[A-Z]\d", isin=["A1", "'"], unique=True)
        day: date = pa.Field(ge=date(2020, 1, 1))
        weight: pa.Float32 = pa.Field(nullable=True)
        who: str = pa.Field(nullable=True, str_length={"min_value": 2, "max_value": 3})

    @dq.table(name="silver.people", schema="who STRING, photo BINARY", on_schema_violation="drop")
    def people(): return "SELECT who, who AS photo FROM bronze.t"

    @dq.table(name="silver.t", schema=Order, keys="id", sequence_by="day", sensitive="who")
    @dq.governed("all")
    @dq.expect("has who: né", "who IS NOT NULL")
    @dq.expect_or_drop("odd", "who <> 'NO {object}\u2028' -- a comment")
    @dq.expect_or_fail("once", dq.unique("id", "day"))
    @dq.expect_or_quarantine("known", dq.references("who", "silver.people.who"))
    @dq.constraint("sane", "amount >= -5")
    def t(): return "SELECT * FROM bronze.t"
"""
ROWS = (
    "id,amount,the code,day,weight,who / 1,10,A1,2025-03-01,1,ann / 2,-1,x,2019-01-01,, / 3,99.6,A1,2025-03-01,2,benny"
)
THEIRS = """
    apiVersion: v3.0.2
    kind: DataContract
    id: orders
    version: 2.0
    servers: [{server: main, type: postgres}]
    schema:
      - name: t
        properties:
          - {name: id, logicalType: integer, primaryKey: true, businessName: Order number}
          - name: Land
            physicalName: country
            logicalType: string
            logicalTypeOptions: {maxLength: 3, format: hostname}
            quality:
              - {metric: invalidValues, arguments: {validValues: [NO, 010, SE]}, mustBe: 0, severity: warning}
              - {name: filled, metric: missingValues, arguments: {missingValues: [null, N/A]}, mustBeLessThan: 5}
          - name: amount
            logicalType: number
            physicalType: decimal(12,2)
            logicalTypeOptions: {minimum: 0, exclusiveMinimum: true, multipleOf: 0.05}
            quality:
              - {name: small, type: sql, query: "SELECT COUNT(*) FROM ${table} o WHERE o.${column} > 100", mustBe: 0}
              - {name: mean, type: sql, query: "SELECT avg({property}) FROM {object}", mustBeLessThan: 50}
              - {name: theirs, type: sql, query: "SELECT count(*) FROM {object} WHERE no_such(amount)", mustBe: 0}
              - {name: some, metric: nullValues, mustBeGreaterThan: 1}
        quality:
          - {name: enough, metric: rowCount, mustBeGreaterThan: 10}
          - {name: vendor, type: custom, engine: other, implementation: x}
          - {name: wish, type: text, description: It is good.}
"""


@pytest.fixture
def exported(shop):
    shop.declare(PIPELINE)
    shop.land(ROWS)
    store(shop, "light", "weight IS NULL OR weight < 2", "quarantine", tag="all")
    store(shop, "is_mail", "is_email(who)")
    result = shop.dq("rules", "export")
    assert result.status == 0, result.err
    return shop.write("contract.yaml", result.out), result.err


@pytest.mark.slow
def test_a_contract_is_valid_and_gives_the_same_rules_and_verdicts(shop, exported, tmp_path):
    file, losses = exported
    OpenDataContractStandard.from_file(str(file))
    jsonschema.validate(yaml.safe_load(file.read_text()), json.loads(STANDARD.read_text()))
    assert "they lack the function is_email" in losses and "silver.t: its query" in losses

    made = dq("init", tmp_path / "other", "--from", file, "--json", "--debug")
    assert made.status == 0, made.err
    other = Shop(tmp_path / "other")
    assert sorted(listed(other, keys="table name condition action")) == sorted(
        listed(shop, keys="table name condition action")
    )
    assert len(listed(other)) > 20 and not other.lake.exists()
    other.land(ROWS, "landing/t")
    other.land("who,photo / ann,a / benny,b", "landing/people")
    assert failures(other.update()["silver.t"]) == failures(shop.update()["silver.t"]) != {}


def test_importing_where_it_came_from_changes_nothing(shop, exported):
    before = shop.rows("system.rules", "version")
    told = shop.dq("rules", "import", exported[0], "--json").json
    assert ({rule["change"] for rule in told["rules"]}, told["not_carried"], told["files"]) == (
        {"declared", "unchanged"},
        [],
        [],
    )
    assert shop.rows("system.rules", "version") == before


def test_a_history_of_snapshots_carries_over(shop, tmp_path):
    options = {"scd_type": 2, "track_history": ["city"], "ignore_null_updates": True, "ingest": {"snapshot": True}}
    shop.silver(schema="id INT, city STRING, `a-b` INT", keys="id", sequence_by=["a-b", "id % 2"], **options)
    file = shop.write("contract.yaml", shop.dq("rules", "export").out)
    properties = yaml.safe_load(file.read_text())["schema"][-1]["properties"]
    assert [one["name"] for one in properties if one.get("primaryKey")] == ["id", "__START_AT"]
    assert dq("init", tmp_path / "other", "--from", file).status == 0
    made, own = (one.on()[1] for one in (Shop(tmp_path / "other"), shop))
    assert (made.keys, made.folding, made.named_columns) == (own.keys, own.folding, own.named_columns)
    assert sorted(rule.name for rule in made.rules) == sorted(rule.name for rule in own.rules)
    shop.silver(schema="id INT, city STRING, `a-b` INT", keys="id", sequence_by="`a-b`")
    lost = " ".join(shop.dq("rules", "import", file, "--json").json["not_carried"])
    assert all(f"{name}=" in lost for name in ("sequence_by", "scd_type", "track_history", "snapshot"))


def test_a_custom_check_is_named_as_left_behind(shop):
    shop.declare("""
        import pandera.pandas as pa
        S = pa.DataFrameSchema({"n": pa.Column(int, pa.Check(lambda n: n % 2 == 0, name="even"))})
        @dq.table(name="silver.t", schema=S)
        def t(): return "SELECT * FROM bronze.t"
        dq.check("some", on="silver.t", query="SELECT 1")
    """)
    told = shop.dq("rules", "export", "silver.t", "--out", shop.root / "c.yaml", "--json").json
    assert ['"n_even"' in told["not_carried"][0], '"some"' in told["not_carried"][1], told["rules"]] == [True, True, 2]
    assert "--force" in shop.dq("rules", "export", "--out", shop.root / "c.yaml").err


def test_another_tools_contract_gives_its_row_rules_and_names_the_rest(shop):
    shop.silver(schema="id BIGINT, country STRING, amount DOUBLE")
    shop.land("id,country,amount / 1,NO,0.15 / 1,010,0 / 2,N/A,100.01 / 3,,")
    file = shop.write("theirs.yaml", textwrap.dedent(THEIRS))
    assert shop.dq("rules", "import", file, "--dry-run").status == 0 and not (shop.lake / "system").exists()

    told = shop.dq("rules", "import", file, "--json").json

    assert [(rule["name"], rule["action"], rule["condition"]) for rule in told["rules"]] == [
        ("id_not_null", "quarantine", "id IS NOT NULL"),
        ("country_valid", "warn", "country IS NULL OR country IN ('NO', '010', 'SE')"),
        ("filled", "warn", "country NOT IN ('N/A')"),
        ("country_max_length", "quarantine", "country IS NULL OR length(country) <= 3"),
        ("small", "quarantine", "NOT coalesce(amount > 100, false)"),
        ("amount_minimum", "quarantine", "amount IS NULL OR amount > 0"),
        ("amount_multiple_of", "quarantine", "amount IS NULL OR CAST(amount AS DECIMAL(38,12)) % 0.05 = 0"),
        ("id_unique", "quarantine", "unique(id)"),
    ]
    losses = "\n".join(told["not_carried"])
    named = ["mustBeLessThan 5 rows", *map('"{}"'.format, ["mean", "theirs", "some", "enough", "vendor", "wish"])]
    assert [
        part
        for part in [*named, "businessName", "logicalTypeOptions.format", "servers", "DECIMAL(12,2)"]
        if part not in losses
    ] == []
    assert failures(shop.update()["silver.t"]) == {
        "country_valid": 1,
        "filled": 2,
        "small": 1,
        "amount_minimum": 1,
        "amount_multiple_of": 1,
        "id_unique": 1,
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: [", "c.yaml:1: This is not YAML"),
        ("- 1", "no data contract"),
        ("apiVersion: v2.2.0", "version 3"),
        ("apiVersion: v3.1.0", 'no "schema"'),
        ("apiVersion: v3.1.0\nschema: orders", 'c.yaml:2: "schema" must be a list'),
        ("apiVersion: v3.1.0\nschema: [{name: a, name: b}]", "there twice"),
        ("apiVersion: v3.1.0\nschema: [{name: a, properties: [{required: true}]}]", 'no "name"'),
        ("apiVersion: v3.1.0\nschema: [{name: a}, {name: A}]", "would both be silver.a"),
        (
            "apiVersion: v3.1.0\nschema: [{name: a, properties: [{name: _row_id, logicalType: string}]}]",
            "nothing was changed",
        ),
        ("apiVersion: v3.1.0\nschema: &a [*a]", "aliases"),
    ],
)
def test_a_faulty_contract_changes_nothing(shop, text, message):
    shop.silver()
    result = shop.dq("rules", "import", shop.write("c.yaml", text))
    assert (result.status, message in result.err) == (2, True), result.err
    assert [path.name for path in shop.root.glob("*/*")] == ["p.py"]


@pytest.mark.slow
def test_a_new_table_keeps_the_meaning_of_another_databases_contract(shop):
    contract = """
        apiVersion: v3.0.2
        schema:
          - name: people
            properties: [{name: id, physicalName: person_id, physicalType: int8, logicalType: integer}]
          - name: values
            properties:
              - {name: who, physicalType: int8, relationships: [{to: people.id}], classification: PHI}
              - {name: at, physicalType: datetime2, logicalType: date, logicalTypeOptions: {format: dd/MM/yyyy HH:mm}}
              - {name: mass, physicalType: float(53), quality: [{metric: missingValues, arguments: {missingValues: x}}]}
              - {name: day, logicalType: date, logicalTypeOptions: {format: dd/MM/yyyy, minimum: 01/02/2020}}
              - name: amount
                physicalType: numeric
                logicalTypeOptions: {minimum: -1000, exclusiveMinimum: True}
                quality:
                  - {metric: missingValues, arguments: {missingValues: [-999, N/A]}, mustBe: 0}
                  - {name: odd, metric: nullValues, arguments: {where: x}, mustBe: 0}
              - name: model
                logicalType: string
                quality:
                  - {name: filled, type: sql, query: "SELECT count(*) FROM {object} WHERE {property} = '{model}'"}
                  - {name: quoted, type: sql, query: 'SELECT count(*) FROM {object} WHERE "model" IS NULL'}
    """
    shop.silver()
    told = shop.dq("rules", "import", shop.write("c.yaml", textwrap.dedent(contract)), "--json").json
    assert [name for name in ('"odd"', '"quoted"', "DECIMAL(38,9)") if name not in str(told["not_carried"])] == []
    shop.land("person_id / 300", "landing_people")
    rows = "300,03/04/2025 10:00,12345678901234567.89,a,16777217.5,02/02/2020 / 300,,-999,{model},,"
    shop.land(f"who,at,amount,model,mass,day / {rows}", "landing_values")
    assert failures(shop.update()["silver.values"]) == {"amount_not_missing": 1, "filled": 1}
    [row] = shop.rows("silver.values")
    assert (row["who"], f"{row['at']:%m-%d %H}", row["amount"]) == (300, "04-03 10", Decimal("12345678901234567.89"))
    assert row["mass"] == 16777217.5 and "who" in shop.start().project.sensitive["silver.values"]


def test_a_views_rules_are_no_promise_about_its_reader(shop):
    view = "@dq.view(name='v')\n@dq.expect_or_drop('positive', 'n > 0')\ndef v(): return 'SELECT * FROM bronze.t'"
    shop.silver(query="SELECT -n AS n FROM v", more=view)
    told = shop.dq("rules", "export", "--json").json
    assert "n > 0" not in str(told["contract"]) and '"positive"' in told["not_carried"][0]
