"""Files and Delta tables that land on S3. With `--storage s3` the lake is there too."""

import gzip
import io

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from dq_assets.sources.files.listing import DeltaFolder, list_files, list_path
from dq_assets.storage.s3 import ranges
from dq_assets.storage.s3.paths import S3Path
from dq_assets_tests.folders import copy_tree, write_file
from dq_assets_tests.monitoring.histories import orders
from dq_assets_tests.projects import Shop
from dq_assets_tests.services.s3_proxy import Answer, refusal
from dq_assets_tests.services.storages import new_address
from dq_assets_tests.sources.test_delta_sources import ANSWERS

IMPORT = "import dq_assets as dq\n"


@pytest.fixture
def landing(s3, shop):
    folder = S3Path.parse(new_address("a b+é/landing"))
    ingest(shop, folder)
    return folder


def ingest(shop, path, more=""):
    shop.declare(f"dq.ingest('bronze.t', {str(path)!r}, {more})", IMPORT)


def parquet(**columns):
    pq.write_table(pa.table(columns), sink := io.BytesIO())
    return sink.getvalue()


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(sink := io.BytesIO())
    return sink.getvalue()


def test_each_format_is_loaded_once_and_names_its_object(shop, landing):
    files = {
        "1 #?%20.csv": "n,m\n1,x\n",
        "2.csv.gz": gzip.compress(b"n,m\n2,x\n"),
        "day=1/3.jsonl": '{"n": 3, "m": "x"}\n',
        "4.parquet": parquet(n=["4"], m=["x"]),
        "5.xlsx": workbook(["n", "m"], [5, "x"]),
    }
    for name, content in files.items():
        write_file(landing / name, content)
    shop.update()
    assert shop.rows("bronze.t", "n _source_file") == [(str(n), f"{landing}/{name}") for n, name in enumerate(files, 1)]
    assert (shop.update()["bronze.t"].status, shop.differences()) == ("unchanged", [])


def test_files_of_many_blocks_are_read_whole(shop, landing):
    numbers = [f"{n:07}" for n in range(2_400_000)]
    write_file(landing / "a.csv", "\n".join(["n", *numbers[::2], ""]))
    write_file(landing / "b.parquet", parquet(n=numbers[1::2]))
    shop.update()
    assert sorted(pa.table(shop.delta("bronze.t").scan(["n"]))["n"].to_pylist()) == numbers


TREE = f"""a.csv b.json .hidden.csv c.csv.tmp _SUCCESS x[1].csv sub/d.csv sub/deep/e.csv sub.csv/f.csv subway/g.csv
_temporary/h.csv .git/i.csv t/_delta_log/{0:020}.json t/part.parquet
sub/u/_delta_log/{3:020}.json sub/u/k=1/part.parquet"""


def test_a_pattern_matches_what_it_does_on_a_disk(s3, landing, tmp_path):
    for name in TREE.split():
        for folder in (landing, tmp_path / "disk"):
            write_file(folder / name, "{}")
    s3.client().put_object(Bucket=landing.bucket, Key=f"{landing.key}/empty/", Body=b"")
    patterns = ". sub sub/ su a.csv x[1].csv [ab].* *.csv */*.csv **/*.csv sub/** sub* ?/ t t/*.parquet * */u .git/*"
    for pattern in [*patterns.split(), "_temporary", "_temporary/*.csv", "**/*.parquet", "**", "none/*", "empty"]:
        expected = [
            (one.name, one.size, isinstance(one, DeltaFolder))
            for one in list_path(tmp_path / "disk", pattern, tmp_path / "l")
        ]
        found = list_path(tmp_path, f"{landing}/{pattern}".removesuffix("/."), tmp_path / "l")
        assert [
            (one.name.removeprefix(f"{landing}/"), one.size, isinstance(one, DeltaFolder)) for one in found
        ] == expected, pattern


def test_a_folder_of_more_than_a_page_of_objects_is_listed_whole(landing, tmp_path):
    names = [f"{n:04}.csv" for n in range(1005)]
    for name in names:
        write_file(landing / name, "n")
    assert [file.path.name for file in list_files(tmp_path, str(landing), tmp_path)] == names


