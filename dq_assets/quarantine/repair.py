"""Recording new values for held rows. The values that they were held with stay as they are."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from dq_assets.engines.duckdb.repairs import HELD_VALUES, from_text
from dq_assets.engines.duckdb.selection import columns_in, computed
from dq_assets.engines.normalization import plain_if_certain
from dq_assets.errors import ProjectError, suggest
from dq_assets.pipeline.commit import Batch
from dq_assets.pipeline.records.audit_entries import entries
from dq_assets.pipeline.runs import Run
from dq_assets.pipeline.start import Start
from dq_assets.quarantine.replay_lines import unreadable_lines
from dq_assets.quarantine.selection import Quarantine, changing, redacted_sql, verify_reason
from dq_assets.rules.casts import is_missing
from dq_assets.rules.conditions import parse_condition
from dq_assets.rules.inference import Inferred
from dq_assets.spec import columns as c
from dq_assets.spec.rules import Action
from dq_assets.spec.sensitive import Sensitive
from dq_assets.spec.tables import Kind, Table
from dq_assets.spec.types import sql_name
from dq_assets.sql.parse.parser import DqSpark, Subject
from dq_assets.storage import held
from dq_assets.storage.delta.predicates import one_of
from dq_assets.storage.staging import OPEN_ROWS
from dq_assets.storage.system_tables import CONVENTIONS

PREVIEWED = 20
_THOUSANDS = re.compile(r"\s*[+-]?[1-9]\d{0,2}\.\d{3}\s*")
_UNTRIED = "repairs"
"""As `held_under`, it differs from any fingerprint, and so makes a replay due."""

Values = Mapping[str, str | None]


@dataclass
class Repaired:
    repaired: int = 0
    changes: list[dict[str, Any]] = field(default_factory=list)
    """For the first rows, each column that was set, with its value before and after."""
    notes: list[str] = field(default_factory=list)

    def masked(self, sensitive: Sensitive) -> "Repaired":
        changes = [
            one | {side: sensitive.value(one["column"], one[side]) for side in ("before", "after")}
            for one in self.changes
        ]
        return replace(self, changes=changes)


def repair(run: Run, table: Table, where: str, assignments: Sequence[str], reason: str | None) -> Repaired:
    """Each assignment is "COLUMN = SQL", and all see the row as it was before any of them."""
    verify_repairable(table)
    verify_reason(reason, run)
    with changing(run, table) as (start, quarantine):
        rows = quarantine.read(OPEN_ROWS, where)
        current = quarantine.repaired(rows)
        by_row = assigned(quarantine, current, assignments, quarantine.editable(current))
        shown = [redacted_sql(sql, quarantine.sensitive) for sql in (where, *assignments)]
        return record_repairs(start, quarantine, rows, by_row, reason, {"where": shown[0], "set": shown[1:]})


def assigned(quarantine: Quarantine, rows: pa.Table, assignments: Sequence[str], editable: list[str]) -> list[Values]:
    """For each row, the text of the columns that are set."""
    if not assignments:
        raise ProjectError("There is nothing to set.", fix='Add --set "COLUMN = SQL", as in --set "amount = -amount".')
    values = dict[str, list[str | None]]()
    for assignment in assignments:
        subject = Subject(f'--set "{assignment}"', None)
        name, value = _parse(assignment, subject, editable)
        if name in values:
            raise subject.error(f'sets "{name}" a second time.', fix="Keep one.")
        _verify_discretion(quarantine, name, value, subject)
        # An error can quote only the values of the columns that are used.
        quarantine.session.redacted = any(one in quarantine.sensitive for one in columns_in(value))
        values[name] = computed(quarantine.session, rows, value, subject, quarantine.has_lines).to_pylist()
    quarantine.session.redacted = bool(quarantine.sensitive)
    return [dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True)]


def revert(run: Run, table: Table, where: str, reason: str | None) -> Repaired:
    """Takes back all the repairs of open rows."""
    verify_repairable(table)
    verify_reason(reason, run)
    with changing(run, table) as (start, quarantine):
        rows = quarantine.read(OPEN_ROWS, where).filter(pc.field(c.REPAIRS).is_valid())
        touched = [list(json.loads(one)) for one in rows[c.REPAIRS].to_pylist()]
        details = {"where": redacted_sql(where, quarantine.sensitive), "revert": True}
        return _commit(start, quarantine, rows, pa.nulls(rows.num_rows, pa.string()), touched, reason, details)


def record_repairs(
    start: Start, quarantine: Quarantine, rows: pa.Table, values: Sequence[Values], reason: str | None, details: object
) -> Repaired:
    """`values` has, for each of the stored rows, the text of the columns that are set."""
    _verify_reach(start, rows)
    by_row, notes = in_plain_form(quarantine, quarantine.repaired(rows.slice(0, 0)).schema, values)
    notes += _doubts(start, quarantine, by_row)
    merged = merged_repairs(rows[c.REPAIRS].to_pylist(), by_row)
    if quarantine.has_lines and rows.num_rows:
        notes += unreadable_lines(start, held.with_values(rows, {c.REPAIRS: merged}))
    result = _commit(start, quarantine, rows, merged, [*map(list, by_row)], reason, details)
    result.notes += notes
    return result


def in_plain_form(
    quarantine: Quarantine, schema: pa.Schema, values: Sequence[Values]
) -> tuple[Sequence[Values], list[str]]:
    """The values as they are to be stored, and a warning for each column in which some will not cast."""
    by_row, notes = [dict(one) for one in values], list[str]()
    for name in () if quarantine.has_lines else dict.fromkeys(name for one in values for name in one):
        owners = [one for one in by_row if name in one]
        texts, note = _plain_texts(quarantine, schema.field(name), [one[name] for one in owners])
        notes += filter(None, [note])
        for one, text in zip(owners, texts, strict=True):
            one[name] = text
    return by_row, notes


def merged_repairs(stored: Sequence[str | None], by_row: Sequence[Values]) -> pa.Array:
    merged = []
    for own, one in zip(stored, by_row, strict=True):
        # A line that is written anew starts afresh: columns that were set earlier would override it unseen.
        earlier = {} if c.RAW in one else json.loads(own or "{}")
        merged.append(json.dumps(earlier | {name.lower(): text for name, text in one.items()}, ensure_ascii=False))
    return pa.array(merged, pa.string())


def verify_repairable(table: Table) -> None:
    if table.kind is Kind.MATERIALIZED:
        raise ProjectError(
            f"{table.name} is a materialized view, whose rows are computed afresh each time and cannot be repaired.",
            fix="Mend the tables that it reads, or its query, and run it again.",
        )


def _parse(assignment: str, subject: Subject, columns: list[str]) -> tuple[str, exp.Expr]:
    try:
        parse_condition(assignment, subject)
    except ProjectError as error:
        if "," not in re.sub(r"\(.*\)|'[^']*'", "", assignment):
            raise
        raise subject.error(
            "has a comma.", fix="Give one --set for each column, and put text such as '12,50' in quotes."
        ) from error
    tokens = DqSpark().tokenize(assignment)
    if len(tokens) < 3 or tokens[1].text != "=" or tokens[0].token_type.name == "STRING":
        raise subject.error(
            'must be a column, "=" and SQL, as in "amount = -amount".', fix="Put an odd name in backticks."
        )
    name = next((known for known in columns if known.lower() == tokens[0].text.lower()), None)
    if name is None:
        problem = "dq-assets keeps" if c.is_reserved(tokens[0].text) else "the table does not have"
        raise subject.error(
            f'sets "{tokens[0].text}", which {problem}.', fix=suggest(tokens[0].text, columns, "columns")
        )
    value = parse_condition(assignment[tokens[1].end + 1 :], subject)
    if value.is_number and re.match(r"0\d", value.name):
        raise subject.error("is a number, which would lose its first zero.", fix=f"Put it in quotes: '{value.name}'")
    return name, value


def _verify_discretion(quarantine: Quarantine, name: str, value: exp.Expr, subject: Subject) -> None:
    copied = {one.parts[0].name for one in value.find_all(exp.Column) if not one.find_ancestor(exp.Predicate)}
    private = sorted(one for one in copied if one in quarantine.sensitive)
    if private and name not in quarantine.sensitive:
        raise subject.error(f'would put the sensitive "{private[0]}" into "{name}".', fix="Declare that sensitive too.")


def _verify_reach(start: Start, rows: pa.Table) -> None:
    failed = set(pc.unique(pc.list_flatten(rows[c.FAILED_RULES])).to_pylist())
    for view in start.run.project.views(start.table.reads):
        if rule := next((one for one in view.rules if one.name in failed and one.action is not Action.WARN), None):
            raise ProjectError(
                f'Some of these rows were stopped by rule "{rule.name}" on the view {view.name}, before the query that '
                "repairs follow. Nothing was repaired.",
                rule.location,
                fix=f"Move that rule to {start.table.name} and replay, or leave those rows out.",
            )


def _plain_texts(
    quarantine: Quarantine, column: pa.Field, texts: list[str | None]
) -> tuple[list[str | None], str | None]:
    """The texts as they are to be stored, and a warning if some will not cast."""
    table, session, name = quarantine.table, quarantine.session, column.name
    declared = next((one.dtype for one in table.columns or () if one.name.lower() == name.lower()), None)
    dtype = column.type if declared is None else declared
    if (pa.types.is_nested(dtype) or pa.types.is_binary(dtype)) and any(texts):
        raise ProjectError(
            f'"{name}" is a {sql_name(dtype)}, which can only be set to NULL.', fix="Mend it in the query."
        )
    plain = plain_if_certain(session, pa.array(texts, pa.string()), dtype)
    cast = from_text("c0", dtype, session.timezone, quarantine.run.project.forms_of(table).of(name).rounds)
    test = {"is_lost": f"{cast} IS NULL AND NOT {is_missing('c0', pa.string(), dtype)}"}
    lost = plain.filter(session.mapped(pa.table({"text": plain}), test, HELD_VALUES)[0])
    if not len(lost):
        return plain.to_pylist(), None
    example = quarantine.sensitive.value(name, lost[0].as_py())
    problem = f'{len(lost):,} of the new values of "{name}", such as "{example}", do not convert to {sql_name(dtype)}'
    if declared is None:
        raise ProjectError(f"{problem}. Nothing was changed.", fix="Correct them.")
    return plain.to_pylist(), f"{problem}, so a replay will leave their rows open."


def _doubts(start: Start, quarantine: Quarantine, by_row: Sequence[Values]) -> Iterator[str]:
    """A warning where 1.234 would be a thousand times as much in a file as it is in a repair."""
    project, table = start.run.project, start.table
    doubtful = {name: text for one in by_row for name, text in one.items() if text and _THOUSANDS.fullmatch(text)}
    readers = project.with_streaming_descendants([table]) if quarantine.has_lines else [table]
    for name, text in doubtful.items():
        where = f"convention = '{Inferred.COMMA}' AND {one_of('column_name', [name.lower()])}"
        if any(
            project.forms_of(one).of(name).decimal == ","
            or start.run.lake.read_system(CONVENTIONS, one.name, None, where)
            for one in readers
        ):
            shown = quarantine.sensitive.value(name, text)
            yield f'Some files write "{name}" with a decimal comma. ' + (
                f"A line's new values are read as its file's are, so there the point in {shown} separates thousands."
                if quarantine.has_lines
                else f"The point in the new value {shown} is a decimal point all the same. If it is not, take it out."
            )


def _commit(
    start: Start,
    quarantine: Quarantine,
    rows: pa.Table,
    repairs: pa.Array,
    touched: list[list[str]],
    reason: str | None,
    details: object,
) -> Repaired:
    if not rows.num_rows:
        return Repaired()
    changed = held.with_values(rows, {c.REPAIRS: repairs})
    before, after = quarantine.repaired(rows), quarantine.repaired(changed)
    batch = Batch(start, "repair")
    batch.attempt.change(changed)
    batch.audit("repair", reason, details, entries(quarantine.session, start.run.project, start.table, before, after))
    batch.state.held_under = _UNTRIED
    batch.commit_aside()
    old, new = (quarantine.texts(one.slice(0, PREVIEWED)).to_pylist() for one in (before, after))
    changes = [
        {c.ROW_ID: row_id, "column": name, "before": was[name], "after": now[name]}
        for row_id, was, now, names in zip(rows[c.ROW_ID].to_pylist(), old, new, touched, strict=False)
        for name in now
        if name.lower() in map(str.lower, names)
    ]
    return Repaired(rows.num_rows, changes)
