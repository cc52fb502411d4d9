from dq_assets.quarantine.selection import looking_into


def test_open_rows_by_rule_value_age_and_file(shop):
    rules = 'expect_or_quarantine("positive", "n > 0")', "expect_or_quarantine('known', 'unit = \"kg\"')"
    shop.silver(*rules, schema="n INT, unit STRING")
    shop.land("n,unit / 1,kg / -1,lb / -1,lb / x,kg / -9,kg")
    shop.land("n,unit / 2,lb / 3,")
    shop.update()
    shop.discard("n = -9")
    found = shop.dq("quarantine", "list", "--json").tables["silver.t"]
    assert (found["open"], found["by_status"]) == (5, {"open": 5, "discarded": 1})
    assert list(found["by_rule"].items()) == [("known", 4), ("positive", 3), ("n_type", 1)]
    assert (found["by_file"], found["by_age"]) == ({"landing/001.csv": 3, "landing/002.csv": 2}, {"under 1 hour": 5})
    assert found["values"]["known"] == [{"values": {"unit": "lb"}, "rows": 3}, {"values": {"unit": None}, "rows": 1}]
    assert found["values"]["n_type"] == [{"values": {"n": "x"}, "rows": 1}]
    assert [(sorted(one["rules"]), one["rows"]) for one in found["together"]] == [
        (["known", "positive"], 2),
        (["n_type", "positive"], 1),
    ]

    def shown(*options):
        return [row["n"] for row in shop.dq("quarantine", "show", "silver.t", "--json", *options).json]

    assert shown() == [-1, -1, "x", 2, 3]
    assert (shown("--where", "unit = 'lb'", "--limit", 2), shown("--status", "discarded")) == ([-1, -1], [-9])


def test_a_condition_sees_values_and_text_that_did_not_cast_alike(shop):
    shop.silver('expect_or_quarantine("positive", "n > 0")', schema="id INT, n INT")
    shop.land("id,n / 1,-1 / 2,n/a / 3,0 / 4,")
    shop.update()
    expected = {
        "n = 'n/a' OR n < 0": [1, 2],
        "n < 0 OR n = 'n/a'": [1, 2],
        "n <> 'n/a'": [1, 3],
        "n IN ('n/a', '0')": [2, 3],
        "n NOT IN ('n/a', '0')": [1],
        "NOT (n = 'n/a' AND id = 2)": [1, 3, 4],
        "n <> '1,0'": [2],
        "n NOT IN ('n/a', NULL)": [],
        "1 / n < 0 OR id = 3": [1, 3],
    }
    with looking_into(*shop.on()) as quarantine:
        assert {where: quarantine.read(None, where)["id"].to_pylist() for where in expected} == expected
