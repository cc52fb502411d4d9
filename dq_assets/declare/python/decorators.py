"""The declaration API. The decorators stack in any order and return the function unchanged."""

import os
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

from dq_assets.declare.declarations import AcrossRows, BadArgument, Call, as_given, await_use, call_site, record

if TYPE_CHECKING:
    from dq_assets.spec.files import SourceSpec

F = TypeVar("F", bound=Callable[..., Any])
OnNewColumns = Literal["add", "warn", "rescue", "fail"]
OnViolation = Literal["warn", "drop", "quarantine", "fail"]
OnRepeat = Literal["refuse", "skip", "load"]
OnChange = Literal["refuse", "skip", "load", "replace"]
Format = Literal["csv", "tsv", "json", "jsonl", "parquet", "xlsx", "xls", "ods", "avro", "xml", "fixed", "delta"]
DecimalMark = str | Mapping[str, str]
DayFirst = bool | Mapping[str, bool]
RuleTest = str | AcrossRows
Formats = str | Sequence[str] | Mapping[str, str | Sequence[str]]


def ingest(
    name: str,
    path: "str | os.PathLike[str] | SourceSpec | Callable[[Any], tuple[Any, Any] | None]",
    *,
    format: Format | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    quote: Literal['"', "'", ""] | None = None,
    escape: Literal['"', "\\"] | None = None,
    trust_quotes: bool = False,
    trailing_delimiter: bool = False,
    skip_rows: int | None = None,
    header_rows: int | None = None,
    columns: Sequence[str] | None = None,
    widths: Sequence[int] | Mapping[str, int] | None = None,
    sheet: str | None = None,
    member: str | None = None,
    records: str | None = None,
    null_values: str | Sequence[str] | Mapping[str, str | Sequence[str]] | None = None,
    hold_totals: bool = True,
    growing: bool | None = None,
    snapshot: bool = False,
    decimal: DecimalMark | None = None,
    day_first: DayFirst | None = None,
    formats: Formats | None = None,
    on_new_columns: OnNewColumns | None = None,
    on_bad_file: Literal["fail", "warn"] = "fail",
    on_changed_file: OnChange | None = None,
    on_duplicate_file: OnRepeat = "skip",
    sensitive: str | Sequence[str] | None = None,
    safe: str | Sequence[str] | None = None,
    comment: str | None = None,
    table_properties: Mapping[str, str] | None = None,
    **unknown: Any,
) -> None:
    """Declares a bronze table that takes in each row of the files under `path` once, exactly as written.

    `path` is a folder, a file, a glob or a Delta table, relative to dq.yaml. How each file is laid out is detected,
    unless it is declared, but text is UTF-8 unless a byte order mark or `encoding` says otherwise.
    `decimal`, `day_first` and `formats` are defaults for the tables that give the text types.
    A file that changes after it was loaded is refused, unless `on_changed_file` says otherwise: with "replace", its
    new content takes the place of its old rows. With `snapshot`, each file is the whole of the data. `path` may then
    be a function that takes the last version, and returns the next snapshot and its version, or None.
    """
    arguments = {key: value for key, value in locals().items() if key != "unknown"}
    record(Call("ingest", arguments, call_site(), unknown=unknown))


