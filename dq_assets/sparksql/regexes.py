"""Spark's functions that take a regular expression."""

import re

from sqlglot import exp

from dq_assets.sparksql.java_regex import Regex, RegexError, translate_regex
from dq_assets.sparksql.quoting import text
from dq_assets.sparksql.templates import duckdb

TAKE_A_REGEX = (
    *(exp.RegexpLike, exp.RegexpExtract, exp.RegexpExtractAll, exp.RegexpReplace, exp.RegexpSplit),
    *(exp.RegexpCount, exp.RegexpInstr, exp.RegexpSubstr),
)


def rewrite_regex(node: exp.Expr) -> exp.Expr:
    """Raises `RegexError` for what DuckDB cannot do as Spark does. It needs no types, so it can be tried at load."""
    if not isinstance(node, TAKE_A_REGEX) or isinstance(node.expression, exp.Null):
        return node
    written = _constant(node.expression)
    if written is None:
        raise RegexError("parts that vary by row, which cannot be checked. Write it as one string, or use LIKE")
    regex = translate_regex(written)
    pattern = text(regex.re2)
    if isinstance(node, exp.RegexpLike):
        return duckdb(f"regexp_matches(x, {pattern})", x=node.this)
    if isinstance(node, exp.RegexpReplace):
        return _replace(node, regex)
    if isinstance(node, exp.RegexpExtract):
        return duckdb(_extract(regex, _group(node, regex)), x=node.this)
    if isinstance(node, exp.RegexpSubstr):
        return duckdb(f"nullif({_extract(regex, 0)}, '')", x=node.this)
    if isinstance(node, exp.RegexpSplit) and not written:
        return duckdb("CASE WHEN x = '' THEN [''] ELSE string_split(x, '') END", x=node.this)
    _refuse_empty_matches(regex)
    if isinstance(node, exp.RegexpCount):
        return duckdb(f"len(regexp_extract_all(x, {pattern}))", x=node.this)
    if isinstance(node, exp.RegexpInstr):
        before = f"regexp_extract(x, {text(f'^((?s:.*?))(?:{regex.re2})')}, 1)"
        found = f"CASE regexp_matches(x, {pattern}) WHEN true THEN length({before}) + 1 WHEN false THEN 0 END"
        return duckdb(found, x=node.this)
    group = _group(node, regex) if isinstance(node, exp.RegexpExtractAll) else 0
    if any(group in around for _, around in regex.ends):
        raise RegexError(r'"$" in the text that is taken or split at. Write \z for the very end')
    if isinstance(node, exp.RegexpExtractAll):
        found = f"regexp_extract_all(x, {pattern}, {group})"
        return duckdb(f"list_transform({found}, lambda _dq_v: coalesce(_dq_v, ''))", x=node.this)
    if node.args.get("limit") and node.args["limit"].sql() not in ("-1", "0"):
        raise RegexError("a limit on the parts of split, which DuckDB lacks. Use substring_index or regexp_extract")
    return duckdb(f"regexp_split_to_array(x, {pattern})", x=node.this)


def _constant(node: exp.Expr) -> str | None:
    node = node.unnest()
    if isinstance(node, exp.Concat | exp.DPipe):
        parts = [_constant(part) for part in node.iter_expressions()]
        return None if None in parts else "".join(filter(None, parts))
    return node.name if isinstance(node, exp.Literal | exp.RawString) else None


def _group(node: exp.Expr, regex: Regex) -> int:
    return _numbered(node.args["group"].sql() if node.args.get("group") else "1", regex)


def _numbered(group: str, regex: Regex) -> int:
    if not group.isdigit() or int(group) >= len(regex.groups):
        raise RegexError(f"no group {group}. Put that part in parentheses, or ask for group 0, the whole match")
    return _reachable(regex.groups[int(group)])


def _reachable(group: int) -> int:
    if group > 9:
        raise RegexError("more than the nine groups that DuckDB can refer to. Write those not needed as (?:...)")
    return group


def _extract(regex: Regex, group: int) -> str:
    def taken(number: int) -> str:
        return f"regexp_extract(x, {text(regex.re2)}, {_reachable(number)})"

    breaks = "".join(f" - length({taken(end)})" for end, around in regex.ends if group in around)
    return f"left({taken(group)}, length({taken(group)}){breaks})" if breaks else taken(group)


def _replace(node: exp.Expr, regex: Regex) -> exp.Expr:
    given = node.args.get("replacement") or exp.Literal.string("")
    written = _constant(given)
    if written != "":
        _refuse_empty_matches(regex)

    def part(match: re.Match[str]) -> str:
        if not match[2]:
            return match[1].replace("\\", "\\\\")
        group = _numbered(match[2], regex)
        if any(group in around for _, around in regex.ends):
            raise RegexError(r'"$" in a group that the replacement uses. Move it out, or write \z for the very end')
        return f"\\{group}"

    if written is None:
        new = duckdb(r"regexp_replace(r, '\$(\d)', '\\\1', 'g')", r=given)
    else:
        new = exp.Literal.string(re.sub(r"\\(.)|\$(\d)", part, written, flags=re.DOTALL))
    breaks = "".join(f"\\{_reachable(end)}" for end, _ in regex.ends)
    rest = f"{text(regex.re2)}, r || '{breaks}', 'g'"
    if start := node.args.get("position"):
        return duckdb(f"left(x, n - 1) || regexp_replace(substr(x, n), {rest})", x=node.this, r=new, n=start)
    return duckdb(f"regexp_replace(x, {rest})", x=node.this, r=new)


def _refuse_empty_matches(regex: Regex) -> None:
    """Right after another match, Java counts an empty one and RE2 does not."""
    if regex.may_match_nothing:
        raise RegexError(
            "a way to match no characters, which DuckDB counts differently. Write + for *, or begin with ^"
        )
