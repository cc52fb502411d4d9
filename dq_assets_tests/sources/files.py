"""Reading one file with no project, and making workbooks."""

import io

import openpyxl

from dq_assets.sources.files.content import measure
from dq_assets.sources.files.formats.detection import open_file
from dq_assets.sources.files.reader import Ask
from dq_assets.spec.files import Files


def opened(path, content=None, known=(), **options):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return open_file(
        measure(path, path.stat().st_size, member=options.get("member")),
        Ask(Files("", **options), known=frozenset(known)),
    )


def read(path, content=None, **options):
    """The rows, and the number and text of each line that is held."""
    chunks = list(opened(path, content, **options).chunks())
    bad = [(line.number, line.text) for chunk in chunks for line in chunk.bad_lines]
    return [row for chunk in chunks for row in chunk.rows.to_pylist()], bad


def workbook(**sheets):
    """A cell is a value, or a value and its number format."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for line, row in enumerate(rows, start=1):
            for column, value in enumerate(row, start=1):
                cell = sheet.cell(line, column, value[0] if isinstance(value, tuple) else value)
                if isinstance(value, tuple):
                    cell.number_format = value[1]
    book.save(file := io.BytesIO())
    return file.getvalue()