def test_the_lake_is_not_ingested_with_the_folder_that_it_is_in(shop, landing):
    ingest(shop := Shop(shop.root, storage=str(landing / "lake")), landing)
    write_file(landing / "lake.csv", "n\n1\n")
    assert [shop.update()["bronze.t"].status for _ in range(2)] == ["updated", "unchanged"]
    assert (shop.rows("bronze.t", "n"), shop.refusals()) == (["1"], [])


def test_only_the_new_lines_of_an_object_that_grew_are_loaded(shop, landing):
    ingest(shop, landing, "growing=True")
    for content, expected in [("n\n1\n2", ["1"]), ("n\n1\n22\n3\n", ["1", "22", "3"])]:
        write_file(landing / "log.csv", content)
        assert shop.has_waiting("bronze.t")
        shop.update()
        assert shop.rows("bronze.t", "n") == expected


def test_an_object_that_is_replaced_by_one_of_the_same_size_and_time_is_noticed(shop, landing, proxy, monkeypatch):
    def stop_the_clock(request):
        answer = proxy.forward(request)
        if "landing" in request.target and b"<LastModified>" in answer.body:
            before, _, after = answer.body.partition(b"<LastModified>")
            answer.body = before + b"<LastModified>2020-01-01T00:00:00" + after[19:]
        return answer

    proxy.meddle = stop_the_clock
    proxy.use(monkeypatch)
    for content in ("n\n1\n", "n\n2\n"):
        write_file(landing / "a.csv", content)
        shop.update()
    assert shop.rows("bronze.t", "n") == ["1"] and "was loaded with other content" in shop.refusals()[0]


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_an_object_that_is_replaced_while_it_is_read_waits_for_the_next_run(
    s3, shop, landing, proxy, monkeypatch, name
):
    first, second = (parquet(n=[n]) if name.endswith("parquet") else f"n\n{n}\n" for n in "12")
    write_file(file := landing / name, first)

    def replace_it(request):
        if request.method == "GET" and request.key.endswith(name):
            s3.client().put_object(Bucket=file.bucket, Key=file.key, Body=second)
        return proxy.forward(request)

    proxy.meddle = replace_it
    proxy.use(monkeypatch)
    assert shop.update()["bronze.t"].notes == [f"{file} is still being written, and is left for the next run."]
    shop.update()
    assert (shop.rows("bronze.t", "n"), shop.refusals()) == (["2"], [])


def test_a_connection_that_breaks_in_an_object_is_made_again(shop, landing, proxy, monkeypatch):
    write_file(landing / "a.csv", "n\n1\n2\n")
    cuts = [3]

    def cut(request):
        answer = proxy.forward(request)
        is_cut = cuts and request.method == "GET" and request.key.endswith("a.csv")
        return Answer(answer.status, answer.body[: cuts.pop()], answer.headers) if is_cut else answer

    proxy.meddle = cut
    proxy.use(monkeypatch)
    shop.update()
    assert (shop.rows("bronze.t", "n"), cuts) == (["1", "2"], [])


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.xlsx", "delta"])
def test_an_outage_at_any_read_refuses_no_file(shop, landing, proxy, monkeypatch, name):
    if name == "delta":
        write_deltalake((landing / name).as_uri(), pa.table({"n": ["1"]}))
    else:
        write_file(
            landing / name, {"a.csv": "n\n1\n", "a.parquet": parquet(n=["1"]), "a.xlsx": workbook(["n"], ["1"])}[name]
        )
    # Each read is then a request.
    monkeypatch.setattr(ranges, "_block", ranges._block.__wrapped__)
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    proxy.use(monkeypatch)
    for spared in range(99):
        allowed = iter(range(spared))
        proxy.meddle = lambda one, allowed=allowed: (
            refusal(503, "SlowDown") if "landing" in one.target and next(allowed, None) is None else proxy.forward(one)
        )
        if (outcome := shop.run()["bronze.t"]).status != "failed":
            break
        assert outcome.error.exit_status == 3 and "No row is lost" in str(outcome.error)
    assert spared > 3 and shop.rows("bronze.t", "n") == ["1"] and shop.rows("system.files", "status") == ["loaded"]


