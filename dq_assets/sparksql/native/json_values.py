"""`get_json_object` and `from_json`. Spark reads numbers as doubles, so they pass through it as marked strings."""

from sqlglot import exp

from dq_assets.sparksql.casting import T
from dq_assets.sparksql.native.casts import cast_of
from dq_assets.sparksql.native.pieces import Piece, Write, first_of
from dq_assets.sparksql.native.porting import NotPortable
from dq_assets.sparksql.native.quoting import ident, let, text
from dq_assets.sparksql.native.regexes import replaced
from dq_assets.sparksql.templates import typed

_MARK = "c1f0a9e4d7b2dq"
_STRING_OR_NUMBER = r'("[^"\\]*(?:\\.[^"\\]*)*")|(-?[0-9][0-9.eE+-]*)'


def json_piece(node: exp.Expr, write: Write) -> Piece | None:
    if isinstance(node, exp.JSONExtractScalar):
        parts = node.expression.expressions[1:] if isinstance(node.expression, exp.JSONPath) else []
        if not parts or not all(
            isinstance(one.this, str) or (isinstance(one.this, int) and one.this >= 0) for one in parts
        ):
            raise NotPortable("a JSON path of other parts than keys and indexes from 0")
        path = "".join(f"[{one.this}]" if isinstance(one.this, int) else f"['{one.this}']" for one in parts)
        return Piece(_unmarked(f"get_json_object({_marked(write(node.this))}, {text(f'${path}')})"))
    if isinstance(node, exp.Cast) and isinstance(node.this, exp.FromJson):
        return _converted(_marked(write(node.this.this)), node.to, write, 0)
    return None


def _marked(value: str) -> str:
    return let(value, _with_marks)


def _with_marks(value: str) -> str:
    wrapped = replaced(value, _STRING_OR_NUMBER, "\\1\x01\\2\x02")
    opened = f"replace(replace({wrapped}, {text(chr(1) + chr(2))}, ''), {text(chr(1))}, '\"{_MARK}')"
    # Sail stops reading at what it looks for, and so would not see that the rest is no JSON. Spark takes single quotes.
    is_json = f"json_array_length('[' || {value} || ',0]') = 2"
    is_json += f" AND NOT contains({replaced(value, _STRING_OR_NUMBER, '')}, {text(chr(39))})"
    return f"CASE WHEN {is_json} THEN replace({opened}, {text(chr(2))}, '\"') END"


def _unmarked(value: str) -> str:
    return replaced(value, f'^{_MARK}|"{_MARK}([^"]*)"', r"\1")


def _converted(value: str, kind: exp.DataType, write: Write, depth: int) -> Piece:
    """`value` is JSON, or the text of a scalar. One that is not of its type goes wrong, where Spark gives NULL."""
    if kind.this is T.MAP:
        raise NotPortable("from_json with a map")
    if kind.this not in (T.ARRAY, T.STRUCT):
        return cast_of(typed(exp.var(_unmarked(value)), "TEXT"), kind, write)
    name = f"_dq_json_{depth}"
    if kind.this is T.ARRAY:
        opening, read = "[", f"from_json({value}, 'ARRAY<STRING>')"
        item = _converted(name, kind.expressions[0], write, depth + 1)
        built = f"transform({read}, {name} -> {item.value})"
        inner = item.problem and f"array_min(transform({read}, {name} -> {item.problem}))"
    else:
        schema = ", ".join(f"{ident(one.name)}: STRING" for one in kind.expressions)
        opening, read = "{", f"array(from_json({value}, {text(f'STRUCT<{schema}>')}))"
        fields = {o.name: _converted(f"{name}.{ident(o.name)}", o.kind, write, depth + 1) for o in kind.expressions}
        listed = ", ".join(f"{text(field)}, {piece.value}" for field, piece in fields.items())
        built = f"transform({read}, {name} -> named_struct({listed}))[0]"
        inner = first_of(piece.problem for piece in fields.values())
        inner = inner and f"transform({read}, {name} -> {inner})[0]"
    fits = f"startswith(btrim({value}, {text(' ' + chr(9) + chr(10) + chr(13))}), '{opening}')"
    shape = "array" if kind.this is T.ARRAY else "object"
    wrong = let(value, lambda x: f"{_unmarked(x)} || ' is no JSON {shape}'")
    return Piece(f"CASE WHEN {fits} THEN {built} END", f"CASE WHEN {fits} THEN {inner or 'NULL'} ELSE {wrong} END")
