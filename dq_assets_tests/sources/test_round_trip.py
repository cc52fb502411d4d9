"""Random tables, written in random dialects by Python's own writers, come back exactly."""

import csv
import gzip
import io
import json
import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from dq_assets.sources.files import text_lines
from dq_assets_tests.projects import Shop
from dq_assets_tests.sources.files import read

NAMES = ["id", "Order Date", "naïve", "net/gross", "x_1"]
VALUES = st.one_of(
    st.text("ab1,;|\"' \r\n\t\\", max_size=6),
    st.sampled_from(["café", "Zoë’s €5", "02134", "NA", "null", "1,234.50", "=1+1", "2025-03-25"]),
)


@st.composite
def tables(draw):
    """Each row has a number in front, since a row with no value at all is no row."""
    names = draw(st.permutations(NAMES))[: draw(st.integers(2, len(NAMES)))]
    rows = draw(st.lists(st.lists(VALUES, min_size=len(names) - 1, max_size=len(names) - 1), min_size=1, max_size=8))
    return names, [[str(number), *row] for number, row in enumerate(rows)]


@st.composite
def files(draw):
    """A name, the content, and the rows."""
    names, rows = draw(tables())
    kind = draw(st.sampled_from(["csv", "csv", "csv", "json", "jsonl"]))
    records = [dict(zip(names, [value or None for value in row], strict=True)) for row in rows]
    if kind == "json":
        text = json.dumps(records, ensure_ascii=draw(st.booleans()), indent=draw(st.sampled_from([None, 2])))
    elif kind == "jsonl":
        text = "\r\n".join(json.dumps(record, ensure_ascii=False) for record in records)
    else:
        text = draw(as_csv(names, rows))
    data = text.encode(draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])))
    return (f"t.{kind}.gz", gzip.compress(data), records) if draw(st.booleans()) else (f"t.{kind}", data, records)


@st.composite
def as_csv(draw, names, rows):
    delimiter, spare = draw(st.sampled_from(",;\t|")), [""] * draw(st.sampled_from([0, 0, 2]))
    quoting = draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    lines = [*draw(st.sampled_from([[], [f"sep={delimiter}"]])), *draw(st.sampled_from([[], ["Monthly report", ""]]))]
    for row in [[f"{name}{draw(st.sampled_from(['', ' ']))}" for name in names], *rows]:
        csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=quoting).writerow([*row, *spare])
        lines += [text.getvalue()[:-2], *draw(st.sampled_from([[], [], [""], [delimiter * (len(row) - 1)]]))]
    ends = draw(st.sampled_from([["\n"], ["\r\n"], ["\r"], ["\n", "\r\n", "\r"]]))
    text = "".join(line + (draw(st.sampled_from(ends)) if line else ends[0].replace("\n", "\r\n")) for line in lines)
    return text.rstrip("\r\n") if draw(st.booleans()) else text


@settings(max_examples=150)
@example(
    file=("t.csv", b"id,a,b,,\n0, ,,, \n1,, ,,", [{"id": "0", "a": " ", "b": None}, {"id": "1", "a": None, "b": " "}]),
    block=90,
)
@example(file=("t.csv", b'Report\n\nid;note\n0;"\t;"\n', [{"id": "0", "note": "\t;"}]), block=7)
@given(file=files(), block=st.sampled_from([7, 30, 90, 1 << 22]))
def test_through_the_reader_whatever_the_block_size(tmp_path_factory, file, block):
    name, content, rows = file
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_lines, "_BLOCK", block)
        found, held = read(path := tmp_path_factory.getbasetemp() / name, content)
        if held:
            # A value whose lines look like rows is in doubt.
            assert any(re.search(r"[\r\n].*[,;|\t]", value or "") for row in rows for value in row.values())
            found, held = read(path, trust_quotes=True)
        assert (found, held) == (rows, [])


@pytest.mark.slow
@settings(max_examples=8)
@given(file=files())
def test_through_to_silver(tmp_path_factory, file):
    name, content, rows = file
    shop = Shop(tmp_path_factory.mktemp("shop"))
    shop.silver(ingest={"trust_quotes": True})
    shop.write(f"landing/{name}", content)
    shop.update()
    assert [{key: row[key] for key in row if key[0] != "_"} for row in shop.rows("silver.t")] == rows