@overload
def table(name: F, /) -> F: ...
@overload
def table(
    name: str | None = None,
    *,
    schema: object = None,
    keys: str | Sequence[str] | None = None,
    sequence_by: str | Sequence[str] | None = None,
    apply_as_deletes: str | None = None,
    apply_as_truncates: str | None = None,
    ignore_null_updates: bool = False,
    from_snapshots: bool = False,
    scd_type: Literal[1, 2] = 1,
    track_history: str | Sequence[str] | None = None,
    track_history_except: str | Sequence[str] | None = None,
    track_sequence: bool = False,
    except_column_list: str | Sequence[str] | None = None,
    on_missing_columns: Literal["hold", "null"] = "hold",
    inputs: Mapping[str, str] | None = None,
    partition_cols: str | Sequence[str] | None = None,
    on_new_columns: OnNewColumns | None = None,
    on_schema_violation: OnViolation | None = None,
    decimal: DecimalMark | None = None,
    day_first: DayFirst | None = None,
    formats: Formats | None = None,
    round_to_scale: bool | Sequence[str] | None = None,
    sensitive: str | Sequence[str] | None = None,
    safe: str | Sequence[str] | None = None,
    comment: str | None = None,
    table_properties: Mapping[str, str] | None = None,
    private: bool = False,
    engine: str | None = None,
) -> Callable[[F], F]: ...
def table(name: Any = None, **options: Any) -> Any:
    """Declares a streaming table, which reads only the new rows of its first input.

    The function returns Spark SQL or, given `inputs`, takes and returns pandas frames. With `keys`, the table
    holds one row a key: the highest `sequence_by`, then the latest arrival. If that row meets `apply_as_deletes`,
    the key has none. `sequence_by` is a column, an expression, or a list of them. A row that meets
    `apply_as_truncates` deletes all those with an earlier sequence. With `ignore_null_updates`, a NULL keeps the
    value that the key had. With `scd_type=2`, the table holds every version of a key, from `__START_AT` to `__END_AT`,
    and a change to one of the columns in `track_history`, which are all by default, begins a new version.
    The sequence is among them only with `track_sequence`.
    With `from_snapshots`, the query is run whole at each update, and each result is a snapshot of the table's data.
    A function that returns nothing leaves the table to its append flows.
    """
    return _dataset("table", name, options)


def append_flow(
    *,
    target: str,
    name: str | None = None,
    once: bool = False,
    updates: bool = False,
    inputs: Mapping[str, str] | None = None,
    comment: str | None = None,
    **unknown: Any,
) -> Callable[[F], F]:
    """Declares a further flow into the streaming table `target`, with a checkpoint of its own.

    The function is written as a table's is, and the flow has its name unless `name` is given. All the flows of a table
    share its schema, rules, keys, quarantine and gate. With `once`, the flow runs one time, and again only in a full
    refresh; it may then be any query. With `updates`, a sink may get each new version of a row, such as a total.
    """
    arguments = {key: value for key, value in locals().items() if key != "unknown"}
    return recorder("append_flow", arguments, unknown)


def sink(name: str, format: Literal["delta", "kafka"], options: Mapping[str, object] | None = None) -> None:
    """Declares a place outside the project's tables, to which append flows send their rows.

    A Delta table, which is named by the option "path" or "tableName", gets each row exactly once. Kafka, with the
    options "kafka.bootstrap.servers" and "topic", gets each at least once, as the columns `key`, `value` and `headers`.
    A sink takes no expectations and cannot be read. A full refresh neither clears it nor sends a row again.
    """
    record(Call("sink", {"name": name, "format": format, "options": options}, call_site()))


@overload
def foreach_batch_sink(name: F, /) -> F: ...
@overload
def foreach_batch_sink(name: str | None = None) -> Callable[[F], F]: ...
def foreach_batch_sink(name: Any = None) -> Any:
    """Declares a sink that is a function of `(frame, batch_id)`, and has its name unless `name` is given.

    The frame is from pandas, or from Arrow if the parameter is annotated `pyarrow.Table`. If the function raises or its
    process dies, the next run calls it with that batch again, under the same id.
    """
    if callable(name):
        return recorder("foreach_batch_sink", {"name": None})(name)
    return recorder("foreach_batch_sink", {"name": name})


