"""CAST, and the functions that read a date or a time from text."""

from sqlglot import exp

from dq_assets.sparksql.casting import FORM, INSTANTS, INTEGERS, NUMBERS, TIMES, T, is_text, text_for
from dq_assets.sparksql.native import numbers
from dq_assets.sparksql.native.harmonizing import is_float
from dq_assets.sparksql.native.pieces import Piece, Write, checked
from dq_assets.sparksql.native.porting import NotPortable, filled, port
from dq_assets.sparksql.native.quoting import let
from dq_assets.sparksql.native.times import in_zone
from dq_assets.sparksql.templates import typed
from dq_assets.sparksql.time_patterns import reader

_READING = ("to_date", "try_to_date", "to_timestamp", "try_to_timestamp", "unix_timestamp", "to_unix_timestamp")
_NESTED = (T.ARRAY, T.MAP, T.STRUCT)


def cast_piece(node: exp.Expr, write: Write) -> Piece | None:
    if isinstance(node, exp.Cast):
        return cast_of(node.this, node.to, write, isinstance(node, exp.TryCast), node.meta.get(FORM))
    if isinstance(node, exp.TsOrDsToDate):
        return cast_of(node.this, exp.DataType.build("DATE"), write)
    if isinstance(node, exp.Anonymous) and node.name.lower() in _READING:
        return _read_time(node, write)
    return None


def cast_of(source: exp.Expr, to: exp.DataType, write: Write, lenient: bool = False, form: str | None = None) -> Piece:
    given, name = f"({write(source)})", _type_name(to)
    if isinstance(source, exp.Null) or (source.type and _type_name(source.type) == name and not to.is_type(*NUMBERS)):
        return Piece(f"CAST({given} AS {name})")
    given = in_zone(given) if source.is_type(*INSTANTS) else given
    if to.is_type(*_NESTED) or source.is_type(*_NESTED):
        raise NotPortable(f"a cast {'to' if to.is_type(*_NESTED) else 'of'} an array, a map or a struct")
    if name == "STRING":
        return Piece(_as_text(source, given))
    if is_text(source):
        value = _from_text(write(text_for(to, source, form)), to, name)
    elif to.is_type(T.DECIMAL) and is_float(source):
        # Spark rounds the number as it is written: 1.005 is 1.01, although its double is a little less.
        given = f"(CASE WHEN {numbers.is_finite(given)} THEN {given} END)"
        value = numbers.read_decimal(f"CAST({given} AS STRING)", name)
    elif source.is_type(*TIMES) != to.is_type(*TIMES) and source.type and not source.is_type(T.UNKNOWN):
        raise NotPortable("a cast between a time and a number")
    elif to.is_type(T.DOUBLE, T.FLOAT, T.BOOLEAN, *TIMES):
        return Piece(_opaque(given, f"CAST({given} AS {name})"))
    else:
        value = _opaque(given, f"try_cast({given} AS {name})")
    return Piece(value) if lenient else checked(value, [given], f"cannot be cast to {name}")


def _from_text(plain: str, to: exp.DataType, name: str) -> str:
    if to.is_type(T.DECIMAL):
        return numbers.read_decimal(plain, name)
    if to.is_type(T.BOOLEAN):
        return read_boolean(plain)
    return f"try_cast({numbers.trimmed(plain) if to.is_type(*NUMBERS) else plain} AS {name})"


def read_boolean(value: str) -> str:
    def read(x: str) -> str:
        true, false = f"{x} IN ('true', 't', 'yes', 'y', '1')", f"{x} IN ('false', 'f', 'no', 'n', '0')"
        return f"CASE WHEN {true} THEN true WHEN {false} THEN false END"

    return let(f"lower({value})", read)


def _as_text(source: exp.Expr, given: str) -> str:
    return numbers.as_java_prints(given) if is_float(source) else f"CAST({given} AS STRING)"


def _opaque(given: str, cast: str) -> str:
    """Sail moves a cast to the other side of a comparison, though it rounds."""
    return let(given, lambda x: f"CASE WHEN {x} IS NOT NULL THEN {cast.replace(given, x, 1)} END")


def _read_time(call: exp.Expr, write: Write) -> Piece:
    name = call.name.lower()
    source, *patterns = call.expressions or [typed(exp.CurrentTimestamp(), "TIMESTAMPTZ")]
    lenient, counts = name.startswith("try_"), "unix" in name
    to = exp.DataType.build("DATE" if name.endswith("date") else "TIMESTAMPTZ")
    if (patterns or counts) and not source.is_type(*TIMES):
        pattern, given = patterns[0].name if patterns else "yyyy-MM-dd HH:mm:ss", _as_text(source, write(source))
        value = f"CAST({filled(port(reader(pattern, lenient=True)), {'x': given})} AS {_type_name(to)})"
        piece = Piece(value) if lenient else checked(value, [given], f"is not of the form {pattern}")
    else:
        piece = cast_of(source, to, write, lenient)
    return Piece(f"unix_micros({piece.value}) DIV 1000000", piece.problem) if counts else piece


def _type_name(to: exp.DataType) -> str:
    if to.is_type(*exp.DataType.TEXT_TYPES):
        return "STRING"
    if to.is_type(T.TIMESTAMP, *INSTANTS):
        return "TIMESTAMP"
    if to.is_type(T.DECIMAL) and not to.expressions:
        return "DECIMAL(10, 0)"
    return to.this.name if to.is_type(*INTEGERS) else to.sql("spark")
