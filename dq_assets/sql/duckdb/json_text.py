"""Whether text is JSON, as DuckDB SQL to be formatted with the name of the text.

DuckDB's own test also admits a trailing comma, NaN and Infinity.
"""

_OUTSIDE_STRINGS = r'^(?:[^"]|"(?:[^"\\]|\\.)*")*'
_TRAILING_COMMA = r",\s*[\]}}]"

IS_JSON = f"(json_valid({{0}}) AND NOT regexp_matches({{0}}, '{_OUTSIDE_STRINGS}(?:{_TRAILING_COMMA}|(?i:nan|inf))'))"

STRING_OR_NUMBER = r'("(?:[^"\\]|\\.)*")|(-?[0-9][0-9.eE+-]*)'
FRAGILE_NUMBER = r"[:,\[]\s*(-0\b|-?([0-9.]{16}|[0-9.]+[eE]|[0-9]+\.[0-9]*0\b|0\.000))"
"""A double prints back as it was written unless it is long or tiny, or has an exponent or a zero that adds nothing."""
