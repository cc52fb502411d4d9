"""`read_files` and Auto Loader infer types, which lose nothing and stay as they are."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from dq_assets.errors import ProjectError
from dq_assets.pipeline.ingestion.recall import recall_deliveries
from dq_assets.pipeline.runs import Request
from dq_assets.pipeline.validation.project import validate
from dq_assets.quarantine.replay import replay_table
from dq_assets.spec.types import sql_name, storable
from dq_assets.testing import run_table
from dq_assets_tests.projects import failures, files_with


def declare(shop, options="", more="", head=""):
    read = f"SELECT * FROM STREAM read_files('landing'{options and ', '}{options})"
    shop.write("pipelines/p.sql", f"CREATE STREAMING TABLE silver.t {head} AS {read};\n{more}")


def land_json(shop, name, *records):
    lines = (one if isinstance(one, str) else json.dumps(one) for one in records)
    shop.write(f"landing/{name}.json", "".join(f"{line}\n" for line in lines))


def types_of(schema):
    own = (field for field in schema if not field.name.startswith("_"))
    return {field.name: sql_name(storable(field.type)).replace("`", "") for field in own}


def stored_types(shop, name="silver.t"):
    return types_of(pa.schema(shop.delta(name).schema().to_arrow()))


def validated_types(shop, name="silver.t"):
    found = {}
    assert validate(shop.start(), further=lambda schemas, _: found.update(schemas)).errors == []
    return types_of(found[name])


def open_reasons(shop):
    return [reason for reason, status in shop.held("_reason _status") if status == "open"]


IN_CSV = {
    "small": ("1|-2147483648", "INT"),
    "large": ("1|2147483648", "BIGINT"),
    "huge": ("1|9223372036854775808", "DECIMAL(38,0)"),
    "vast": (f"1|{'9' * 39}", "STRING"),
    "fraction": ("1|0.30000000000000004", "DOUBLE"),
    "scientific": ("1.5|2e10", "DOUBLE"),
    "long": ("0.5|1.2345678901234567891", "DECIMAL(38,19)"),
    "mixed": ("0.5|9007199254740993", "DECIMAL(38,1)"),
    "tiny": ("1|1e-999", "STRING"),
    "zip": ("12345|01234", "STRING"),
    "phone": ("+4712345678|+4787654321", "STRING"),
    "truth": ("true|FALSE", "BOOLEAN"),
    "letter": ("t|f", "STRING"),
    "day": ("2025-01-31|", "DATE"),
    "time": ("2025-01-31|2025-01-31T10:00:00Z", "TIMESTAMP"),
    "nanoseconds": ("2025-01-31 10:00:00.123456789|", "STRING"),
    "unclear": ("03/04/2025|25/04/2025", "STRING"),
    "unreal": ("2025-01-31|2025-02-30", "STRING"),
    "brackets": ("[1]|[2]", "STRING"),
    "empty": ("|", "STRING"),
}


def test_the_types_of_csv_are_seen_before_any_run_and_lose_nothing(shop):
    declare(shop)
    rows = zip(*(values.split("|") for values, _ in IN_CSV.values()), strict=True)
    shop.land(" / ".join(map(",".join, [IN_CSV, *rows])))
    expected = {name: dtype for name, (_, dtype) in IN_CSV.items()}
    assert validated_types(shop) == expected and not shop.lake.exists()
    shop.update()
    assert stored_types(shop) == expected and set(stored_types(shop, "silver.t_files").values()) == {"STRING"}
    last = shop.rows("silver.t")[1]
    assert [last[name] for name in ("huge", "fraction", "long", "zip", "time")] == [
        *(Decimal(2**63), 0.1 + 0.2, Decimal("1.2345678901234567891"), "01234"),
        datetime(2025, 1, 31, 10, tzinfo=UTC),
    ]
    del expected["empty"]
    recorded = shop.rows("system.conventions", "path column_name convention")
    assert {name: dtype for path, name, dtype in recorded if path is None} == expected


def test_json_nests_and_its_strings_stay_strings(shop):
    items = "SELECT id, address.city, item.price FROM silver.t LATERAL VIEW explode(items) AS item"
    declare(shop, more=f"CREATE MATERIALIZED VIEW gold.t AS {items}")
    land_json(
        shop,
        "a",
        '{"id": 1, "code": "7", "day": "2025-01-31", "ok": true, "address": {"city": "Oslo", "zip": "0150"}, '
        '"items": [{"price": 2}, {"price": 0.1234567890123456789}], "any": 1, "by": {"al@example.com": 1}}',
        '{"id": 2, "address": {"CITY": "Bern", "floor": null}, "items": [], "any": {"a": 1.50}, "text": "{}"}',
    )
    expected = {
        **{"id": "BIGINT", "code": "STRING", "day": "STRING", "ok": "BOOLEAN"},
        **{"address": "STRUCT<city: STRING, floor: STRING, zip: STRING>"},
        **{"items": "ARRAY<STRUCT<price: DECIMAL(38,19)>>", "any": "STRING", "by": "STRING", "text": "STRING"},
    }
    assert validated_types(shop) == expected
    shop.update()
    assert stored_types(shop) == expected
    assert shop.rows("gold.t", "id city price") == [(1, "Oslo", Decimal("0.1234567890123456789")), (1, "Oslo", 2)]
    assert [(row["address"]["city"], row["any"]) for row in shop.rows("silver.t")][1] == ("Bern", '{"a":1.50}')


@pytest.mark.slow
def test_a_later_value_that_does_not_fit_is_held_until_its_hint_is_given(shop):
    below = "CREATE STREAMING TABLE gold.t AS SELECT id, n FROM STREAM silver.t"
    declare(shop, more=below)
    shop.land("id,n,code,x,ok / 1,5,12,0.5,true")
    shop.update()
    shop.land("id,n,code,x,ok / 2,5.5,1,1,true / 3,6,007,1,true / 4,7,1,0.12345678901234567891,false / 5,8,1,1,y")
    shop.land("id,n,code,x,ok / 6,9,2,2,false")
    assert failures(shop.update()["silver.t"]) == dict.fromkeys(["n_type", "code_type", "x_type", "ok_type"], 1)
    hints = [reason.split('"')[1] for reason in open_reasons(shop)]
    assert hints == ["code STRING", "n DOUBLE", "ok STRING", "x DECIMAL(38,20)"]
    before = stored_types(shop)
    shop.replay()
    shop.update(full_refresh=True)
    assert (stored_types(shop), shop.rows("gold.t", "id"), len(open_reasons(shop))) == (before, [1, 6], 4)
    declare(shop, f"schemaHints => '{', '.join(hints)}'", below)
    assert "dq run silver.t" in str(replay_table(*shop.on(), Request()).error)
    shop.update()
    assert shop.rows("gold.t", "id n") == [(1, 5), (2, 5.5), (3, 6), (4, 7), (5, 8), (6, 9)]
    assert (shop.rows("silver.t", "code")[0], open_reasons(shop), shop.differences()) == ("007", [], [])


@pytest.mark.slow
def test_a_held_value_can_be_repaired_and_a_hint_of_the_same_type_takes_leading_zeros(shop):
    declare(shop)
    land_json(shop, "a", {"id": 1, "n": 1})
    shop.update()
    land_json(shop, "b", {"id": 2, "n": "007"}, {"id": 3, "n": "three"})
    shop.update()
    shop.repair("id = 3", "n = 3")
    shop.replay()
    declare(shop, "schemaHints => 'n BIGINT'")
    shop.update()
    assert shop.rows("silver.t", "id n") == [(1, 1), (2, 7), (3, 3)]


@pytest.mark.slow
def test_columns_and_fields_that_come_later_are_added_as_a_rebuild_would_have_them(shop):
    declare(shop, more="CREATE STREAMING TABLE gold.t AS SELECT * FROM STREAM silver.t")
    land_json(shop, "a", {"id": 1, "n": None, "at": {"x": 1}, "all": [{"a": 1}]})
    shop.update()
    land_json(shop, "b", {"id": 2, "n": 2, "at": {"y": [True], "x": 2}, "all": [{"b": "c"}], "new": 1.5})
    assert validated_types(shop)["at"] == "STRUCT<x: BIGINT, y: ARRAY<BOOLEAN>>"
    assert [outcome.counts.written for outcome in shop.update().values()] == [1, 1, 1]

    def rows():
        return [{name: row[name] for name in row if name[0] != "_"} for row in shop.rows("gold.t")]

    expected = [
        {"id": 1, "n": None, "at": {"x": 1, "y": None}, "all": [{"a": 1, "b": None}], "new": None},
        {"id": 2, "n": 2, "at": {"x": 2, "y": [True]}, "all": [{"a": None, "b": "c"}], "new": 1.5},
    ]
    assert (rows(), shop.differences()) == (expected, [])
    shop.update(full_refresh=True)
    assert rows() == expected


@pytest.mark.slow
@pytest.mark.parametrize("options", ["", "schemaEvolutionMode => 'none'"])
def test_a_part_that_is_empty_at_first_gets_the_type_that_it_would_have_in_one_batch(shop, options):
    declare(shop, options, "CREATE STREAMING TABLE gold.t AS SELECT * FROM STREAM silver.t")
    land_json(shop, "a", {"id": 1, "at": {"x": None, "in": {}, "odd": {}}, "all": [], "tags": {}})
    shop.update()
    land_json(shop, "b", {"id": 2, "at": {"x": None}, "all": [{"n": None}]})
    shop.update()
    land_json(shop, "c", {"id": 3, "at": {"x": 1, "in": {"y": 2}, "odd": 3}, "all": [{"n": 1.5}], "tags": {"a": True}})
    shop.update()
    assert stored_types(shop, "gold.t") == {
        **{"id": "BIGINT", "all": "ARRAY<STRUCT<n: DOUBLE>>", "tags": "STRUCT<a: BOOLEAN>"},
        "at": "STRUCT<in: STRUCT<y: BIGINT>, odd: STRING, x: BIGINT>",
    }
    assert [row["all"] for row in shop.rows("gold.t")] == [[], [{"n": None}], [{"n": 1.5}]]
    assert shop.differences() == []


@pytest.mark.slow
def test_a_value_that_does_not_fit_keeps_no_other_row_from_adding_a_field(shop):
    declare(shop)
    land_json(shop, "a", {"id": 1, "at": {"x": 1}})
    shop.update()
    land_json(shop, "b", {"id": 2, "at": "home"}, {"id": 3, "at": {"y": 2}}, {"id": 4, "at": {"al@example.com": 1}})
    shop.update()
    assert [row["at"] for row in shop.rows("silver.t")] == [{"x": 1, "y": None}, {"x": None, "y": 2}]


@pytest.mark.slow
def test_json_has_its_keys_in_the_order_of_their_names_so_that_a_union_fits(shop):
    reads = " UNION ALL ".join(f"SELECT * FROM read_files('{name}')" for name in "ab")
    shop.write("pipelines/p.sql", f"CREATE MATERIALIZED VIEW t AS {reads}")
    shop.write("a/1.json", '{"to": {"y": 2, "x": 1}, "from": {"x": 3, "y": 4}}')
    shop.write("b/1.json", '{"from": {"y": 4, "x": 3}, "to": {"x": 1, "y": 2}}')
    shop.update()
    assert shop.rows("main.t") == [{"from": {"x": 3, "y": 4}, "to": {"x": 1, "y": 2}}] * 2


@pytest.mark.slow
def test_hints_reach_into_a_column(shop):
    hints = "at.since DATE, later INT, tags MAP<STRING, INT>, who STRUCT<age: TINYINT>"
    declare(shop, f"schemaHints => '{hints}'")
    record = {"at": {"since": "2025-01-31", "x": 1}, "all": [{"n": 1}], "tags": {"a": 1}, "who": {"is": "Al", "age": 7}}
    land_json(shop, "a", record)
    shop.update()
    land_json(shop, "b", {"all": [{"n": 1.5}]}, {"at": {"since": "soon"}}, {"who": {"age": 300}})
    assert failures(shop.update()["silver.t"]) == {"all_type": 1, "at_type": 1, "who_type": 1}
    assert 'add "all.element.n DOUBLE" to schemaHints' in open_reasons(shop)[0]
    declare(shop, f"schemaHints => '{hints}, all.element.n DOUBLE'")
    shop.update()
    first, second = shop.rows("silver.t")
    assert (first["at"], first["tags"], first["later"]) == ({"since": date(2025, 1, 31), "x": 1}, [("a", 1)], None)
    assert (first["who"], second["all"]) == ({"age": 7, "is": "Al"}, [{"n": 1.5}])


@pytest.mark.slow
def test_a_new_field_is_held_where_the_schema_may_not_grow(shop):
    declare(shop, "schemaEvolutionMode => 'rescue', primitivesAsString => true, rescuedDataColumn => 'extra'")
    land_json(shop, "a", {"id": 1, "at": {"x": 1}})
    shop.update()
    land_json(shop, "b", {"id": 2, "new": 1}, {"id": 3, "at": {"y": 1}})
    shop.update()
    assert shop.rows("silver.t", "id extra") == [("1", None), ("2", '{"new":"1"}')]
    assert '"at.y STRING"' in shop.rows("quarantine.silver_t_typed", "_reason")[0]


@pytest.mark.slow
def test_a_recall_undoes_only_what_its_file_settled(shop):
    declare(shop)
    shop.land("id,n,x / 1,5,1")
    shop.land("id,n,x / 2,wrong,1.5")
    shop.update()
    shop.land("id,n,x / many,6,1")
    shop.update()
    recall_deliveries(shop.start(), "002.csv", "wrong", undo=False)
    shop.update()
    assert (stored_types(shop), shop.rows("silver.t", "n")) == ({"id": "INT", "n": "INT", "x": "DOUBLE"}, [5])
    recall_deliveries(shop.start(), "002.csv", "right", undo=True)
    shop.update()
    assert (shop.rows("silver.t", "id n"), shop.differences()) == ([(1, "5"), (2, "wrong")], [])


@pytest.mark.slow
def test_a_query_sees_the_types_and_a_column_list_converts_the_text_itself(shop):
    read = "FROM STREAM read_files('landing', dateFormat => 'dd/MM/yyyy')"
    sql = f"""
        CREATE STREAMING TABLE a AS SELECT n DIV 2 AS half, day, year, _rescued_data {read} WHERE _rescued_data IS NULL;
        CREATE STREAMING TABLE b (price STRING, n) AS SELECT * {read};
        CREATE MATERIALIZED VIEW c AS SELECT * FROM read_files('landing');
    """
    shop.write("pipelines/p.sql", sql)
    shop.land("n,price,day / 5,1.50,03/04/2025", "landing/year=2025")
    shop.update()
    assert shop.rows("main.a", "half day year _rescued_data") == [(2, date(2025, 4, 3), 2025, None)]
    assert shop.rows("main.b", "price n") == [("1.50", 5)]
    assert shop.rows("main.c", "price day") == [(1.5, "03/04/2025")]


@pytest.mark.parametrize(
    ("read", "dtype"),
    [
        ("read_files('landing', inferColumnTypes => false)", "STRING"),
        ("read_files('landing', schema => 'n STRING')", "STRING"),
        ("cloud_files('landing', 'csv')", "STRING"),
        ("cloud_files('landing', 'csv', map('cloudFiles.inferColumnTypes', 'true'))", "INT"),
        ("cloud_files('landing', 'csv', map('inferSchema', 'true', 'cloudFiles.format', 'csv'))", "INT"),
    ],
)
def test_which_reads_infer(shop, read, dtype):
    shop.write("pipelines/p.sql", f"CREATE STREAMING TABLE silver.t AS SELECT * FROM STREAM {read}")
    shop.land("n / 1")
    assert validated_types(shop) == {"n": dtype}


def test_text_in_parquet_stays_text_and_a_nested_hint_needs_inference(shop):
    declare(shop)
    shop.land_parquet(code=["1"], n=[1.5])
    assert validated_types(shop) == {"code": "STRING", "n": "DOUBLE"}
    declare(shop, "inferColumnTypes => false, schemaHints => 'at.x INT'")
    with pytest.raises(ProjectError, match="set inferColumnTypes to true"):
        shop.start()


@pytest.mark.slow
def test_a_sensitive_value_is_in_no_record_of_the_types(shop):
    declare(shop, head="TBLPROPERTIES ('dq.sensitive' = 'pin')")
    land_json(shop, "a", {"id": 1, "pin": {"n": 1}})
    shop.update()
    land_json(shop, "b", {"id": 2, "pin": {"n": "s3cret"}})
    assert failures(shop.update()["silver.t"]) == {"pin_type": 1}
    assert files_with(shop.lake / "system", "s3cret") + files_with(shop.lake / "_dq", "s3cret") == []


@pytest.mark.slow
def test_a_table_of_text_takes_up_types_and_gives_them_up_with_no_file_loaded_again(shop):
    below = "CREATE STREAMING TABLE gold.t AS SELECT * FROM STREAM silver.t"
    declare(shop, "inferColumnTypes => false", below)
    file = shop.land("id,n / 1,1.50")
    shop.update()
    file.unlink()
    declare(shop, more=below)
    for command in (["recall", file.name], ["forget", "gold.t", "--where", "true"]):
        assert "First run: dq run silver.t" in shop.dq(*command, "--dry-run").err
    assert "First run: dq run silver.t" in shop.dq("trace", "gold.t", "--where", "id = 1").err
    assert "First run: dq run silver.t" in str(replay_table(*shop.on(), Request()).error)
    shop.update()
    assert shop.rows("gold.t", "id n") == [(1, 1.5)]
    declare(shop, "inferColumnTypes => false", below)
    assert "add WHERE true" in str(shop.run()["silver.t"].error)
    script = shop.root / "pipelines/p.sql"
    script.write_text(script.read_text().replace("false)", "false) WHERE true"))
    shop.update(full_refresh=True)
    assert (shop.rows("gold.t", "id n"), shop.differences()) == ([("1", "1.50")], [])


def test_a_unit_test_infers_from_its_mock_rows(shop):
    declare(shop, head="(CONSTRAINT even EXPECT (n DIV 2 * 2 = n) ON VIOLATION DROP ROW)")
    result = run_table("silver.t", {"silver.t_files": [{"n": "1"}, {"n": "2"}]}, project=shop.root)
    assert result.written == [{"n": 2}]


def test_a_column_s_first_values_and_their_recall_change_the_types_downstream(shop):
    declare(shop, more="CREATE STREAMING TABLE gold.s AS SELECT id, coalesce(n, 0) AS c FROM STREAM(silver.t)")
    for name, line in {"1": "1,", "2": "2,9"}.items():
        shop.write(f"landing/{name}.csv", f"id,n\n{line}\n")
        shop.update()
    assert (stored_types(shop, "gold.s")["c"], shop.rows("gold.s", "id c")) == ("INT", [(1, 0), (2, 9)])
    recall_deliveries(shop.start(), "2.csv", "wrong", undo=False)
    shop.update()
    assert (stored_types(shop)["n"], shop.rows("gold.s", "id c")) == ("STRING", [(1, 0)])
    assert shop.differences() == []


def test_json_that_was_loaded_as_text_keeps_what_may_have_been_strings(shop):
    declare(shop, "inferColumnTypes => false")
    land_json(shop, "1", {"version": "1.10", "size": {"n": 1}, "tags": [1]})
    shop.update()
    declare(shop)
    [warning] = validate(shop.start()).warnings
    assert '"size" goes from' in warning and '"tags" goes from' in warning
    land_json(shop, "2", {"version": "1.1"})
    assert "types" in shop.update()["silver.t_files"].notes[0]
    assert shop.rows("silver.t", "version") == ["1.1", "1.10"]
    assert stored_types(shop) == {"version": "STRING", "size": "STRUCT<n: BIGINT>", "tags": "ARRAY<BIGINT>"}
