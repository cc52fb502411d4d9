"""`sequence_by=`: which of its parts are columns, and which are computed."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from dq_assets.declare.sql.token_reader import Words
from dq_assets.errors import Location, ProjectError
from dq_assets.rules.deletions import columns_of
from dq_assets.spec.columns import SEQUENCE
from dq_assets.sql.backticks import backticked
from dq_assets.sql.parse.parser import Subject

_ONLY_IN_SQL = re.compile(r"(?is)^\(.*\)$|`|::|\w\(.*(?:[,'(]| as )|^case\s+when\s")
_LIKE_SQL = re.compile(r"\w\(|^-\w| (?:[-+*/%]|\|\|) ")
_LIKE_A_HEADER = re.compile(r"[A-Z][a-z][\w ]*(?:\(\w+\)| [-/] [A-Za-z ]+)")


def read_sequence(
    given: Sequence[str], known: Collection[str], subject: Subject
) -> tuple[tuple[str, ...], dict[str, str]]:
    """Returns a table's `sequence_by` and `sequence_sql`. `known` has the schema's columns, in lower case."""
    names: list[str] = []
    computed: dict[str, str] = {}
    for text in given:
        if not _is_sql(text, known, subject):
            names.append(text)
            continue
        for part in _parts(Words.of(text, subject.location or Location("", 1))):
            sql = part.sql("a column or an expression").sql
            if len(part.words) == 1 and part.words[0].is_name and not sql.isdecimal():
                names.append(part.words[0].text)
            elif columns_of(sql, subject):
                names.append(f"{SEQUENCE}{len(names)}")
                computed[names[-1]] = sql
            else:
                fix = "Order by the rows' own values. A column's name goes in backticks, and not in quotes."
                raise subject.error(f"has {sql}, which names no column.", fix=fix)
    if len({name.lower() for name in names}) < len(names):
        raise subject.error("has a column twice.", fix="Keep the first.")
    return tuple(names), computed


def as_declared(names: Sequence[str], computed: Mapping[str, str]) -> tuple[str, ...]:
    """What `read_sequence` reads as just these, whatever the schema."""
    return tuple(
        f"({computed[name]})" if name in computed else name if re.fullmatch(r"\w+", name) else backticked(name)
        for name in names
    )


def _is_sql(text: str, known: Collection[str], subject: Subject) -> bool:
    """Headers such as "updated-at" and "Date(UTC)" are valid SQL too, and stand for their columns."""
    if text.lower() in known or re.fullmatch(r"\w+", text):
        return False
    if _ONLY_IN_SQL.search(text):
        return True
    try:
        used = columns_of(text, subject)
    except ProjectError:
        return False
    return bool(used and used <= set(known)) or bool(_LIKE_SQL.search(text) and not _LIKE_A_HEADER.fullmatch(text))


def _parts(words: Words) -> Iterator[Words]:
    """Each of `(a, b)` or `struct(a, b)`, without the name that a struct may give it."""
    rest = replace(words)
    rest.take("STRUCT")
    if not (rest.sees("(") and (inner := rest.brackets()) and not rest):
        yield words
        return
    while inner:
        part = inner.until(",")
        inner.take(",")
        is_named = len(part.words) > 2 and part.words[-2].key == "AS"
        yield from _parts(replace(part, words=part.words[:-2]) if is_named else part)
