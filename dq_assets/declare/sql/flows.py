"""Flows: INSERT INTO, and AUTO CDC or APPLY CHANGES, which make a streaming table a keyed one."""

from collections.abc import Iterable
from dataclasses import replace

from sqlglot import exp

from dq_assets.declare.declarations import FROM_SNAPSHOT, Listed, Written
from dq_assets.declare.names import Scope
from dq_assets.declare.sequences import as_declared, read_sequence
from dq_assets.declare.sql.file_reads import reads_files
from dq_assets.declare.sql.statements import Dataset, Flow
from dq_assets.declare.sql.token_reader import Words
from dq_assets.errors import ProjectError
from dq_assets.rules.conditions import parse_condition
from dq_assets.spec.bodies import Query
from dq_assets.spec.columns import RESCUED, SOURCE_FILE, is_reserved
from dq_assets.spec.tables import Column
from dq_assets.sql.backticks import backticked
from dq_assets.sql.parse.parser import Subject

_OPTIONS = {
    "KEYS": "keys",
    "IGNORE NULL UPDATES": "ignore_null_updates",
    "APPLY AS DELETE WHEN": "apply_as_deletes",
    "APPLY AS TRUNCATE WHEN": "apply_as_truncates",
    "SEQUENCE BY": "sequence_by",
    "COLUMNS": "columns",
    "STORED AS SCD TYPE": "scd_type",
    "TRACK HISTORY ON": "track_history",
}
_EXCEPTING = {"columns": "except_column_list", "track_history": "track_history_except"}
_OF_EVENTS = {"scd_type", "ignore_null_updates", "apply_as_truncates"}
_STARTS = ("KEYS (", "IGNORE NULL UPDATES", "APPLY AS", "SEQUENCE BY", "COLUMNS", "STORED AS", "TRACK HISTORY")
_REFUSED = {
    "IGNORE NULL UPDATES ON": "It applies to all the columns or to none. Remove ON and its list.",
    "WITH VERSION": "Snapshots apply in the order in which they were loaded. Remove it, or use SEQUENCE BY.",
}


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
    words.need("FROM")
    options: dict[str, Written] = {}
    if not words.sees("SNAPSHOT .", "SNAPSHOT KEYS (") and words.sees("SNAPSHOT"):
        options[FROM_SNAPSHOT] = Written(True, "FROM SNAPSHOT", words.location)
        words.take("SNAPSHOT")
    starts = (start for start in _STARTS if start != "COLUMNS")
    source = words.until(*starts, *_REFUSED).sql("the table that has the changes")
    while words:
        words.refuse({**_REFUSED, "WHERE": "Here it only tunes Spark, so remove it. To leave rows out, use a view."})
        option, written = _read_clause(words)
        if option in options:
            raise ProjectError(f"{written.label} is given twice.", written.location, fix="Keep one.")
        options[option] = written
    if "keys" not in options:
        raise ProjectError(f"The flow into {target} has no KEYS.", location, fix="Add KEYS (column, ...).")
    if "sequence_by" not in options:
        options.setdefault(FROM_SNAPSHOT, Written(False, "SEQUENCE BY", location))
    said = {option: one for option, one in options.items() if one.value is not None}
    return Flow(name, target, location, scope, source, said, once)


def _read_clause(words: Words) -> tuple[str, Written]:
    """The value is None for a clause that says what would hold without it."""
    where, clause = words.location, words.need(*_OPTIONS)
    option, value = _OPTIONS[clause], object()
    if clause.endswith("WHEN"):
        condition = words.until(*_STARTS).sql("a condition")
        value, where = condition.sql, condition.location
    elif option == "sequence_by":
        value = f"({words.until(*_STARTS).sql('a column or an expression').sql})"
    elif option == "scd_type":
        value = 2 if words.need("1", "2") == "2" else None
    elif option == "ignore_null_updates":
        value = True
    elif option in _EXCEPTING and words.take("*"):
        option, value = (_EXCEPTING[option], words.names()) if words.take("EXCEPT") else (option, None)
    else:
        value = words.names()
    return option, Written(value, clause, where)


