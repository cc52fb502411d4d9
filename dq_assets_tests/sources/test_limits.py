import gzip
import io
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dq_assets.errors import Refused
from dq_assets.sources.files import limits
from dq_assets_tests.sources.files import read

LONG = "x" * (2 * limits.MIB)
WIDE = range(limits.MOST_COLUMNS + 1)


def zipped(content):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", content)
    return file.getvalue()


def nested(levels):
    value = 1
    for _ in range(levels):
        value = {"a": value}
    return value


PAST_A_LIMIT = {
    "line.csv": (f"a,b\n1,{LONG}\n", "line 2 is over the limit of 1 MiB"),
    "quoted.csv": ('a,b\n1,"' + "words\n" * 400_000 + '"\n', "line 2 is over the limit"),
    "line.jsonl": (f'{{"a": 1}}\n{{"a": "{LONG}"}}\n', "line 2 is over the limit"),
    "item.json": (f'[\n{{"a": "{LONG[: limits.MIB // 2]}",\n"b": "{LONG[: limits.MIB // 2]}"}}]', "line 2 is over"),
    "wide.csv": (",".join(f"c{at}" for at in WIDE), "4,096 columns"),
    "wide.jsonl": ("".join(f'{{"c{at}": 1}}\n' for at in WIDE), "4,096 columns"),
    "deep.jsonl": ('{"a":' * 201 + "1" + "}" * 201, "limit of 200 levels"),
    "deep.json": ("[" * 50_000 + "]" * 50_000, "limit of 200 levels"),
    "bomb.csv.gz": (gzip.compress(b"a\n" * 4_000_000), "decompressed size"),
    "bomb.xlsx": (zipped(LONG * 3), "decompressed size"),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_past_a_limit_the_file_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(limits, "LONGEST_RECORD", limits.MIB)
    monkeypatch.setattr(limits, "UNPACKED_FREELY", 4 * limits.MIB)
    monkeypatch.setattr("dq_assets.sources.files.text_lines._BLOCK", limits.MIB // 4)
    content, cause = PAST_A_LIMIT[name]
    with pytest.raises(Refused, match=cause):
        read(tmp_path / name, content)


def test_types_may_nest_to_the_limit_and_no_further(shop):
    shop.silver()
    shop.land_parquet(v=[nested(limits.DEEPEST_TYPE)])
    shop.update()
    assert shop.rows("silver.t")[0]["v"] == nested(limits.DEEPEST_TYPE)
    shop.land_parquet(v=[nested(limits.DEEPEST_TYPE + 1)])
    shop.update()
    assert 'column "v" is nested over the limit' in shop.refusals()[0]


def test_fields_of_a_struct_that_collide_are_named(tmp_path):
    pq.write_table(pa.table({"v": [{"a": 1, "A": 2}]}), tmp_path / "a.parquet")
    with pytest.raises(Refused, match=r'"v\.a" and "v\.A"'):
        read(tmp_path / "a.parquet")
