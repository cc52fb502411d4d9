"""The columns that each load of an ingested table had, and their types."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from dq_assets.sources.history import History, Record
from dq_assets.spec.columns import RESCUED, is_reserved
from dq_assets.spec.types import sql_name, storable

TYPES = "types"
"""The fact of a load's columns, where they are not those of the load before."""
EARLIER_TYPES = "earlier_types"
"""The fact of the table's columns before this load, if the one before it has no record of its own."""
NO_TYPE = "VOID"

Types = Mapping[str, str]
"""By a column's name in lower case, its type in SQL."""


def types_of(schema: pa.Schema) -> Types:
    return {
        field.name.lower(): NO_TYPE if pa.types.is_null(field.type) else sql_name(storable(field.type))
        for field in schema
        if not is_reserved(field.name) and field.name != RESCUED
    }


def last_types(history: History) -> Types | None:
    last = next((load for load in reversed(history.in_order) if TYPES in load.facts or _is_guessed(load)), None)
    return last.facts.get(TYPES) if last else None


def type_facts(own: Types, before: Types | None, stored: pa.Schema | None) -> dict[str, Any]:
    """`before` has those of the load before, if they are known."""
    if before is None and stored is not None:
        return {TYPES: own, EARLIER_TYPES: types_of(stored)}
    return {} if own == before else {TYPES: own}


def types_by_load(history: History, stored: pa.Schema) -> list[tuple[Record, Types]]:
    """A load with no record of its own is taken to have had all the columns that the table had after it."""
    known: list[Types | None] = []
    for load in history.in_order:
        known.append(load.facts.get(TYPES, known[-1] if known and not _is_guessed(load) else None))
    found, later = [], types_of(stored)
    for load, own in zip(reversed(history.in_order), reversed(known), strict=True):
        found.append((load, later if own is None else own))
        later = load.facts.get(EARLIER_TYPES, later)
    return found[::-1]


def recalled_columns(history: History, stored: pa.Schema) -> set[str]:
    """In lower case, those that only recalled deliveries have had."""
    recalled, counting = set[str](), set[str]()
    for load, types in types_by_load(history, stored) if history.recalled else ():
        (recalled if history.is_recalled(load) else counting).update(types)
    return recalled - counting


def _is_guessed(load: Record) -> bool:
    """Whether a recovery has made its record from its rows alone."""
    return bool(load.facts.get("format") == "unknown")