@overload
def materialized_view(name: F, /) -> F: ...
@overload
def materialized_view(
    name: str | None = None,
    *,
    schema: object = None,
    inputs: Mapping[str, str] | None = None,
    partition_cols: str | Sequence[str] | None = None,
    on_new_columns: OnNewColumns | None = None,
    on_schema_violation: OnViolation | None = None,
    decimal: DecimalMark | None = None,
    day_first: DayFirst | None = None,
    formats: Formats | None = None,
    round_to_scale: bool | Sequence[str] | None = None,
    sensitive: str | Sequence[str] | None = None,
    safe: str | Sequence[str] | None = None,
    comment: str | None = None,
    table_properties: Mapping[str, str] | None = None,
    private: bool = False,
    engine: str | None = None,
) -> Callable[[F], F]: ...
def materialized_view(name: Any = None, **options: Any) -> Any:
    """Declares a table that is recomputed whole, and replaced at once, when an input or its definition changes."""
    return _dataset("materialized_view", name, options)


@overload
def temporary_view(name: F, /) -> F: ...
@overload
def temporary_view(name: str | None = None, *, comment: str | None = None) -> Callable[[F], F]: ...
def temporary_view(name: Any = None, **options: Any) -> Any:
    """Declares a named SQL query that is not stored. Its rules apply, and are counted, where it is read."""
    return _dataset("temporary_view", name, options)


view = temporary_view


def expect(name: str, condition: RuleTest) -> Callable[[F], F]:
    """Counts the rows for which the condition is not true, and writes them all the same."""
    return _rules("expect", "warn", [(name, condition)])


def expect_or_drop(name: str, condition: RuleTest) -> Callable[[F], F]:
    """Counts and leaves out the rows for which the condition is not true."""
    return _rules("expect_or_drop", "drop", [(name, condition)])


def expect_or_quarantine(name: str, condition: RuleTest) -> Callable[[F], F]:
    """Holds the rows for which the condition is not true in the table's quarantine."""
    return _rules("expect_or_quarantine", "quarantine", [(name, condition)])


def expect_or_fail(name: str, condition: RuleTest) -> Callable[[F], F]:
    """Fails the update, committing nothing, if the condition is not true of every row."""
    return _rules("expect_or_fail", "fail", [(name, condition)])


def expect_all(rules: Mapping[str, RuleTest]) -> Callable[[F], F]:
    """`expect` for each name and condition."""
    return _rules("expect_all", "warn", _pairs(rules))


def expect_all_or_drop(rules: Mapping[str, RuleTest]) -> Callable[[F], F]:
    """`expect_or_drop` for each name and condition."""
    return _rules("expect_all_or_drop", "drop", _pairs(rules))


def expect_all_or_quarantine(rules: Mapping[str, RuleTest]) -> Callable[[F], F]:
    """`expect_or_quarantine` for each name and condition."""
    return _rules("expect_all_or_quarantine", "quarantine", _pairs(rules))


def expect_all_or_fail(rules: Mapping[str, RuleTest]) -> Callable[[F], F]:
    """`expect_or_fail` for each name and condition."""
    return _rules("expect_all_or_fail", "fail", _pairs(rules))


def constraint(name: str, condition: str) -> Callable[[F], F]:
    """Makes the condition a CHECK constraint of the Delta table, which binds every writer.

    The table's own updates hold the rows for which it is not true, as `expect_or_quarantine` does.
    """
    return _rules("constraint", "quarantine", [(name, condition)])


def unique(*columns: str | Sequence[str]) -> AcrossRows:
    """In place of a condition: no row of the table, and no earlier one of the batch, has the same values.

    A row with a null in one of the columns passes.
    """
    return AcrossRows("unique", columns[0] if len(columns) == 1 else columns)


def references(columns: str | Sequence[str], parent: str | Sequence[str]) -> AcrossRows:
    """In place of a condition: some row has the same value in `parent`, which is "schema.table.column".

    For a key of several columns, give two lists. A row with a null in one of its columns passes.
    """
    return AcrossRows("references", columns, parent)


def governed(*tags: str) -> Callable[[F], F]:
    """Takes up the rules that `dq rules set --tag` stores under these tags, as they are at each update."""
    if not tags or not all(isinstance(tag, str) for tag in tags):
        raise BadArgument('dq.governed takes one tag or more, as in @dq.governed("pii").')
    return recorder("governed", {"tags": tags})


