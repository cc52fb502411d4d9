"""A notebook in Python, exported as source or for Jupyter."""

import re
from collections.abc import Iterator
from pathlib import Path

from dq_assets.declare.jupyter import read_notebook

_INSTALLS = re.compile(r"^[%!](?:pip|conda|restart_python)\b.*", re.MULTILINE)
_OTHER_CODE = re.compile(r"^# MAGIC +(%(?:run|sql|python|scala|r|sh|fs))\b", re.MULTILINE)
_IMPORTS_LAKEFLOW = re.compile(r"(?m)^[ \t]*(?:import|from) +(?:dlt\b|(?:pyspark|databricks)\b.*\bpipelines\b)")
_HEADER = "# Databricks notebook source"


def uses_lakeflow(source: str) -> bool:
    return bool(_IMPORTS_LAKEFLOW.search(source))


def pipeline_in(file: Path) -> str | None:
    """The Python of a Jupyter notebook that imports Lakeflow's module. Any other is there for people."""
    if ".ipynb_checkpoints" in file.parts or not re.search(rb"\b(?:dlt|pipelines)\b", content := file.read_bytes()):
        return None
    notebook = read_notebook(content, file.name)
    return notebook.source if notebook.language == "python" and uses_lakeflow(notebook.source) else None


def as_python(source: str) -> str:
    """With the same lines. The packages that a notebook installs are those of the environment that runs it."""
    return _INSTALLS.sub("", source) if source.lstrip().startswith(_HEADER) else source


def skipped_cells(source: str) -> Iterator[tuple[int, str]]:
    """The line and a warning for each cell of code in another language, which Lakeflow does not run either."""
    for cell in _OTHER_CODE.finditer(source):
        yield source.count("\n", 0, cell.start()) + 1, f"this {cell[1]} cell is a comment here, and is not run."
