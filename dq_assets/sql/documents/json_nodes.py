"""Reading JSON in SQL. A node is the text by which an engine has a JSON value.

Both engines read numbers as doubles. So that no digit is lost, a number passes through them as a marked string: on
DuckDB where a double could change it, and on a cluster always. DuckDB's node is JSON. A cluster takes the quotes off a
string, and so there every string and key has a mark too.
"""

import re
from collections.abc import Callable, Sequence

from dq_assets.sql.documents import json_trees
from dq_assets.sql.documents.json_paths import Step
from dq_assets.sql.duckdb.json_text import FRAGILE_NUMBER, IS_JSON, STRING_OR_NUMBER
from dq_assets.sql.duckdb.python_calls import in_python
from dq_assets.sql.duckdb.quoting import text as quoted
from dq_assets.sql.errors import Unsupported
from dq_assets.sql.spark import quoting as spark
from dq_assets.sql.spark.regexes import replaced
from dq_assets.sql.typed.constructors import (
    array,
    case,
    checked,
    coalesce,
    conversion,
    either,
    field,
    integer,
    joined,
    literal,
    mapped,
    negated,
    null,
    once,
    sql,
    string,
    struct,
)
from dq_assets.sql.typed.containers import checked_map, item_at
from dq_assets.sql.typed.datatypes import BOOLEAN, INT, STRING, Type, array_of, field_names, in_spark, struct_of
from dq_assets.sql.typed.values import Value

MARK, _TEXT_MARK = "c1f0a9e4d7b2dq", "e7b3d9a1c5f0dq"
NODES = array_of(STRING)
ASTRAL = r"[\x{10000}-\x{10FFFF}]"
_REWRITTEN = rf"\\[u/]|{ASTRAL}"
_STRING_REST = r'[^"\\]*(?:\\.[^"\\]*)*"'
_STRING = f'"{_STRING_REST}'
_SINGLE_QUOTE = r"^\s*([\[{][^']*)?'"
_TEXT_AFTER = r"(?s:^\s*[\[{].*[\]}]\s*([^\s,\]}]|,\s*$))"
_NOT_FINITE = r"[:,\[]\s*[+-]?(NaN|INF|Infinity)"
_CONTROL_IN_A_STRING = rf'^\s*[\[{{][^"]*(?:{_STRING}[^"]*)*"[^"\\]*(?:\\.[^"\\]*)*[\x00-\x1f]{_STRING_REST}'
_SHORT = 150
_SPACES = "' ' || chr(9) || chr(10) || chr(13)"
_IS_JSON_ON_CLUSTER = "coalesce(json_array_length('[' || a || ',0]') = 2, false)"


def _text(duckdb: str, *args: Value, cluster: str | None = None) -> Value:
    return sql(STRING, duckdb, *args, cluster=cluster)


def is_json(text: Value) -> Value:
    return sql(BOOLEAN, IS_JSON.format("a"), text)


def standard(text: Value, allows: str) -> Value:
    """JSON with no space before it, or NULL where Spark cannot read the text."""
    mended = in_python(STRING, json_trees.standardized, text, string(allows), fails=None)
    is_tight = "ascii(a) > 32 AND ascii(right(a, 1)) > 32"
    own = case(is_json(text), _text(f"CASE WHEN {is_tight} THEN a ELSE trim(a, {_SPACES}) END", text), mended)
    # Sail stops reading at what it looks for, and so would not see that the rest is no JSON.
    is_portable = allows in (json_trees.IN_PATHS, "quotes nan")
    there = _text("NULL", text, cluster=f"CASE WHEN {_IS_JSON_ON_CLUSTER} THEN a END" if is_portable else None)
    beyond = "|".join([_SINGLE_QUOTE, _TEXT_AFTER, *([_NOT_FINITE] if "nan" in allows else [])])
    return either(own, _unless_beyond(there, text, beyond, "controls" in allows))


def _unless_beyond(value: Value, text: Value, outside_strings: str, has_controls: bool) -> Value:
    """It raises for what Spark reads and Sail does not."""
    test = f"{replaced('a', _STRING, '_')} RLIKE {spark.text(outside_strings)}"
    if has_controls:
        test += f" OR a RLIKE {spark.text(_CONTROL_IN_A_STRING)}"
    problem = string(" is no standard JSON, and only the engine duckdb reads it as Spark does")
    return checked(value, _text("NULL", text, problem, cluster=f"CASE WHEN {test} THEN a || b END"))


