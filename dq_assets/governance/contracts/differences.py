"""Where a table's code and a contract say the same, and where they do not."""

from collections.abc import Iterator, Mapping

import pyarrow as pa

from dq_assets.declare.sequences import as_declared, read_sequence
from dq_assets.governance.contracts import vocabulary as v
from dq_assets.governance.contracts.terms import Demand, Link, Terms
from dq_assets.rules.date_patterns import read_pattern
from dq_assets.rules.texts import condition_of
from dq_assets.spec.project import Project
from dq_assets.spec.rules import NotNull, References, Rule
from dq_assets.spec.tables import Table
from dq_assets.spec.types import sql_name
from dq_assets.sql.parse.parser import Subject


def is_the_same(rule: Rule, table: Table, demand: Demand) -> bool:
    """The rule of a key is spelled as keys= has it."""
    own, wanted = (rule.name, condition_of(rule, table), rule.action), (demand.name, demand.condition, demand.action)
    return own == wanted or (isinstance(rule.test, NotNull) and str(own).lower() == str(wanted).lower())


def has_link(rules: Mapping[str, Rule], link: Link) -> bool:
    def lowered(test: References) -> str:
        return repr(test).lower()

    wanted = lowered(References(link.columns, link.parent, link.parent_columns))
    return any(
        isinstance(one.test, References) and lowered(one.test) == wanted and one.action is link.action
        for one in rules.values()
    )


def unlinked(table: Table, link: Link) -> str:
    return (
        f'{link.location}: the rule "{link.name}": a reference to {link.parent} changes the graph. Declare it at '
        f"{table.location}, with dq.references and the action {link.action}."
    )


def differences(project: Project, table: Table, terms: Terms, columns: pa.Schema | None) -> Iterator[str]:
    """Between the contract and what only the table's code can say."""
    types = {one.name.lower(): one.type for one in columns or ()}
    types |= {one.name.lower(): one.dtype for one in table.columns or () if one.dtype is not None}
    fix = f"That is for its code to say, at {table.location}."
    for one in terms.properties:
        dtype = types.get(one.name.lower())
        if dtype is None and columns is not None:
            yield f'{one.location}: the column "{one.name}", which {table.name} lacks. {fix}'
        elif one.dtype and dtype and dtype != one.dtype and one.name not in terms.untyped:
            kind = v.logical_type(dtype)
            if one.is_exact or (kind != one.logical_type and (kind, one.logical_type) != ("integer", "number")):
                differs = f'{sql_name(one.dtype)} of "{one.name}", which {table.name} has as {sql_name(dtype)}'
                yield f"{one.location}: the type {differs}. {fix}"
        if one.pattern and read_pattern(one.pattern) not in project.forms_of(table).of(one.name).formats:
            yield f'{one.location}: the format {one.pattern} of "{one.name}", which takes formats=. {fix}'
        if one.is_sensitive and not project.sensitive_in(table).is_known(one.name):
            yield f'{one.location}: that "{one.name}" is classified, which takes sensitive=. {fix}'
    known = {column.name.lower() for column in table.columns or ()}
    sequence = as_declared(*read_sequence(terms.sequence_by, known, Subject(v.SEQUENCE_BY, terms.location)))
    options = {
        "keys": (terms.keys, table.keys),
        "sequence_by": (sequence, as_declared(table.sequence_by, table.sequence_sql)),
        "scd_type": (terms.scd_type or (terms.keys and 1), table.scd_type),
        "track_history": (terms.track_history, table.track_history),
        "track_history_except": (terms.track_history_except, table.untracked),
        "track_sequence": (terms.track_sequence, table.track_sequence),
        "ignore_null_updates": (terms.ignore_null_updates, table.ignore_null_updates),
        "partition_cols": (terms.partition_cols, table.partition_cols),
    }
    for option, (wanted, own) in options.items():
        if wanted and str(wanted).lower() != str(own).lower():
            yield f"{terms.location}: {option}= of {table.name}, which the contract has otherwise. {fix}"
    if terms.is_from_snapshots and not table.is_from_snapshots:
        yield f"{terms.location}: that {terms.name} is filled from snapshots, which takes snapshot=True on dq.ingest."
    if missing := [tag for tag in terms.tags if tag.lower() not in table.tags]:
        yield f"{terms.location}: the tags of {terms.name} ({', '.join(missing)}), which @dq.governed takes up."
