"""One delimiter or quote is added to a random well-formed file, or taken from it. No wrong row may come of that."""

import csv
import io
import random
import re
from dataclasses import dataclass

import pytest

from dq_assets.errors import Refused
from dq_assets.sources.files import text_lines
from dq_assets_tests.sources.files import read

NAMES = ["id", "name", "first name", "city", "qty", "unit price", "Order Date", "comment", "note", "code", "country"]
WORDS = ["Ann", "Bo", "Leeds", "New York", "table", "red", "O'Neil", "Zoë", "big box", "x"]
COLUMNS = {
    "whole": lambda draw: str(draw.randint(1, 5000)),
    "decimal": lambda draw: f"{draw.choice([-1, 1, 1]) * draw.uniform(1, 900):.2f}",
    "date": lambda draw: f"2025-{draw.randint(1, 12):02}-{draw.randint(1, 28):02}",
    "word": lambda draw: draw.choice(WORDS),
    "phrase": lambda draw: draw.choice([", ", "; ", " ", ' "', '" ']).join(draw.sample(WORDS, draw.randint(1, 3))),
    "lines": lambda draw: draw.choice(["\n", "\n", ",\n", "\n\n"]).join(draw.sample(WORDS, draw.randint(1, 3))),
    "empty": lambda draw: "",
}
FORMS = {"whole": r"\d*", "decimal": r"(-?\d+\.\d\d)?", "date": r"(\d{4}-\d\d-\d\d)?"}


@dataclass
class Damaged:
    names: list
    kinds: list
    rows: list
    delimiter: str
    text: str
    record: int
    """The one that was damaged. The header is 0."""

    @property
    def is_well_formed(self):
        """By RFC 4180, and with the shape and types that it had."""
        field = rf'(?:"(?:[^"]|"")*"|[^"{re.escape(self.delimiter)}\r\n]*)'
        if not re.fullmatch(rf"(?:(?:{field}{re.escape(self.delimiter)})*+{field}\r?\n)*+", self.text):
            return False
        header, *rows = csv.reader(io.StringIO(self.text, newline=""), delimiter=self.delimiter)
        return {len(one) for one in (header, *rows)} == {len(self.names)} and all(map(self.has_its_types, rows))

    def has_its_types(self, cells):
        """A table's schema holds any other row."""
        pairs = zip(self.kinds, cells, strict=False)
        return all(re.fullmatch(FORMS.get(kind, "(?s).*"), cell or "") for kind, cell in pairs)


def damaged(seed, kinds=None):
    draw = random.Random(seed)
    is_free = kinds is None
    kinds = kinds or [
        draw.choice(["whole", "word", "date", "phrase"]),
        *draw.choices(list(COLUMNS), k=draw.randint(1, 5)),
    ]
    names, delimiter = draw.sample(NAMES, len(kinds)) if is_free else kinds, draw.choice(",,;\t|")
    rows = [
        [COLUMNS[kind](draw) if not at or draw.random() > 0.1 else "" for at, kind in enumerate(kinds)]
        for _ in range(draw.choice([2, 3, 5, 12, 90]))
    ]
    dialect = {
        "quoting": draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "lineterminator": draw.choice(["\n", "\r\n"]),
    }
    records = []
    for row in (names, *rows):
        csv.writer(line := io.StringIO(), delimiter=delimiter, **dialect).writerow(row)
        records.append(line.getvalue())
    at, mark = 0 if draw.random() < 0.25 else draw.randint(1, len(rows)), draw.choice([delimiter, '"'])
    record, places = records[at], [found.start() for found in re.finditer(re.escape(mark), records[at])]
    if places and draw.random() < 0.5:
        records[at] = record[: (place := draw.choice(places))] + record[place + 1 :]
    else:
        records[at] = record[: (place := draw.randint(0, len(record.rstrip("\r\n"))))] + mark + record[place:]
    return Damaged(names, kinds, rows, delimiter, "".join(records), at)


def fault(path, file):
    """What is wrong with how the file is read, if anything."""
    try:
        found, held = read(path, file.text)
    except Refused as refusal:
        return f"refused: {refusal}" if file.record else None
    if file.is_well_formed:
        return None

    def is_held_for_its_types(row):
        return list(row) == file.names and not file.has_its_types(row.values()) and len(found) == len(file.rows)

    expected = [dict(zip(file.names, [cell or None for cell in row], strict=True)) for row in file.rows]
    if wrong := [row for row in found if row not in expected and not is_held_for_its_types(row)]:
        return f"wrong: {wrong[0]}"
    others = [row for at, row in enumerate(expected, 1) if at != file.record]
    if file.record and (missing := [row for row in others if found.count(row) < others.count(row)]):
        return f"not loaded: {missing[0]}"
    return None if held or len(found) == len(expected) else "a row is neither loaded nor held"


def faults(path, seeds, monkeypatch):
    found = {}
    for seed in seeds:
        monkeypatch.setattr(text_lines, "_BLOCK", 64 if seed % 4 == 0 else 1 << 20)
        found[seed] = fault(path, damaged(seed))
    return {seed: one for seed, one in found.items() if one}


def test_some_files(tmp_path, monkeypatch):
    assert faults(tmp_path / "a.csv", range(600), monkeypatch) == {}


@pytest.mark.slow
def test_many_files(tmp_path, monkeypatch):
    assert faults(tmp_path / "a.csv", range(600, 3000), monkeypatch) == {}


@pytest.mark.slow
def test_through_to_silver(shop):
    kinds = ["whole", "phrase", "decimal", "date", "lines"]
    schema = "whole INT, phrase STRING, decimal DECIMAL(9,2), date DATE, lines STRING"
    shop.silver(schema=schema, ingest={"on_bad_file": "warn", "on_new_columns": "fail"})
    shop.land(",".join(kinds))
    files = {f"landing/{seed}.csv": file for seed in range(600) if not (file := damaged(seed, kinds)).is_well_formed}
    for name, file in files.items():
        shop.write(name, file.text)
    shop.update()
    written = {name: [] for name in files}
    for row in shop.rows("silver.t"):
        written[row["_source_file"]].append(["" if row[kind] is None else str(row[kind]) for kind in kinds])
    for name, file in files.items():
        others = [row for at, row in enumerate(file.rows, 1) if at != file.record] if file.record else []
        assert [row for row in written[name] if row not in file.rows] == [], name
        assert [row for row in others if row not in written[name]] == [], name
    assert shop.differences() == []
