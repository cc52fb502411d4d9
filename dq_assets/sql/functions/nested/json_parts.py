"""Picking parts of JSON text. Unlike Spark, these give a number with the digits that it was written with."""

from collections.abc import Callable, Sequence

from dq_assets.sql.documents import json_nodes, json_paths
from dq_assets.sql.documents.json_nodes import (
    NODES,
    is_json,
    marked,
    path_of,
    present,
    standard,
    text_of,
)
from dq_assets.sql.documents.json_paths import AnyCase, Step
from dq_assets.sql.documents.json_trees import IN_PATHS
from dq_assets.sql.duckdb.python_calls import in_python
from dq_assets.sql.errors import Unsupported
from dq_assets.sql.functions.entries import Family
from dq_assets.sql.functions.nested.generators import GENERATORS
from dq_assets.sql.lineage.messages import well_formed
from dq_assets.sql.typed.constants import constant, is_constant
from dq_assets.sql.typed.constructors import (
    any_of,
    array,
    case,
    coalesce,
    either,
    function,
    null,
    once,
    sql,
    string,
    struct,
)
from dq_assets.sql.typed.containers import captured, joined_items
from dq_assets.sql.typed.datatypes import BOOLEAN, INT, STRING
from dq_assets.sql.typed.values import Literal, Value

JSON_PARTS = Family()


def _well_formed(text: Value) -> Value:
    return well_formed(text, lambda x: standard(x, IN_PATHS))


def _has_other_key(json: Value, steps: Sequence[Step]) -> Value:
    """Whether a key on the way comes twice, or in another letter case where that matches."""
    tests = []
    for at, step in enumerate(steps):
        if isinstance(step, str):
            keys = "json_keys(a, b)"
            test = f"len(list_filter({keys}, lambda _dq_key: _dq_key = c)) > 1"
            if isinstance(step, AnyCase):
                test = f"len(list_filter({keys}, lambda _dq_key: lower(_dq_key) = lower(c) AND _dq_key <> c)) > 0"
            tests.append(sql(BOOLEAN, test, json, path_of(steps[:at]), string(step)))
    return any_of(*tests)


def _picked(text: Value, steps: Sequence[Step], slowly: Callable[[Value], Value], shows_null: bool) -> Value:
    """DuckDB follows the first key that matches. Only where that finds nothing can another key matter."""

    def shown(found: Value) -> Value:
        return text_of(found if shows_null else present(found))

    def build(x: Value) -> Value:
        def exact(found: Value) -> Value:
            """Marking the numbers takes most of the time, and a string or an integer does not need it."""
            may_be_rounded = sql(BOOLEAN, r"""NOT regexp_matches(a, '^(["tfn]|-?[1-9]\d*$)')""", found)
            return case(may_be_rounded, json_nodes.at(marked(x), steps), found)

        found = sql(STRING, "invoke(b, a)", json_nodes.at(x, steps), function(exact, STRING))
        own = coalesce(shown(found), case(_has_other_key(x, steps), slowly(x)))
        there = shown(json_nodes.at(marked(standard(x, IN_PATHS), with_null=shows_null), steps))
        return either(case(is_json(x), own, slowly(x)) if steps else slowly(x), there)

    return captured(build, text)


def _gathered(text: Value, before: Sequence[Step], after: Sequence[Step], slowly: Callable[[Value], Value]) -> Value:
    """For one [*]. In SQL where each item has a value there, or where there is no item."""

    def listed(x: Value, found: Value) -> Value:
        count = sql(INT, "json_array_length(a, b)", x, path_of(before))
        items = json_nodes.unmarked(joined_items(found, string(",")))
        shown = sql(STRING, "CASE WHEN len(a) > 1 THEN '[' || b || ']' WHEN len(a) = 1 THEN b END", found, items)
        is_whole = sql(BOOLEAN, "len(a) = b AND b > 0 AND NOT list_contains(a, 'null')", found, count)
        may_find = any_of(sql(BOOLEAN, "a > 0", count), _has_other_key(x, before))
        return case(is_whole, shown, may_find, slowly(x))

    def build(x: Value) -> Value:
        found = sql(NODES, "json_extract(a, b)", marked(x), path_of([*before, None, *after]))
        return case(is_json(x), once(lambda nodes: listed(x, nodes), found), slowly(x))

    return captured(build, text)


@JSON_PARTS.built("get_json_object(STRING, STRING)")
def _get_json_object(text: Value, path: Value) -> Value:
    text = _well_formed(text)

    def slowly(x: Value) -> Value:
        return in_python(STRING, json_paths.get_json_object, x, path, fails=None)

    if not is_constant(path):
        return slowly(text)
    if (steps := json_paths.spark_steps(str(constant(path)))) is None:
        return null(STRING)
    if None not in steps:
        return _picked(text, steps, slowly, shows_null=not steps or isinstance(steps[-1], int))
    before, after = steps[: steps.index(None)], steps[steps.index(None) + 1 :]
    return (
        slowly(text)
        if None in after or (before and isinstance(before[-1], int))
        else _gathered(text, before, after, slowly)
    )


def colon_steps(path: str, most_wildcards: int = 0) -> Sequence[Step]:
    if (steps := json_paths.colon_steps(path)) is None or steps.count(None) > most_wildcards:
        raise Unsupported(f"the path :{path}", "Take the array without [*], and read it with from_json or a cast.")
    return steps


@JSON_PARTS.built(":(STRING, const STRING)")
def _colon(text: Value, path: str) -> Value:
    """As on Databricks. Spark has it only for a variant."""

    def slowly(x: Value) -> Value:
        return in_python(STRING, json_paths.at_colon, x, string(path), fails=None)

    if None in (steps := colon_steps(path, most_wildcards=1)):
        return in_python(STRING, json_paths.each_at_colon, _well_formed(text), string(path), fails=None)
    # A cluster would match no other letter case.
    return sql(STRING, "a", _picked(_well_formed(text), steps, slowly, shows_null=False))


def _whole(text: Value, opening: str) -> Value:
    there = "CASE WHEN startswith(btrim(a, ' \\t\\n\\r'), b) THEN a END"
    return once(
        lambda x: sql(
            STRING, "CASE WHEN starts_with(a, b) THEN a END", standard(x, IN_PATHS), string(opening), cluster=there
        ),
        text,
    )


JSON_PARTS.built("json_array_length(STRING)")(lambda text: once(json_nodes.array_length, text))
JSON_PARTS.built("json_object_keys(STRING)")(lambda text: json_nodes.keys_in(_whole(text, "{")))


@GENERATORS.built("json_tuple(STRING, STRING, STRING...)")
def _json_tuple(text: Value, *keys: Value) -> Value:
    def member(node: Value, key: Value) -> Value:
        if isinstance(key.op, Literal) and isinstance(key.op.value, str):
            return json_nodes.at(node, [key.op.value])
        return sql(STRING, "json_extract(a, '/' || replace(replace(b, '~', '~0'), '/', '~1'))", node, key)

    def row(node: Value) -> Value:
        return struct((f"c{at}", text_of(present(member(node, key)))) for at, key in enumerate(keys))

    whole = once(lambda x: marked(json_nodes.with_last_keys(x, skips_nulls=True)), _whole(_well_formed(text), "{"))
    return array([found := once(row, whole)], found.type)
