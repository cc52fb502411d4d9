"""`first`, `last` and `collect_list` after a sort. Spark does not promise that order, but pipelines rely on it."""

from collections.abc import Callable

from sqlglot import TokenType, exp

from dq_assets.sql.dataframes import texts, trees
from dq_assets.sql.parse.tokens import outermost, word_at

_FIRST = "min_by({value}, if({skips} AND ({value}) IS NULL, NULL, {rank}))"
_RANKED = "collect_list(if(({value}) IS NULL, NULL, named_struct('r', {rank}, 'v', {value})))"
_BY_RANK = {
    **dict.fromkeys(("first", "first_value"), _FIRST),
    **dict.fromkeys(("last", "last_value"), _FIRST.replace("min_by", "max_by")),
    **dict.fromkeys(("collect_list", "array_agg"), f"sort_array({_RANKED}).v"),
}
_UNSORTABLE = f"array_sort({_RANKED}, (_a, _b) -> _a.r - _b.r).v"
"""Slower, for values that Spark cannot compare."""


def in_order(sql: str, rank: str, can_compare: Callable[[str], bool]) -> str:
    """With each such aggregate taking the rows by their `rank`."""
    edits = []
    for call in filter(_depends_on_order, trees.tree_of(sql).walk(prune=lambda node: isinstance(node, exp.Query))):
        text = sql[(start := call.meta["start"] - len(trees.SELECT)) :]
        tokens = texts.tokens_of(text)
        inside = list(outermost(tokens, 2))
        comma = next((at for at in inside if tokens[at].token_type is TokenType.COMMA), last := inside[-1] + 1)
        value = text[tokens[2].start : tokens[comma].start]
        skips = text[tokens[comma].end + 1 : tokens[last].start] or "FALSE"
        if isinstance(call.parent, exp.IgnoreNulls | exp.RespectNulls):
            skips, last = str(word_at(tokens, last + 1) == "IGNORE"), last + 2
        template = _BY_RANK[call.name.lower()]
        template = _UNSORTABLE if template.startswith("sort_array") and not can_compare(value) else template
        edits.append((start, start + tokens[last].end + 1, template.format(value=value, skips=skips, rank=rank)))
    return texts.edited(sql, edits)


def _depends_on_order(node: exp.Expr) -> bool:
    if not (isinstance(node, exp.Anonymous) and node.name.lower() in _BY_RANK and node.expressions):
        return False
    is_modified = isinstance(node.expressions[0], exp.Distinct | exp.IgnoreNulls | exp.RespectNulls)
    return not (is_modified or node.find_ancestor(exp.Window, exp.Filter))
