"""A digest of what a plan does. The numbers that PySpark counts or draws, and the lines of code, are no part of it."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa
from pyspark.sql.connect import expressions, plan
from pyspark.sql.connect.column import Column
from pyspark.sql.types import DataType

from dq_assets.spec.fingerprints import digest
from dq_assets.sql.dataframes.calls import arguments_of
from dq_assets.sql.dataframes.translation import LINE, NAMES, READ

_LEFT_OUT = {LINE, READ, NAMES, "origin", "_root_plan_id", "_plan_id_with_rel", "_references", "seed", "_observation"}


def fingerprint_of(top: Any) -> str:
    seen: dict[int, str] = {}
    numbers: dict[object, int] = {}

    def numbered(key: object) -> int:
        return numbers.setdefault(key, len(numbers))

    def described(node: Any) -> object:
        match node:
            case None | bool() | int() | float() | str():
                return node
            case Column():
                return described(node._expr)
            case DataType():
                return node.simpleString()
            case pa.Table():
                return [str(node.schema.types), node.column_names, repr([one.to_pylist() for one in node.columns])]
            case Mapping():
                return [[key, described(value)] for key, value in node.items()]
            case list() | tuple():
                return list(map(described, node))
            case expressions.UnresolvedNamedLambdaVariable():
                return numbered(node._name_parts[0])
            case expressions.UnresolvedFunction():
                return [node._name, node._is_distinct, described(arguments_of(node))]
            case plan.DataSource():
                # Its path and its options, which may have a password, are those of the table that stands for it.
                return [numbered(node._plan_id), node._is_streaming]
            case plan.LogicalPlan():
                if id(node) not in seen:
                    seen[id(node)] = digest(numbered(node._plan_id), parts(node))
                return seen[id(node)]
        return parts(node) if hasattr(node, "__dict__") else repr(node)

    def parts(node: Any) -> object:
        own = {key: value for key, value in vars(node).items() if key not in _LEFT_OUT}
        if own.get("_plan_id") is not None:
            own["_plan_id"] = numbered(own["_plan_id"])
        return [type(node).__name__, *map(described, own.values())]

    return digest(described(top))