def _read_append(words: Words, scope: Scope, target: str | None, name: str | None) -> Flow:
    location, once = words.location, words.take("ONCE")
    if target is None:
        words.need("INTO")
        once = once or words.take("ONCE")
        target = words.dotted("the table's name")
    words.need("BY NAME")
    return Flow(name, target, location, scope, words.sql("a query"), {}, bool(once))


def apply_changes(flow: Flow, dataset: Dataset, earlier: Flow | None, warnings: list[str]) -> Query:
    """Gives the table the options of an AUTO CDC flow, and returns its query. `earlier` is another such flow."""
    if earlier and _shared(flow) != _shared(earlier):
        raise ProjectError(
            f"The flows into {dataset.name} share its keys, sequence, deletes, history and stored columns, and the one "
            f"at {earlier.location} has others.",
            flow.location,
            fix="Give both the same clauses. A temporary view can rename a feed's columns.",
        )
    options = dict(flow.options)
    chosen, excepted = options.pop("columns", None), options.pop("except_column_list", None)
    snapshots = options.pop(FROM_SNAPSHOT, None)
    dataset.from_snapshot = dataset.from_snapshot or snapshots
    if snapshots and snapshots.value and reads_files(flow.source):
        dataset.options.setdefault("snapshot", snapshots)
    keys, sequence, computed = _by_lower(options["keys"].value), dict[str, str](), list[str]()
    cause = chosen or excepted or options.get("sequence_by") or options["keys"]
    if written := options.get("sequence_by"):
        names, sql = read_sequence([written.value], (), _subject(written, dataset))
        sequence, computed = _by_lower(name for name in names if name not in sql), list(sql.values())
        options["sequence_by"] = replace(written, value=as_declared(names, sql))
    # A table in SQL stores its sequence, even if told not to, so that it need not keep its events.
    keeps_events = bool(computed or snapshots or _OF_EVENTS & options.keys() or not flow.location.is_sql)
    unstored, selected = _by_lower(excepted.value if excepted else ()), "*"
    # Pipelines often give this name to a column of their own. Here every row keeps it.
    unstored.pop(SOURCE_FILE, None)
    if unstored.pop(RESCUED, None):
        # Lakeflow's sources always have it, and ours only in one mode. A query may except a column that is not there.
        selected = f"* EXCEPT ({RESCUED})"
    if chosen:
        stored = _by_lower(chosen.value)
        used = keys | sequence | _deciding_columns(flow, dataset, computed) | _judged_columns(dataset)
        unstored = {lower: name for lower, name in used.items() if lower not in stored}
        selected = ", ".join(map(backticked, (stored | unstored).values()))
    listed = _by_lower(one.column.name for one in dataset.columns)
    for lower in [lower for lower in sequence if listed and lower not in listed]:
        unstored[lower] = sequence[lower]
        if not keeps_events:
            dataset.columns.append(Listed(Column(sequence[lower], None), options["sequence_by"].location))
    for name in filter(unstored.__contains__, keys if keeps_events else keys | sequence):
        kept = unstored.pop(name)
        warnings.append(f'{cause.location}: {dataset.name} stores "{kept}" all the same, to place later changes by it.')
    tracks_all = options.keys().isdisjoint(("track_history", "track_history_except"))
    if "scd_type" in options and tracks_all and sequence.keys() - unstored.keys():
        # Lakeflow tracks every column that the table stores. Beside TRACK HISTORY, that would undo the clause.
        options["track_sequence"] = replace(options["scd_type"], value=True)
    if unstored:
        options["except_column_list"] = replace(cause, value=tuple(unstored.values()))
    for option, written in () if earlier else options.items():
        dataset.give(option, written)
    return Query(f"SELECT {selected} FROM {flow.source.sql}", flow.source.location)


def _shared(flow: Flow) -> dict[str, list[str]]:
    return {option: str(written.value).lower().split() for option, written in flow.options.items()}


def _deciding_columns(flow: Flow, dataset: Dataset, computed: Iterable[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for written in filter(None, map(flow.options.get, ("apply_as_deletes", "apply_as_truncates"))):
        found |= _columns_in(written.value, _subject(written, dataset))
    for sql in computed:
        found |= _columns_in(sql, _subject(flow.options["sequence_by"], dataset))
    return found


def _subject(written: Written, dataset: Dataset) -> Subject:
    return Subject(f"{written.label} of {dataset.name}", written.location)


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
