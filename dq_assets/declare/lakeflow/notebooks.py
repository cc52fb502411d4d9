"""A notebook that was exported as Python."""

import re
from collections.abc import Iterator

_INSTALLS = re.compile(r"^[%!](?:pip|conda|restart_python)\b.*", re.MULTILINE)
_OTHER_CODE = re.compile(r"^# MAGIC +(%(?:run|sql|python|scala|r|sh|fs))\b", re.MULTILINE)
_HEADER = "# Databricks notebook source"


def as_python(source: str) -> str:
    """With the same lines. The packages that a notebook installs are those of the environment that runs it."""
    return _INSTALLS.sub("", source) if source.lstrip().startswith(_HEADER) else source


def skipped_cells(source: str) -> Iterator[tuple[int, str]]:
    """The line and a warning for each cell of code in another language, which Lakeflow does not run either."""
    for cell in _OTHER_CODE.finditer(source):
        yield source.count("\n", 0, cell.start()) + 1, f"this {cell[1]} cell is a comment here, and is not run."
