"""Exporting open rows for a spreadsheet, and importing the cells that were edited there as repairs."""

import json
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import cache
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.duckdb.repairs import own_columns
from dq_assets.engines.normalization import plain_if_certain
from dq_assets.erasure.exports import record_export
from dq_assets.errors import ProjectError, suggest
from dq_assets.pipeline.queries import recover_commits
from dq_assets.pipeline.runs import Run
from dq_assets.quarantine.repair import Repaired, Values, record_repairs, verify_repairable
from dq_assets.quarantine.selection import Quarantine, changing, looking_into, verify_reason
from dq_assets.quarantine.spreadsheets import (
    Number,
    comparable,
    is_cut,
    is_workbook,
    read_sheet,
    unguarded,
    write_sheet,
)
from dq_assets.sources.files.listing import would_list
from dq_assets.spec import columns as c
from dq_assets.spec.files import Files
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.sensitive import MASK
from dq_assets.spec.tables import Table
from dq_assets.spec.types import is_number
from dq_assets.storage.staging import OPEN_ROWS

CHECK = "_check"
"""A short digest of each exported cell, which tells an edit from a repair that someone else has made since."""
_ABOUT = (c.FAILED_RULES, c.REASON, c.SOURCE_FILE)
_DIGEST, _OF_WORKBOOK, _OF_CSV = 8, "x", "t"
_NUMBER = re.compile(r"-?[0-9]{1,40}(\.[0-9]{1,40})?")


def export_rows(run: Run, table: Table, path: Path, where: str | None, unmask: bool) -> int:
    project = run.project
    for one in project.stored:
        if isinstance(one.body, Files) and would_list(project.root, one.body.path, path):
            raise ProjectError(
                f"{one.name} would load {path} as new rows.", fix=f"Name a file outside {one.body.path}."
            )
    recover_commits(run)
    with looking_into(run, table) as quarantine:
        rows = quarantine.repaired(quarantine.read(OPEN_ROWS, where))
        names, checks = quarantine.editable(rows), _Checks(quarantine, rows.schema)
        texts = [row if unmask else quarantine.sensitive.row(row) for row in _cells(quarantine, rows)]
    about = zip(
        pc.binary_join(rows[c.FAILED_RULES], ", ").to_pylist(), *(rows[n].to_pylist() for n in _ABOUT[1:]), strict=True
    )
    cells = [
        [str(row_id), *row.values(), *reasons, checks.of_row(row_id, row, is_workbook(path))]
        for row_id, row, reasons in zip(rows[c.ROW_ID].to_pylist(), texts, about, strict=True)
    ]
    if unmask and cells and quarantine.sensitive:
        record_export(run, table, path, rows)
    write_sheet(path, [c.ROW_ID, *names, *_ABOUT, CHECK], cells)
    return len(cells)


def import_rows(run: Run, table: Table, path: Path, reason: str | None) -> Repaired:
    """All the edits are taken, or none is."""
    verify_repairable(table)
    verify_reason(reason, run)
    header, *lines = read_sheet(path) or [[]]
    with changing(run, table) as (start, quarantine):
        stored = quarantine.read(None)
        current = quarantine.repaired(stored)
        columns = _columns(path, [*map(unguarded, header)], quarantine.editable(current))
        sheet = _by_row_id(path, columns, lines)
        ids = pa.array(sheet.keys(), pa.int64())
        found = pc.index_in(ids, stored[c.ROW_ID].combine_chunks())
        if found.null_count:
            lost = ids.filter(found.is_null())[0].as_py()
            raise _refusal(
                path,
                sheet[lost][0],
                f"{table.quarantine_name} has no row {lost}",
                "Name the table that it was exported from, or delete that row",
            )
        stored, current = stored.take(found), current.take(found)
        checks, edited, values = _Checks(quarantine, current.schema), [], []
        states = (stored[name].to_pylist() for name in (c.STATUS, c.REPAIRS))
        rows = zip(sheet.items(), _cells(quarantine, current), *states, strict=True)
        for at, ((row_id, (line, cells)), now, status, repairs) in enumerate(rows):
            try:
                edits = checks.edits(row_id, cells, now, json.loads(repairs or "{}"))
            except ValueError as problem:
                raise _refusal(path, line, *problem.args) from None
            if edits and status != "open":
                raise _refusal(path, line, f"row {row_id} was edited, but is {status} by now", "Delete that row")
            if edits and quarantine.has_lines and edits.keys() - {c.RAW}:
                # Whoever fills in a line's columns sees the others blank, and leaves them so on purpose.
                blank = {} if c.RAW in edits else {name: now[name] for name in own_columns(current.schema)}
                edits = {name: value for name, value in blank.items() if name != c.RESCUED} | dict(edits)
            if edits:
                edited.append(at)
                values.append(edits)
        rows_edited = stored.take(pa.array(edited, pa.int64()))
        return record_repairs(start, quarantine, rows_edited, values, reason, {"file": path.name})


def _cells(quarantine: Quarantine, rows: pa.Table) -> list[dict[str, str | None]]:
    cells: list[dict[str, str | None]] = quarantine.texts(rows).to_pylist()
    for name in (name for name in own_columns(rows.schema) if is_number(rows[name].type)):
        for at in pc.indices_nonzero(rows[name].is_valid()).to_pylist() if cells else ():
            cells[at][name] = Number(cells[at][name])
    return cells


