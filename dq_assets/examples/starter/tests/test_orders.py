"""Run with: pytest. Each test runs the table on its own rows, and touches no lake."""

from dq_assets.testing import run_table


def test_only_a_positive_amount_is_written() -> None:
    rows = [
        {"order_id": "1", "customer_id": "ada", "amount": "19.99"},
        {"order_id": "2", "customer_id": "ben", "amount": "-5.00"},
    ]

    result = run_table("silver.orders", {"bronze.orders": rows})

    assert result.written == [{"order_id": 1, "customer_id": "ada", "amount": 19.99}]
    assert result.dropped == []
    assert [(row["order_id"], row["_failed_rules"]) for row in result.held] == [(2, ["positive_amount"])]
