"""`sequence_by=`: which of its parts are columns, and which are computed."""

import re
from collections.abc import Collection, Iterator, Sequence

from sqlglot import exp

from dq_assets.errors import ProjectError
from dq_assets.rules.conditions import parse_condition
from dq_assets.spec.columns import SEQUENCE
from dq_assets.sql.parse.parser import DqSpark, Subject

_LOOKS_COMPUTED = re.compile(r"\w\(|^\(|^-\w|`|'|::| (?:[-+*/%]|\|\|) |^case\s.*\send$", re.IGNORECASE | re.DOTALL)
_ONLY_IN_SQL = re.compile(r"`|\w\(.*(?:[,'(]| as )|^case\s+when\s", re.IGNORECASE | re.DOTALL)


def read_sequence(
    given: Sequence[str], known: Collection[str], subject: Subject, is_sql: bool = False
) -> tuple[tuple[str, ...], dict[str, str]]:
    """Returns a table's `sequence_by` and `sequence_sql`. `known` has names of columns, in lower case."""
    names: list[str] = []
    computed: dict[str, str] = {}
    for text in given:
        tree = parse_condition(text, subject) if is_sql else _as_sql(text, known, subject)
        for part in _parts(tree):
            if isinstance(part, exp.Column) and not part.table:
                names.append(part.name)
                continue
            if not part.find(exp.Column):
                fix = "Order by the rows' own values. Put a column's name in backticks, and not in quotes."
                raise subject.error(f"has {part.sql(DqSpark)}, which names no column.", fix=fix)
            names.append(f"{SEQUENCE}{len(names)}")
            computed[names[-1]] = part.sql(DqSpark, comments=False)
    if len({name.lower() for name in names}) < len(names):
        raise subject.error("has a column twice.", fix="Keep the first.")
    return tuple(names), computed


def _as_sql(text: str, known: Collection[str], subject: Subject) -> exp.Expr:
    """Headers such as "updated-at" and "Time (UTC)" are valid SQL too, and stand for their columns."""
    column = exp.column(text, quoted=True)
    if text.lower() in known or re.fullmatch(r"\w+", text):
        return column
    try:
        tree = parse_condition(text, subject)
    except ProjectError:
        if _ONLY_IN_SQL.search(text):
            raise
        return column
    used = {one.parts[0].name.lower() for one in tree.find_all(exp.Column)}
    return tree if _LOOKS_COMPUTED.search(text.strip()) or (used and used <= set(known)) else column


def _parts(tree: exp.Expr) -> Iterator[exp.Expr]:
    if isinstance(tree, exp.Paren | exp.Alias):
        yield from _parts(tree.this)
    elif tree.expressions and (isinstance(tree, exp.Tuple | exp.Struct) or _is_struct_call(tree)):
        for part in tree.expressions:
            yield from _parts(part)
    else:
        yield tree


def _is_struct_call(tree: exp.Expr) -> bool:
    return isinstance(tree, exp.Anonymous) and tree.name.lower() == "struct"
