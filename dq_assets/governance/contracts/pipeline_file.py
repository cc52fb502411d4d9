"""A pipeline file for a contract's table that the project lacks. It has all its rules, so that a clone has them too."""

from collections.abc import Iterator, Sequence

from dq_assets.governance.contracts.terms import Demand, Link, Property, Terms
from dq_assets.governance.suggestions.python_text import function_name, literal, table_sql
from dq_assets.rules.texts import not_null_text, read_text, spark_name
from dq_assets.spec.rules import Action, Unique
from dq_assets.spec.types import sql_name
from dq_assets.sql.duckdb.quoting import spark_text
from dq_assets.sql.parse.parser import Subject

_DECORATORS = {
    Action.WARN: "expect",
    **{one: f"expect_or_{one}" for one in (Action.DROP, Action.QUARANTINE, Action.FAIL)},
}


def pipeline_text(
    terms: Terms, table: str, stem: str, path: str, links: Sequence[Link], rules: Sequence[Demand]
) -> str:
    """`stem` names its ingested table. `rules` are those that do not follow from the rest."""
    source = f"bronze.{stem}"
    typed = [one for one in terms.properties if one.dtype is not None and one.name not in terms.untyped]
    options = {
        "name": table,
        "comment": terms.description,
        "keys": terms.keys,
        "sequence_by": terms.sequence_by[0] if len(terms.sequence_by) == 1 else terms.sequence_by,
        "scd_type": terms.scd_type,
        "track_history": terms.track_history,
        "track_history_except": terms.track_history_except,
        "track_sequence": terms.track_sequence,
        "ignore_null_updates": terms.ignore_null_updates,
        "partition_cols": terms.partition_cols,
        "sensitive": [one.name for one in terms.properties if one.is_sensitive],
        "on_schema_violation": terms.schema_action is not Action.QUARANTINE and terms.schema_action.value,
        "on_new_columns": 0 < len(typed) < len(terms.properties) and "add",
    }
    ingested = [literal(source), literal(path), *(["snapshot=True"] if terms.is_from_snapshots else [])]
    lines = ["import dq_assets as dq", "", f"dq.ingest({', '.join(ingested)})", ""]
    lines += [*_columns(terms, typed), ""] if typed else []
    lines += ["", "@dq.table("]
    lines += [f"    {name}={_argument(value)}," for name, value in options.items() if value]
    if formats := [f"{literal(one.name)}: {literal(one.pattern)}" for one in typed if one.pattern]:
        lines.append(f"    formats={{{', '.join(formats)}}},")
    lines += [*["    schema=COLUMNS,"] * bool(typed), ")"]
    lines += map(_decorator, rules)
    for link in links:
        ends = (link.columns, [f"{link.parent}.{column}" for column in link.parent_columns])
        lines.append(
            f"@dq.{_DECORATORS[link.action]}({literal(link.name)}, dq.references({', '.join(map(_argument, ends))}))"
        )
    return "\n".join(
        [*lines, f"def {function_name(table)}():", f"    return {literal(f'SELECT * FROM {table_sql(source)}')}", ""]
    )


def _decorator(rule: Demand) -> str:
    test, _ = read_text(rule.condition, Subject(rule.name, None))
    if isinstance(test, Unique):
        return (
            f"@dq.{_DECORATORS[rule.action]}({literal(rule.name)}, dq.unique({', '.join(map(literal, test.columns))}))"
        )
    binds = rule.is_constraint and rule.action is Action.QUARANTINE
    return f"@dq.{'constraint' if binds else _DECORATORS[rule.action]}({literal(rule.name)}, {literal(rule.condition)})"


def _columns(terms: Terms, typed: Sequence[Property]) -> Iterator[str]:
    def is_required(column: Property) -> bool:
        implied = (f"{column.name}_not_null", not_null_text(column.name), terms.schema_action)
        return any((one.name, one.condition, one.action) == implied for one in terms.demands)

    yield "COLUMNS = ("
    for column in typed:
        about = f" COMMENT {spark_text(' '.join(column.description.split()))}" if column.description else ""
        declared = f"{spark_name(column.name)} {sql_name(column.dtype)}{' NOT NULL' * is_required(column)}{about}"
        yield f"    {literal(declared + ', ' * (column is not typed[-1]))}"
    yield ")"


def _argument(value: object) -> str:
    if isinstance(value, int):
        return str(value)
    return f"[{', '.join(map(literal, value))}]" if isinstance(value, list | tuple) else literal(str(value))
