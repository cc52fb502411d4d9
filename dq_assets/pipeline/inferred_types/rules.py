"""The rules that hold a row whose text does not fit an inferred type. Only a batch has them."""

from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from dq_assets.rules.schemas import column_rules
from dq_assets.spec.rules import Casts, Rule
from dq_assets.spec.tables import Table
from dq_assets.spec.types import sql_name


def inferred_rules(table: Table, columns: pa.Schema) -> Iterator[Rule]:
    taken = {rule.name for rule in table.rules}
    for field in columns:
        inferred = table.inferred.get(field.name.lower())
        if not (table.inference and inferred) or (field.type == pa.string() and not inferred.hinted):
            continue
        for rule in column_rules(replace(inferred.column, name=field.name), table.inference.action, table.location):
            if isinstance(rule.test, Casts) and () not in inferred.hinted:
                dtype = "type" if pa.types.is_nested(field.type) else f"type, {sql_name(field.type)}"
                hint = f'"{inferred.advice}"' if inferred.advice else "another type"
                about = f"{field.name} fits its inferred {dtype}; if not, add {hint} to schemaHints, and dq run"
                rule = replace(rule, description=about)
            yield replace(rule, name=f"{rule.name}_inferred") if rule.name in taken else rule
