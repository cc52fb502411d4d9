"""The `schema` and `schemaHints` of a read of files."""

from dataclasses import replace

from dq_assets.declare.declarations import Listed, Written
from dq_assets.declare.sql.elements import read_elements
from dq_assets.declare.sql.statements import Dataset
from dq_assets.declare.sql.token_reader import Words
from dq_assets.errors import ProjectError
from dq_assets.spec.tables import Hint


def read_hints(written: Written, files: Dataset) -> list[Hint]:
    """A name with dots, such as `address.zip`, leads into a column."""
    words, hints = Words.of(written.value, written.location), dict[tuple[str, ...], Hint]()
    while words:
        path = []
        while words.key(1) == ".":
            path.append(words.name("a column's name"))
            words.need(".")
        start, depth = words.at, 0
        while words and (depth > 0 or not words.sees(",")):
            depth += {"(": 1, "<": 1, ")": -1, ">": -1}.get(words.next("").key, 0)
        [listed] = _columns(replace(words, words=words.words[start : words.at], at=0), written, files)
        hint = Hint((*path, listed.column.name), listed.column)
        if listed.column.dtype is None or hints.setdefault(tuple(map(str.lower, hint.path)), hint) is not hint:
            problem = f'{written.label} must give "{".".join(hint.path)}" one type.'
            raise ProjectError(problem, written.location, fix="Write it as in 'id INT, address.zip STRING'.")
        words.take(",")
    return list(hints.values())


def read_schema(written: Written, files: Dataset) -> list[Listed]:
    return _columns(Words.of(written.value, written.location), written, files)


def _columns(words: Words, written: Written, files: Dataset) -> list[Listed]:
    listed = Dataset("table", files.name, written.location, files.scope)
    read_elements(words, listed)
    if listed.clauses or not listed.columns:
        raise ProjectError(f"{written.label} takes only columns and types, as in 'id INT, day DATE'.", written.location)
    return listed.columns
