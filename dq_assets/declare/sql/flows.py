"""Flows: INSERT INTO, and AUTO CDC or APPLY CHANGES, which make a streaming table a keyed one."""

from collections.abc import Iterable
from dataclasses import replace

from sqlglot import exp

from dq_assets.declare.declarations import Listed, Written
from dq_assets.declare.names import Scope
from dq_assets.declare.sql.statements import Dataset, Flow
from dq_assets.declare.sql.token_reader import Words
from dq_assets.errors import ProjectError
from dq_assets.rules.conditions import parse_condition
from dq_assets.spec.columns import RESCUED, is_reserved
from dq_assets.spec.tables import Column, Query
from dq_assets.sql.backticks import backticked
from dq_assets.sql.parse.parser import Subject

_HISTORY = "A keyed table has only the latest row of a key. For history, use lead() in a materialized view of the feed."
_REFUSED = {
    "STORED AS SCD TYPE 2": _HISTORY,
    "TRACK HISTORY": _HISTORY,
    "IGNORE NULL UPDATES": "A newer row replaces the whole row. Use last(column, true) in a materialized view.",
    "APPLY AS TRUNCATE": "Filter the feed to what follows its last truncation, and run dq run --full-refresh.",
}
_CLAUSES = ("KEYS (", "APPLY AS DELETE WHEN", "SEQUENCE BY", "COLUMNS", "STORED AS SCD TYPE 1")
_OPTIONS = {"KEYS": "keys", "APPLY AS DELETE WHEN": "apply_as_deletes", "SEQUENCE BY": "sequence_by"}


def read_flow(words: Words, scope: Scope, target: str | None = None, name: str | None = None) -> Flow:
    """`target` is the table in whose own statement the flow stands."""
    location = words.location
    if words.take("INSERT"):
        return _read_append(words, scope, target, name)
    words.refuse({"REPLACE": "A flow adds rows. To replace them, use a materialized view."})
    words.need("AUTO CDC", "APPLY CHANGES")
    once = bool(words.take("ONCE"))
    if target is None:
        words.need("INTO")
        target = words.dotted("the table's name")
    words.refuse({"FROM SNAPSHOT": "Select the latest snapshot in a materialized view."})
    words.need("FROM")
    source = words.until("KEYS (", "SEQUENCE BY", "APPLY AS").sql("the table that has the changes")
    options: dict[str, Written] = {}
    while words:
        words.refuse(_REFUSED)
        where, clause = words.location, words.need("KEYS", *_CLAUSES[1:])
        option, value = _OPTIONS.get(clause, "columns"), object()
        if clause == "STORED AS SCD TYPE 1":
            continue
        if clause == "APPLY AS DELETE WHEN":
            condition = words.until(*_CLAUSES, "STORED AS", *_REFUSED).sql("a condition")
            value, where = condition.sql, condition.location
        elif clause == "SEQUENCE BY":
            value = _sequence(words)
        elif clause == "COLUMNS" and words.take("*"):
            if not words.take("EXCEPT"):
                continue
            option, value = "except_column_list", words.names()
        else:
            value = words.names()
        if option in options:
            raise ProjectError(f"{clause} is given twice.", where, fix="Keep one.")
        options[option] = Written(value, clause, where)
    for clause, form in (("KEYS", "KEYS (column, ...)"), ("SEQUENCE BY", "SEQUENCE BY column")):
        if _OPTIONS[clause] not in options:
            raise ProjectError(f"The flow into {target} has no {clause}.", location, fix=f"Add {form}.")
    return Flow(name, target, location, scope, source, options, once)


def _read_append(words: Words, scope: Scope, target: str | None, name: str | None) -> Flow:
    location, once = words.location, words.take("ONCE")
    if target is None:
        words.need("INTO")
        once = once or words.take("ONCE")
        target = words.dotted("the table's name")
    words.need("BY NAME")
    return Flow(name, target, location, scope, words.sql("a query"), {}, bool(once))


def _sequence(words: Words) -> str:
    given = words.until(*_CLAUSES, "STORED AS", *_REFUSED)
    if len([word for word in given.words if word.key not in ("(", ")")]) > 1:
        raise given.error("SEQUENCE BY takes one column. Compute one in a temporary view, and read that view.")
    return given.names()[0]


def apply_changes(flow: Flow, dataset: Dataset, earlier: Flow | None, warnings: list[str]) -> Query:
    """Gives the table the options of an AUTO CDC flow, and returns its query. `earlier` is another such flow."""
    options = dict(flow.options)
    sequence = options["sequence_by"]
    needed = _by_lower((*options["keys"].value, sequence.value))
    chosen, excepted = options.pop("columns", None), options.pop("except_column_list", None)
    listed = _by_lower(one.column.name for one in dataset.columns)
    unstored, deciding = _by_lower(excepted.value if excepted else ()), _deciding_columns(flow, dataset.name)
    selected = "*"
    if unstored.pop(RESCUED, None):
        # Lakeflow's sources always have it, and ours only in one mode. A query may except a column that is not there.
        selected = f"* EXCEPT ({RESCUED})"
    if chosen:
        stored = _by_lower(chosen.value)
        used = needed | deciding | _judged_columns(dataset)
        unstored = {lower: name for lower, name in used.items() if lower not in stored}
        selected = ", ".join(map(backticked, (stored | unstored).values()))
    if earlier and _shared(flow) != _shared(earlier):
        raise ProjectError(
            f"The flows into {dataset.name} share its keys, sequence, deletes and stored columns, and the one at "
            f"{earlier.location} has others.",
            flow.location,
            fix="Give both the same clauses. A temporary view can rename a feed's columns.",
        )
    if listed and sequence.value.lower() not in listed:
        unstored |= _by_lower([sequence.value])
        dataset.columns.append(Listed(Column(sequence.value, None), sequence.location))
    cause = chosen or excepted or sequence
    for name in filter(unstored.__contains__, needed):
        kept = unstored.pop(name)
        warnings.append(f'{cause.location}: {dataset.name} stores "{kept}" all the same, to place later changes by it.')
    if unstored:
        options["except_column_list"] = replace(cause, value=tuple(unstored.values()))
    for option, written in () if earlier else options.items():
        dataset.give(option, written)
    return Query(f"SELECT {selected} FROM {flow.source.sql}", flow.source.location)


def _shared(flow: Flow) -> dict[str, list[str]]:
    return {option: str(written.value).lower().split() for option, written in flow.options.items()}


def _deciding_columns(flow: Flow, name: str) -> dict[str, str]:
    if not (deletes := flow.options.get("apply_as_deletes")):
        return {}
    return _columns_in(deletes.value, Subject(f"{deletes.label} of {name}", deletes.location))


def _judged_columns(dataset: Dataset) -> dict[str, str]:
    found: dict[str, str] = {}
    for clause in (clause for clause in dataset.clauses if clause.form == "EXPECT"):
        found |= _columns_in(clause.condition, Subject(f'rule "{clause.name}" on {dataset.name}', clause.location))
    return found


def _columns_in(condition: str, subject: Subject) -> dict[str, str]:
    names = (column.parts[0].name for column in parse_condition(condition, subject).find_all(exp.Column))
    return _by_lower(one for one in names if not is_reserved(one))


def _by_lower(names: Iterable[str]) -> dict[str, str]:
    return {name.lower(): name for name in names}
