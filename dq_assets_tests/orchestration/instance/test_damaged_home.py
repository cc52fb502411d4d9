"""A damaged file in Dagster's home is named, with a way out that works."""

import subprocess

import pytest

from dq_assets.orchestration.instance.home import open_instance

SHARED = ["history/runs.db", "history/runs/index.db", "schedules/schedules.db"]
DAMAGES = {
    "overwritten": lambda content: b"not a database " * 300,
    "zeroed": lambda content: bytes(len(content)),
    "cut short": lambda content: content[: len(content) // 2],
    "zeroed at the end": lambda content: content[:-16384] + bytes(16384),
    "empty": lambda content: b"",
}


@pytest.mark.parametrize("name", SHARED)
def test_each_kind_of_damage_stops_a_run_before_any_work(shop, instance, name):
    shop.silver()
    shop.land("n / 1")
    file = shop.root / "dagster_home" / name
    content = file.read_bytes()
    for kind, damage in DAMAGES.items():
        file.write_bytes(damage(content))
        result = shop.dq("run", "--json")
        assert result.status == 3 and f"{file} cannot be used" in result.json["error"], kind
    assert f"{file} cannot be used" in shop.dq("daemon", "--json").json["error"]
    assert not (shop.lake / "bronze").exists()


@pytest.mark.slow
@pytest.mark.parametrize("name", [*SHARED, "history/runs/{run_id}.db"])
def test_the_way_out_loses_and_repeats_no_row(shop, instance, name):
    shop.ingest()
    shop.land("n / 1")
    file = shop.root / "dagster_home" / name.format(**shop.dq("run", "--json").json)
    file.write_bytes(DAMAGES["cut short"](file.read_bytes()))
    shop.land("n / 2")
    error = shop.dq("run", "--json").json["error"]
    assert f"{file} cannot be used" in error
    subprocess.run(error.rpartition("delete it: ")[2], shell=True, check=True)
    assert (shop.dq("run").status, shop.rows("bronze.t", "n")) == (0, ["1", "2"])


@pytest.mark.parametrize("content", [bytes(40), b"\xff\xfe\xfa", b"telem"])
def test_a_damaged_dagster_yaml_is_named(shop, content):
    shop.silver()
    file = shop.write("dagster_home/dagster.yaml", content)
    result = shop.dq("run", "--json")
    assert result.status == 2 and str(file) in result.json["error"] and "or delete it" in result.json["error"]


def test_an_emptied_dagster_yaml_does_not_switch_telemetry_on(shop, instance):
    shop.write("dagster_home/dagster.yaml", "")
    with open_instance(shop.root) as opened:
        assert not opened.telemetry_enabled
