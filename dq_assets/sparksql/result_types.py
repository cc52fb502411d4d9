"""The types of results, where sqlglot has none or another than Spark's. Implicit casts depend on them."""

from collections.abc import Callable
from typing import Any

from sqlglot import exp
from sqlglot.dialects.spark import Spark
from sqlglot.optimizer.annotate_types import TypeAnnotator

from dq_assets.sparksql.functions import signature_of
from dq_assets.sparksql.limits import MOST_REPEATED, size_of, too_repetitive

_INSTANTS = (exp.TimestampAdd, exp.TimestampFromParts, exp.TimestampTrunc, exp.AtTimeZone, exp.FromTimeZone)


def _by(type_of: Callable[[exp.Expr], exp.DataType | None]) -> dict[str, object]:
    return {"annotator": lambda annotator, node: annotator._set_type(node, type_of(node))}


def _item_type(array: exp.Expr) -> exp.DataType | None:
    return next(iter(array.type.expressions), None) if array.type else None


def _annotate_call(annotator: TypeAnnotator, call: exp.Expr) -> None:
    signature = signature_of(call)
    if signature is None:
        Spark.EXPRESSION_METADATA[exp.Anonymous]["annotator"](annotator, call)
    elif signature.gives in ("SAME", "ITEM"):
        first = call.expressions[0]
        annotator._set_type(call, first.type if signature.gives == "SAME" else _item_type(first))
    else:
        annotator._set_type(call, exp.DataType.build(signature.gives.replace("TIMESTAMP", "TIMESTAMPTZ")))


def _annotate_sum(annotator: TypeAnnotator, total: exp.Expr) -> None:
    Spark.EXPRESSION_METADATA[exp.Sum]["annotator"](annotator, total)
    if total.type and total.is_type(exp.DType.DECIMAL) and total.type.expressions:
        scale = "".join(part.name for part in total.type.expressions[1:]) or "0"
        annotator._set_type(total, exp.DataType.build(f"DECIMAL(38, {scale})"))


def _annotate_struct(annotator: TypeAnnotator, struct: exp.Expr) -> None:
    """One with two fields of the last doubles its type with each WITH clause."""
    Spark.EXPRESSION_METADATA[exp.Struct]["annotator"](annotator, struct)
    if struct.type and size_of(struct.type) > MOST_REPEATED:
        raise too_repetitive()


RESULT_TYPES: dict[type, dict[str, Any]] = {
    **Spark.EXPRESSION_METADATA,
    **{kind: {"returns": exp.DType.TIMESTAMPTZ} for kind in (*_INSTANTS, exp.CurrentTimestamp)},
    **{kind: {"returns": exp.DType.INT} for kind in (exp.RegexpCount, exp.RegexpInstr)},
    **{kind: {"returns": exp.DType.TEXT} for kind in (exp.RegexpSubstr, exp.Decode)},
    **{kind: _by(lambda node: node.this.type) for kind in (exp.Try, exp.Round, exp.Floor, exp.Ceil)},
    **{kind: _by(lambda node: _item_type(node.this)) for kind in (exp.ArrayMax, exp.ArrayMin)},
    exp.Anonymous: {"annotator": _annotate_call},
    exp.Struct: {"annotator": _annotate_struct},
    exp.Sum: {"annotator": _annotate_sum},
    exp.DateTrunc: {"returns": exp.DType.DATE},
    exp.Nvl2: Spark.EXPRESSION_METADATA[exp.If],
    exp.RegexpExtractAll: Spark.EXPRESSION_METADATA[exp.RegexpSplit],
}