def quarantine(
    *,
    max_rate: float | None = None,
    replay_at_rows: int | None = None,
    replay_at_age: str | timedelta | None = None,
    expire_after: str | timedelta | None = None,
    close_superseded: bool = True,
    **unknown: Any,
) -> Callable[[F], F]:
    """Sets the limits of a table's quarantine. Each is off by default.

    The gate closes while any one batch has more than `max_rate` of its rows open. The replay sensor launches a
    replay when the open rows reach `replay_at_rows`, or the oldest reaches `replay_at_age`, such as "24h".
    Rows that have been open for `expire_after` close as expired, and still count against `max_rate`.
    A held row closes as superseded when a newer row of its key is written, unless `close_superseded` is false.
    """
    arguments = {key: value for key, value in locals().items() if key != "unknown"}
    return recorder("quarantine", arguments, unknown)


def monitor(
    table: str | None = None,
    *,
    path: str | os.PathLike[str] | None = None,
    timestamp: str | None = None,
    slices: str | Sequence[str] | None = None,
    deadline: str | timedelta | None = None,
    profile: bool = True,
    granularity: str | Sequence[str] | None = None,
    metrics: Mapping[str, str] | None = None,
    baseline: str | None = None,
    prediction: str | None = None,
    label: str | None = None,
    model_id: str | None = None,
    problem_type: Literal["classification", "regression"] | None = None,
    sensitive: str | Sequence[str] | None = None,
    **unknown: Any,
) -> Callable[[F], F]:
    """Profiles a table, and tells its monitors more than they can see for themselves. All tables are monitored.

    It is a decorator, or a call that names its table. With `path`, that is a Delta table which someone else writes.
    With `timestamp`, rows count at that time and not when they were written, so the table's past is learned at once.
    """
    arguments = {key: value for key, value in locals().items() if key != "unknown"}
    bare: Any = table
    if table is None or callable(bare):
        decorator: Callable[[Any], Any] = recorder("monitor", {**arguments, "table": None}, unknown)
        return decorator if table is None else decorator(bare)
    record(Call("monitor", arguments, call_site(), unknown=unknown))
    return lambda function: function


def check(name: str, *, on: str, query: str, blocking: bool = False) -> None:
    """Declares a check on a table, which fails when `query` returns rows. A blocking one closes the gate."""
    record(Call("check", {"name": name, "on": on, "query": query, "blocking": blocking}, call_site()))


@overload
def on_event_hook(function: F, /, *, max_allowable_consecutive_failures: int | None = None) -> F: ...
@overload
def on_event_hook(*, max_allowable_consecutive_failures: int | None = None) -> Callable[[F], F]: ...
def on_event_hook(function: Any = None, /, *, max_allowable_consecutive_failures: int | None = None) -> Any:
    """Has the function called with each event of the event log, as a dict. If it raises, no update fails.

    After more than `max_allowable_consecutive_failures` in a row, it is not called again in that run.
    """
    decorator = recorder("on_event_hook", {"max_allowable_consecutive_failures": max_allowable_consecutive_failures})
    return decorator if function is None else decorator(function)


def _dataset(kind: str, name: Any, options: Mapping[str, Any]) -> Any:
    if callable(name):
        return recorder(kind, options)(name)
    return recorder(kind, {"name": name, **{key: as_given(value) for key, value in options.items()}})


def _pairs(rules: object) -> list[tuple[object, object]]:
    return list(rules.items()) if isinstance(rules, Mapping) else [(None, None)]


def _rules(name: str, action: str, rules: Sequence[tuple[object, object]]) -> Callable[[F], F]:
    return recorder(name, {"action": action, "rules": [(as_given(rule), as_given(test)) for rule, test in rules]})


def recorder(name: str, arguments: Mapping[str, Any], unknown: Mapping[str, Any] | None = None) -> Callable[[F], F]:
    """A decorator that records this call."""
    site = call_site()

    def decorate(function: F) -> F:
        record(Call(name, arguments, site, function, unknown or {}))
        return function

    await_use(name, site, decorate)
    return decorate