def array_length(text: Value) -> Value:
    own = sql(INT, "CASE WHEN starts_with(a, '[') THEN json_array_length(a) END", standard(text, json_trees.IN_PATHS))
    there = sql(INT, "NULL", text, cluster=r"CASE WHEN a RLIKE '^\\s*\\[' THEN json_array_length(a) END")
    return either(own, _unless_beyond(there, text, _SINGLE_QUOTE, has_controls=True))


def marked(json: Value, with_null: bool = False) -> Value:
    """The node for a whole text. On a cluster it is within an array, and `with_null` marks null as a number."""
    wrapped = f"regexp_replace(_dq_json, {quoted(STRING_OR_NUMBER)}, '\\1' || chr(1) || '\\2' || chr(2), 'g')"
    own = (
        "invoke(lambda _dq_json: "
        f"CASE WHEN ascii(_dq_json) BETWEEN 45 AND 57 OR regexp_matches(_dq_json, {quoted(FRAGILE_NUMBER)}) THEN "
        f"""replace(replace(replace({wrapped}, chr(1) || chr(2), ''), chr(1), '"{MARK}'), chr(2), '"') """
        "ELSE _dq_json END, a)"
    )
    tokens = rf'"({_STRING_REST})|(-?[0-9][0-9.eE+-]*{"|null" if with_null else ""})|\s+'
    there = replaced("a", tokens, "\x03\\1\x01\\2\x02")
    changes = {"\x03\x01\x02": "", "\x01\x02": "", "\x03\x01": f'"{MARK}', "\x02": '"', "\x03": f'"{_TEXT_MARK}'}
    for old, new in changes.items():
        there = f"replace({there}, {spark.text(old)}, {spark.text(new)})"
    return _text(own, json, cluster=there)


def unmarked(node: Value) -> Value:
    """As JSON."""
    there = replaced("a", f'"{MARK}([^"]*)"|{_TEXT_MARK}', r"\1")
    return _text(f"""regexp_replace(a, '"{MARK}([^"]*)"', '\\1', 'g')""", node, cluster=there)


def path_of(steps: Sequence[Step]) -> Value:
    """As DuckDB writes it."""

    def written(step: Step) -> str:
        if step == "":
            raise Unsupported("an empty key in JSON", "Read the object as a map.")
        if isinstance(step, str):
            return '."' + re.sub(r'["\\]', r"\\\g<0>", step) + '"'
        return "[*]" if step is None else f"[{min(step, 2**31)}]"

    return string("$" + "".join(map(written, steps)))


def at(node: Value, steps: Sequence[Step]) -> Value:
    """With no wildcard. It follows the first of two equal keys."""
    is_portable = not any(isinstance(step, str) and re.search(r"""['"\\\]]""", step) for step in steps)
    path = "".join(f"['{_TEXT_MARK}{step}']" if isinstance(step, str) else f"[{step}]" for step in steps)
    there = "get_json_object('[' || a || ']', c)" if is_portable else None
    return _text("json_extract(a, b)", node, path_of(steps), string(f"$[0]{path}"), cluster=there)


def opens_with(node: Value, sign: str) -> Value:
    return sql(BOOLEAN, "starts_with(a, b)", node, string(sign), cluster="startswith(a, b)")


def present(node: Value) -> Value:
    """NULL for JSON's null."""
    return _text("CASE WHEN a <> 'null' THEN a END", node, cluster="a")


def number_in(node: Value) -> Value:
    """As it was written. Like the next two, it is NULL for another kind of value."""
    own = (
        f"""CASE WHEN starts_with(a, '"{MARK}') THEN a[{len(MARK) + 2}:-2] """
        "WHEN ascii(a) BETWEEN 45 AND 57 AND a <> '-Infinity' THEN a END"
    )
    return _text(own, node, cluster=f"CASE WHEN startswith(a, '{MARK}') THEN substr(a, {len(MARK) + 1}) END")


def string_in(node: Value) -> Value:
    own = f"""CASE WHEN ascii(a) = 34 AND NOT starts_with(a, '"{MARK}') THEN json_extract_string(a, '$') END"""
    return _text(own, node, cluster=f"CASE WHEN startswith(a, '{_TEXT_MARK}') THEN substr(a, {len(MARK) + 1}) END")