class _Checks:
    def __init__(self, quarantine: Quarantine, schema: pa.Schema) -> None:
        self._table, self._sensitive = quarantine.table.name, quarantine.sensitive

        @cache
        def as_stored(name: str, text: str | None) -> str | None:
            texts = pa.array([text], pa.string())
            plain: str | None = plain_if_certain(quarantine.session, texts, schema.field(name).type)[0].as_py()
            return plain

        self._as_stored = as_stored

    def of_row(self, row_id: int, row: Values, in_workbook: bool) -> str:
        """It starts with a letter for the format, which also keeps a spreadsheet from taking it for a number."""
        cells = [(c.ROW_ID, None), *row.items()]
        return (_OF_WORKBOOK if in_workbook else _OF_CSV) + "".join(self._of(row_id, *cell) for cell in cells)

    def edits(self, row_id: int, cells: Values, now: Values, repairs: Values) -> Values:
        """The cells that differ from what was exported, and from what the row has now. Raises a problem and a fix."""
        check = cells.get(CHECK)
        exported = {check[at : at + _DIGEST] for at in range(1, len(check), _DIGEST)} if check else None
        if exported is not None and self._of(row_id, c.ROW_ID, None) not in exported:
            problem = f"{CHECK} is not that of row {row_id} of {self._table}"
            raise ValueError(problem, "Name the table that it was exported from, and sort only whole rows")
        edits = {}
        for name in (name for name in now if name in cells):
            own = {self._of(row_id, name, cell) for cell in (cells[name], Number(cells[name] or ""))}
            present = self._of(row_id, name, now[name])
            if present in own or own & (exported or set()) or (cells[name] == MASK and name in self._sensitive):
                continue
            if (key := name.lower()) in repairs:
                if repairs[key] == cells[name] or repairs[key] == self._as_stored(name, cells[name]):
                    continue
                if exported is None:
                    problem = (
                        f'"{name}" of row {row_id} has a repair, and with no {CHECK} the file may be older than that'
                    )
                    raise ValueError(problem, f"Export again, and keep {CHECK}")
            was_masked = self._of(row_id, name, MASK) in (exported or ())
            if exported is not None and present not in exported and not was_masked:
                raise ValueError(
                    f'"{name}" of row {row_id} was edited, and has changed since the export', "Export again"
                )
            if is_cut(cells[name]):
                raise ValueError(f'"{name}" was edited, but was too long for its cell', "Repair it with --set")
            edits[name] = cells[name]
        return edits

    def _of(self, row_id: int, name: str, text: str | None) -> str:
        is_number, text = isinstance(text, Number), comparable(text)
        if is_number and _NUMBER.fullmatch(text):
            text = format(Decimal(text), "f")
            text = text.rstrip("0").rstrip(".") if "." in text else text
        return digest(self._table, row_id, name.lower(), is_number, text)[:_DIGEST]


def _columns(path: Path, header: Sequence[str | None], editable: list[str]) -> list[str | None]:
    known = {name.lower(): name for name in (c.ROW_ID, *editable, *_ABOUT, CHECK)}
    columns = [name and known.get(name.lower()) for name in header]
    if c.ROW_ID not in columns:
        raise _refusal(
            path, 1, f"there is no column {c.ROW_ID}", "Start from dq quarantine export, and keep its header"
        )
    for name, column in zip(header, columns, strict=True):
        if name and not column:
            hint = suggest(name, editable, "columns").removesuffix(".")
            raise _refusal(path, 1, f'the table has no column "{name}"', f"Delete or rename it. {hint}")
        if column and columns.count(column) > 1:
            raise _refusal(path, 1, f'the column "{name}" is there twice', "Delete one")
    return columns


def _by_row_id(
    path: Path, columns: Sequence[str | None], lines: Sequence[Sequence[str | None]]
) -> Mapping[int, tuple[int, Values]]:
    rows: dict[int, tuple[int, Values]] = {}
    for number, line in enumerate(lines, start=2):
        if not any(line):
            continue
        named = sum(1 for name, cell in zip(columns, line, strict=False) if name and cell)
        if len(line) < len(columns) or named < sum(map(bool, line)):
            raise _refusal(path, number, "its cells do not line up with the header", "Check its commas and quotes")
        cells = {name: cell for name, cell in zip(columns, line, strict=False) if name}
        # The apostrophes of a CSV file are still there when it has been saved as a workbook.
        if check.startswith(_OF_CSV) if (check := cells.get(CHECK)) else not is_workbook(path):
            cells = {name: unguarded(cell) for name, cell in cells.items()}
        if not re.fullmatch(r"[0-9]{1,18}", row_id := cells[c.ROW_ID] or ""):
            raise _refusal(path, number, f"it has no {c.ROW_ID}", "New rows are landed as files; delete this one")
        if int(row_id) in rows:
            raise _refusal(path, number, f"row {row_id} is there twice", "Delete one")
        rows[int(row_id)] = number, cells
    return rows


def _refusal(path: Path, number: int, problem: str, fix: str) -> ProjectError:
    return ProjectError(f"{path}, row {number}: {problem}. Nothing was imported.", fix=f"{fix}{'.' * (fix[-1] != '?')}")
