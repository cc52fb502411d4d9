"""A lake with a little of everything that a fault could lose, and what it must have before and after one more file."""

from dq_assets.maintenance.recovery.steps import recover

GOLD = '@dq.materialized_view(name="gold.g")\ndef g(): return "SELECT id, amount FROM silver.t"'
HEADER = "op;id;seq;amount"
BEFORE = [(1, "1.50"), (2, "20.00"), (5, "5.00"), (6, "6.25"), (8, "8.00")]
AFTER = [(1, "1.50"), (2, "20.00"), (5, "55.00"), (6, "6.25"), (8, "8.00"), (9, "9.00")]
BRONZE_BEFORE = ["1", "2", "3", "4", "4", "5", "6", "7", "8"]


def build(shop):
    """Key 2 is repaired, 3 discarded, 4 deleted and 7 open. Key 6 came in a repaired line, and 8 as a file grew."""
    shop.silver(
        'expect_or_quarantine("positive", "amount > 0")',
        "quarantine(max_rate=0.6)",
        schema="id INT, seq INT, amount DECIMAL(8,2)",
        keys="id",
        sequence_by="seq",
        apply_as_deletes="op = 'D'",
        more=GOLD,
    )
    shop.land(f"{HEADER} / I;1;1;1,50 / I;2;1;-20,00 / I;3;1;-3,00 / I;4;1;4,00 / I;6;1;6,25;too long")
    shop.update()
    shop.repair("id = 2", "amount = 20")
    shop.discard("id = 3")
    shop.replay()
    shop.repair("true", "_raw = 'I;6;1;6,25'", table="bronze.t")
    shop.replay("bronze.t")
    shop.land(f"{HEADER} / D;4;5;4,00 / I;5;1;5,00 / I;7;1;-7,00")
    shop.update()
    shop.append("landing/002.csv", "I;8;1;8,00\n")
    shop.update()
    assert amounts(shop) == amounts(shop, "gold.g") == BEFORE
    return shop


def land_another(shop):
    """Its row for key 4 is older than the delete."""
    shop.write("landing/003.csv", f"{HEADER}\nU;4;2;44,00\nU;5;2;55,00\nI;9;1;9,00\n")


def amounts(shop, table="silver.t"):
    return [(key, str(amount)) for key, amount in shop.rows(table, "id amount")]


def verify(shop, has_another=True):
    assert amounts(shop) == amounts(shop, "gold.g") == (AFTER if has_another else BEFORE)
    assert shop.rows("bronze.t", "id") == sorted(BRONZE_BEFORE + ["4", "5", "9"] * has_another)
    assert shop.held("_origin_row_id _status") == [(2, "replayed"), (3, "discarded"), (9, "open")]
    differences = shop.differences()
    assert differences == [], differences


def recovered(shop, accept_loss=False):
    """Each table's action, where it had one."""
    results = recover(shop.start(), [], "a test", accept_loss)
    errors = [one.error for one in results if one.error]
    assert errors == [], errors
    return {one.table: one.action for one in results if one.action != "none"}
