"""Files that are moved, rewritten or sent again."""

import subprocess

import pytest

LAND = "printf 'n\\n1\\n2\\n' > a.csv"
LAND_TWO = f"{LAND}; printf 'n\\n3\\n' > b.csv"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("steps", "rows", "refused"),
    [
        ([LAND, "sed -i.bak s/2/9/ a.csv"], "12", True),
        ([LAND, "sed -i.bak s/2/9/ a.csv", "mv a.csv.bak a.csv"], "12", False),
        ([LAND, "cp -p a.csv old.csv; echo 3 >> a.csv"], "123", False),
        ([LAND, "mv a.csv b.csv", "echo 3 >> b.csv"], "123", False),
        ([LAND, "echo 3 >> a.csv; mv a.csv b.csv"], "123", False),
        ([LAND, "cp a.csv b.csv", "echo 3 >> b.csv"], "123", False),
        ([LAND, "cp a.csv b.csv", "echo 3 | tee -a a.csv b.csv"], "123", False),
        ([LAND, "echo 3 >> a.csv; cp a.csv 0.csv"], "123", False),
        ([LAND, "cp a.csv b.csv; echo 3 >> a.csv; echo 4 >> b.csv"], "1234", False),
        ([LAND, "gzip a.csv", "echo 3 | gzip >> a.csv.gz"], "123", False),
        ([LAND, "cp a.csv b.csv; echo 3 >> b.csv"], "123", False),
        ([LAND, "printf 'n\\n1\\n' > a.csv"], "12", True),
        ([LAND, "mv a.csv b.csv", "mv b.csv a.csv"], "12", False),
        ([LAND, "mv a.csv b.csv", "printf 'n\\n3\\n' > a.csv", "mv a.csv c.csv"], "123", False),
        ([LAND, "cp -p a.csv b.csv"], "12", False),
        ([f"{LAND}; touch -t 202001010000 a.csv", f"rm a.csv; {LAND}; mv a.csv b.csv"], "12", False),
        ([f"{LAND}; cp -p a.csv b.csv", "touch -t 202001010000 a.csv; mv b.csv c.csv"], "12", False),
        ([LAND_TWO, "mv a.csv x; mv b.csv a.csv; mv x b.csv"], "123", False),
        ([LAND_TWO, "mv a.csv ..; mv b.csv a.csv", "mv ../a.csv z.csv"], "123", False),
        ([LAND_TWO, "mv a.csv ..; mv b.csv a.csv", "mv a.csv b.csv", "mv ../a.csv ."], "123", False),
        (["echo n > a.csv", "mv a.csv b.csv", "echo 1 >> b.csv"], "1", False),
    ],
)
def test_files_that_are_shuffled_between_runs(shop, steps, rows, refused):
    shop.ingest()
    (shop.root / "landing").mkdir()
    for step in steps:
        subprocess.run(["sh", "-ec", step], cwd=shop.root / "landing", check=True)
        shop.update()
    assert shop.update()["bronze.t"].status == "unchanged"
    assert ("".join(shop.rows("bronze.t", "n")), bool(shop.refusals())) == (rows, refused)


def events(shop):
    return [kind for kind in shop.rows("system.event_log", "event_type") if kind.startswith("file_")]


def test_a_file_sent_again_is_reported_once_and_loaded_only_when_asked(shop):
    shop.ingest()
    shop.land("n / 1")
    shop.update()
    shop.land("n / 1")
    [report] = shop.update()["bronze.t"].repeats
    assert "002.csv has the same content as landing/001.csv" in report and "on_duplicate_file" in report
    assert shop.update()["bronze.t"].notes == []
    assert (shop.rows("bronze.t", "n"), shop.rows("system.files", "status")) == (["1"], ["loaded", "skipped"])
    shop.ingest(on_duplicate_file="refuse")
    shop.update()
    assert "same content" in shop.refusals()[0]
    shop.ingest(on_duplicate_file="load")
    shop.update()
    shop.update()
    assert (shop.rows("bronze.t", "n"), shop.refusals()) == (["1", "1"], [])
    assert events(shop) == ["file_refused", "file_repeated", "file_skipped"]


def test_a_copy_of_a_refused_file_is_not_written_off_as_loaded(shop):
    shop.ingest(on_new_columns="fail")
    shop.land("n / 1")
    first, _ = shop.land("n,m / 2,3"), shop.land("n,m / 2,3")
    shop.update()
    assert len(shop.refusals()) == 2
    first.unlink()
    shop.ingest()
    shop.update()
    assert shop.rows("bronze.t", "n") == ["1", "2"]


def test_a_rewritten_file_is_refused_skipped_or_loaded_as_told(shop):
    shop.ingest()
    file = shop.land("n / 1")
    shop.update()
    file.write_text("n\n22\n")
    shop.update()
    assert "on_changed_file" in shop.refusals()[0]
    shop.ingest(on_changed_file="skip")
    assert "is skipped" in shop.update()["bronze.t"].repeats[0]
    assert (shop.update()["bronze.t"].notes, shop.refusals(), shop.rows("bronze.t", "n")) == ([], [], ["1"])
    shop.ingest(on_changed_file="load")
    assert "loaded again" in shop.update()["bronze.t"].repeats[0]
    file.write_text("n\n1\n")
    shop.update()
    assert [row["n"] for row in shop.rows("bronze.t")] == ["1", "22", "1"]


def test_days_with_no_rows_are_not_copies_of_each_other(shop):
    shop.ingest()
    for _ in range(2):
        shop.land("a,b")
        outcome = shop.update()["bronze.t"]
        assert (outcome.status, outcome.repeats) == ("updated", [])