def bare(node: Value) -> Value:
    """For a cluster, without the marks."""
    return _text("NULL", node, cluster=f"regexp_replace(a, '{MARK}|{_TEXT_MARK}', '')")


def boolean_in(node: Value) -> Value:
    test = "CASE WHEN a IN ('true', 'false') THEN a = 'true' END"
    return sql(BOOLEAN, test, node, cluster=test)


def text_of(node: Value) -> Value:
    """A string's own text, and any other value as JSON."""

    def build(x: Value) -> Value:
        is_rewritten = sql(BOOLEAN, f"regexp_matches(a, 'NaN|Infinity|{ASTRAL}')", x)
        own = case(is_rewritten, in_python(STRING, json_trees.copied, unmarked(x), fails=None), unmarked(x))
        # Sail leaves the escapes as they are.
        is_plain = rf"CASE WHEN NOT a RLIKE {spark.text(_REWRITTEN)} THEN a END"
        problem = "has an escape or an emoji within an array or an object, which only the engine duckdb gives as text"
        there = conversion(unmarked(_text("NULL", x, cluster=is_plain)), unmarked(x), problem)
        return coalesce(string_in(x), number_in(x), either(own, there))

    own = once(build, node)
    if node.size <= _SHORT:
        return own
    # A cluster would write the node out wherever it is used.
    return either(own, item_at(mapped(array([node], STRING), build), integer(0)))


def items_in(node: Value) -> Value:
    return sql(NODES, "json_extract(a, '$[*]')", node, cluster="from_json(a, 'ARRAY<STRING>')")


def keys_in(node: Value) -> Value:
    return sql(NODES, "json_keys(a)", node)


def values_in(node: Value) -> Value:
    return sql(NODES, "json_extract(a, '$.*')", node)


def repeats_a_key(keys: Value) -> Value:
    return sql(BOOLEAN, "invoke(lambda _dq_keys: list_unique(_dq_keys) < len(_dq_keys), a)", keys)


def with_last_keys(node: Value, skips_nulls: bool = False) -> Value:
    last = in_python(STRING, json_trees.with_last_keys, node, literal(skips_nulls, BOOLEAN), fails=None)
    return either(case(repeats_a_key(keys_in(node)), last, node), node)


def _members(node: Value, names: Sequence[str]) -> Value:
    """An array of one struct, of the nodes for those keys of an object."""
    nodes = struct_of((_TEXT_MARK + name, STRING) for name in names)
    found = sql(NODES, "json_extract(a, b)", with_last_keys(node), array([path_of([name]) for name in names], STRING))
    own = mapped(
        array([found], NODES), lambda x: struct((name, item_at(x, integer(at))) for at, name in enumerate(nodes.names))
    )
    there = "array(from_json(a, b))" if field_names(nodes) == nodes.names else None
    return either(own, sql(own.type, "NULL", node, string(in_spark(nodes)), cluster=there))


def typed(node: Value, to: Type, scalar: Callable[[Value, Type], Value], lenient: bool = False) -> Value:
    """`scalar` gives NULL where a node is not of its type. That raises, unless `lenient`."""

    def part(one: Value, dtype: Type) -> Value:
        return typed(one, dtype, scalar, lenient)

    def fields(nodes: Value) -> Value:
        named = enumerate(zip(to.names, to.parts, strict=True))
        return struct((name, part(field(nodes, place), dtype)) for place, (name, dtype) in named)

    def build(x: Value) -> Value:
        if to.kind == "ARRAY":
            return mapped(items_in(case(opens_with(x, "["), x)), lambda item: part(item, to.item))
        if to.kind == "STRUCT":
            return case(opens_with(x, "{"), item_at(mapped(_members(x, to.names), fields), integer(0)))
        if to.kind == "MAP" and to.parts[0] == STRING:
            values = mapped(values_in(x), lambda value: part(value, to.item))
            return case(opens_with(x, "{"), checked_map(keys_in(x), values))
        return null(to) if to.is_nested else scalar(x, to)

    def strictly(x: Value) -> Value:
        shown = either(unmarked(present(x)), bare(x))
        if to.kind not in ("ARRAY", "STRUCT"):
            return conversion(build(x), shown, f"is no {to}")
        is_other = negated(opens_with(x, "[" if to.kind == "ARRAY" else "{"))
        return checked(build(x), case(is_other, joined(shown, f" is no {to}")))

    return once(build if lenient or to.kind == "VARIANT" else strictly, node)
