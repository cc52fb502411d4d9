"""TBLPROPERTIES: Delta's own, and under `dq.` the options for which Lakeflow has no syntax."""

from typing import Any

from dq_assets.declare import options
from dq_assets.declare.declarations import Written
from dq_assets.declare.delta_properties import not_set, screen_properties
from dq_assets.declare.sql.statements import Dataset
from dq_assets.declare.sql.token_reader import Words
from dq_assets.errors import Location, ProjectError, suggest
from dq_assets.spec.value_formats import EVERY_COLUMN

_HAS_SYNTAX = {"name", "path", "comment", "schema_", "inputs", "partition_cols", "table_properties", "private"}
OF_QUARANTINE = set(options.QuarantineOptions.model_fields)
GOVERNED = "governed"
OF_FILES = set(options.IngestOptions.model_fields) - _HAS_SYNTAX
OF_VIEWS = set(options.MaterializedOptions.model_fields) - _HAS_SYNTAX - {"temporary"} | OF_QUARANTINE | {GOVERNED}
OF_TABLES = set(options.StreamingOptions.model_fields) - _HAS_SYNTAX - {"temporary", "from_snapshots"} | OF_VIEWS

_BY_COLUMN = ("decimal", "day_first", "formats", "round_to_scale", "null_values")
_LISTS = (
    *("keys", "except_column_list", "track_history", "track_history_except"),
    *("sensitive", "safe", "columns", "null_values", GOVERNED),
)
_FLAGS = (
    *("day_first", "round_to_scale", "hold_totals", "growing", "snapshot", "trust_quotes", "trailing_delimiter"),
    *("ignore_null_updates", "close_superseded"),
)


def read_properties(words: Words, dataset: Dataset, warnings: list[str]) -> None:
    start, seen, others = words.location, set(), []
    by_column: dict[str, Written] = {}
    while words:
        location = words.location
        key = words.next("").text if words.sees_string() else words.dotted("a property's name")
        words.take("=")
        value = words.value(f"the value of '{key}'")
        if key.lower() in seen:
            raise ProjectError(f"The property '{key}' is given twice.", location, fix="Keep one.")
        seen.add(key.lower())
        prefix, _, rest = key.lower().partition(".")
        if prefix == "dq":
            option, column = _option(rest, location)
            if option in _BY_COLUMN:
                own = by_column.setdefault(option, Written({}, f"'{key}'", location))
                own.value[column] = _typed(option, value)
            else:
                dataset.give(option, Written(_typed(option, value), f"'{key}'", location))
        elif dataset.kind == "temporary_view":
            warnings.append(not_set(key, location))
        else:
            others.append((key, value, location))
        if not words.take(","):
            words.finish("a comma or a closing bracket")
    for option, written in by_column.items():
        dataset.give(option, written)
    if stored := screen_properties(others, warnings):
        dataset.give("table_properties", Written(stored, "TBLPROPERTIES", start))


def _option(key: str, location: Location) -> tuple[str, str]:
    option, _, column = key.partition(".")
    if option not in OF_FILES | OF_TABLES:
        hint = suggest(f"dq.{option}", sorted(f"dq.{name}" for name in OF_FILES | OF_TABLES), "properties")
        raise ProjectError(f"The property 'dq.{key}' is unknown.", location, fix=hint)
    if column and option not in _BY_COLUMN:
        raise ProjectError(f"The property 'dq.{option}' is for the whole table.", location, fix=f'Remove ".{column}".')
    return option, column or EVERY_COLUMN


def _typed(option: str, value: str) -> Any:
    """What does not convert stays text, for the options' own check to refuse."""
    if option in _FLAGS:
        return {"true": True, "false": False}.get(value.lower(), value)
    if option in _LISTS or option == "formats":
        # A date pattern may have a comma.
        return tuple(part.strip() for part in value.split("|" if option == "formats" else ","))
    if option == "widths":
        return tuple(int(part) if part.strip().isdecimal() else part for part in value.split(","))
    return int(value) if option in ("skip_rows", "header_rows") and value.isdecimal() else value
