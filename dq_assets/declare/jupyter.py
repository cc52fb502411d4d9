"""A Jupyter notebook as the source that would be exported for it, with each line of code on its line in the file."""

import json
import re
from dataclasses import dataclass
from typing import Any

from dq_assets.errors import Location, ProjectError

_SOURCE = re.compile(r'^[ \t]*"source": *(\[[ \t]*\r?$)?', re.MULTILINE)
_MARKS = {"sql": "--", "python": "#"}


@dataclass(frozen=True)
class Notebook:
    language: str
    source: str


def read_notebook(content: bytes, path: str) -> Notebook:
    try:
        text = content.decode("utf-8-sig")
        given = json.loads(text)
        cells = [(cell["cell_type"], "".join(cell["source"])) for cell in given["cells"]]
        language = _language(given.get("metadata", {}))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise ProjectError("This is not a Jupyter notebook.", Location(path, 1), fix="Export it again.") from None
    mark, starts = _MARKS.get(language, "//"), list(_SOURCE.finditer(text))
    lines = [f"{mark} Databricks notebook source"]
    for at, (kind, code) in enumerate(cells):
        if kind != "code":
            continue
        above = text.count("\n", 0, starts[at].start()) + bool(starts[at][1]) if len(starts) == len(cells) else 0
        lines += [""] * (above - len(lines) - 1) + [f"{mark} COMMAND ----------"]
        code = re.sub(rf"\A(\s*)%{re.escape(language)}\b[ \t]*", r"\1", code)
        lines += [f"{mark} MAGIC {line}" if code.lstrip().startswith("%") else line for line in code.split("\n")]
    return Notebook(language, "\n".join(lines) + "\n")


def _language(metadata: dict[str, Any]) -> str:
    places = (("application/vnd.databricks.v1+notebook", "language"), ("language_info", "name"))
    return next((name.lower() for group, key in places if (name := metadata.get(group, {}).get(key))), "python")
