"""Changing parts of SQL text while every other part stays on its line."""

from collections.abc import Iterable

Edit = tuple[int, int, str]
"""The offsets at which a part starts and before which it ends, and what takes its place."""


def edited(sql: str, edits: Iterable[Edit]) -> str:
    for start, end, new in sorted(edits, reverse=True):
        sql = sql[:start] + new + "\n" * sql.count("\n", start, end) + sql[end:]
    return sql
