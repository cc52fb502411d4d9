"""`dq validate` in CI, where no file has landed."""

import pytest

SCHEMA = "id INT, amount DECIMAL(12,2), day DATE"


def declare(
    shop, silver="SELECT * FROM bronze.t", gold="SELECT sum(amount) AS s FROM silver.t", rule="id > 0", **options
):
    more = f"@dq.materialized_view(name='gold.g')\ndef g(): return {gold!r}\n"
    shop.silver(f"expect('r', {rule!r})", query=silver, schema=SCHEMA, more=more, **options)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"silver": "SELECT *, no_such_function(x) AS y FROM bronze.t"}, "which dq-assets does not support"),
        ({"gold": "SELECT hll_sketch_agg(id) FROM silver.t"}, "which dq-assets does not support"),
        ({"gold": "SELECT upper(id, 2) FROM silver.t"}, "wrong number of arguments"),
        ({"silver": "SELECT DISTINCT ON (id) * FROM bronze.t"}, "DISTINCT"),
        ({"gold": "SELECT sum(amout) FROM silver.t"}, 'Did you mean "amount"?'),
        ({"gold": "SELECT sum(amout) FROM silver.t", "on_new_columns": "add"}, 'Did you mean "amount"?'),
        ({"gold": "SELECT s.total FROM silver.t s JOIN bronze.t b ON s.id = b.id"}, 'the column "total"'),
        ({"rule": "amout > 0", "on_new_columns": "add"}, 'Did you mean "amount"?'),
        ({"gold": "SELECT region FROM silver.t"}, 'the column "region"'),
        (
            {
                "gold": "SELECT region FROM silver.t",
                "silver": "SELECT id, amount, day FROM bronze.t",
                "on_new_columns": "add",
            },
            '"region"',
        ),
        ({"silver": "SELECT id, amount FROM bronze.t"}, 'has the column "day", which the query does not return'),
        ({"gold": "SELECT size(day) FROM silver.t", "silver": "SELECT id, amount, day FROM bronze.t"}, "(DATE)"),
    ],
)
def test_a_mistake_is_found(shop, given, words):
    declare(shop, **given)
    result = shop.dq("validate")
    assert result.status == 2 and words in " ".join(result.err.split())


def test_what_may_be_right_is_valid_and_the_unchecked_tables_are_named(shop):
    silver = "SELECT t.*, item.sku, upper(region) AS r FROM bronze.t t LATERAL VIEW explode(items) AS item"
    declare(
        shop,
        silver,
        "SELECT country, sum(amount) AS s FROM silver.t GROUP BY country",
        "country <> ''",
        on_new_columns="add",
    )
    result = shop.dq("validate", "--json")
    assert (result.status, result.json["unchecked"]) == (0, ["silver.t", "gold.g"])
    assert all(any(name in line for line in result.json["warnings"]) for name in ("silver.t", "gold.g"))


def test_a_table_whose_inputs_are_declared_is_checked_in_full(shop):
    declare(shop)
    assert shop.dq("validate", "--json").json["unchecked"] == ["silver.t"]


def test_a_qualified_star_over_a_table_whose_columns_are_not_known(shop):
    shop.silver(query="SELECT t.* FROM (SELECT b.* FROM bronze.t b) t")
    assert shop.dq("validate").status == 0