def test_sql_reads_files_from_s3(shop, landing):
    shop.declare("", IMPORT)
    source = f"read_files('{landing}', format => 'csv', pathGlobFilter => '*.csv')"
    shop.write(
        "pipelines/t.sql",
        f"CREATE OR REFRESH STREAMING TABLE bronze.t AS SELECT * FROM STREAM {source};\n"
        f"CREATE OR REFRESH MATERIALIZED VIEW gold.g AS SELECT n, _metadata.file_name AS name FROM {source};",
    )
    for name in ("1.csv", "sub/2.csv", "3.txt"):
        write_file(landing / name, f"n\n{name[-5]}\n")
    shop.update()
    (landing / "1.csv").unlink()
    shop.update()
    assert (shop.rows("bronze.t", "n"), shop.rows("gold.g", "name")) == ([1, 2], ["2.csv"])


def test_a_delta_table_is_read_by_its_commits(shop, landing):
    def write(*numbers):
        rows = pa.table({"n": list(numbers), "part": [f"a b/{n % 2}" for n in numbers]})
        write_deltalake(landing.as_uri(), rows, mode="append", partition_by=["part"])

    write(1, 2)
    shop.update()
    write(3, 4)
    DeltaTable(landing.as_uri()).optimize.compact()
    write(5)
    assert shop.update()["bronze.t"].notes == []
    assert shop.rows("bronze.t", "n part") == [(n, f"a b/{n % 2}") for n in range(1, 6)]
    DeltaTable(landing.as_uri()).update({"n": "50"}, predicate="n = 5")
    shop.update()
    assert "changed or deleted 1 of its rows" in shop.refusals()[0]


@pytest.mark.parametrize("name", ANSWERS)
def test_tables_that_spark_wrote(shop, landing, public_data, name):
    copy_tree(public_data / "delta-tables" / name, landing)
    shop.update()
    column, expected = ANSWERS[name]
    assert sorted(row[column] for row in shop.rows("bronze.t")) == expected


def test_a_deletion_vector_that_comes_later_is_applied(shop, landing, public_data):
    copy_tree(source := public_data / "delta-tables/table-with-dv-small", landing)
    (landing / (later := f"_delta_log/{1:020}.json")).unlink()
    shop.update()
    write_file(landing / later, (source / later).read_bytes())
    shop.update()
    assert "changed or deleted 2 of its rows" in shop.refusals()[0]


def test_another_writer_s_table_is_monitored_where_it_is(shop, instance, landing):
    shop.declare(f"dq.monitor('crm.t', path='{landing}', timestamp='at')\ndq.ingest('bronze.t', '{landing}')", IMPORT)
    for day in (0, 1):
        write_deltalake(landing.as_uri(), orders([day], size=30 + day), mode="append")
        assert shop.dq("monitor", "run", "crm.t", "--as-of", f"2025-01-0{7 + day}T12:00:00").status == 0
    profiles = shop.rows("system.profile_metrics", "column_name count")
    assert [count for column, count in profiles if column == "amount"] == [30, 31]
    assert shop.start().project.feeding("bronze.t") == ["crm.t"]


def test_forget_names_the_objects_that_still_have_the_rows(s3_shop):
    landing = S3Path.parse(new_address("landing"))
    write_file(landing / "a.csv", "mail\nann@example.com\n")
    write_file(landing / "b.csv", "mail\nbob@example.com\n")
    s3_shop.declare("", f"import dq_assets as dq\ndq.ingest('bronze.t', '{landing}')\n")
    s3_shop.update()
    result = s3_shop.dq("forget", "bronze.t", "--where", "mail LIKE 'ann%'", "--reason", "asked", "--json")
    assert result.json["files"] == [f"{landing}/a.csv"]
