"""Finding a condition that Python's `and` or `or` throws away before dq-assets can see it."""

import ast
from pathlib import Path

from dq_assets.sql.ready_made_rules import READY_MADE


def line_of_lost_condition(file: Path, code: str) -> int | None:
    """In `"a > 0" and dq.is_email("b")`, text is always true, and so Python gives only the other side."""
    tree = ast.parse(code, file)
    assigned = [node for node in ast.walk(tree) if isinstance(node, ast.Assign | ast.AnnAssign)]
    texts = {name for node in assigned if _is_text(node.value, set()) for name in _targets(node)}
    texts -= {name for node in assigned if not _is_text(node.value, set()) for name in _targets(node)}
    in_rules = {id(part) for node in ast.walk(tree) if _declares_rule(node) for part in ast.walk(node)}
    for node in ast.walk(tree):
        if isinstance(node, ast.BoolOp) and any(_is_text(one, texts) for one in node.values[:-1]):
            are_texts = all(_is_text(one, set()) for one in node.values)
            if are_texts or id(node) in in_rules or any(_called(one) in READY_MADE for one in node.values):
                return node.lineno
    return None


def _targets(node: ast.Assign | ast.AnnAssign) -> list[str]:
    return [
        one.id for one in (node.targets if isinstance(node, ast.Assign) else [node.target]) if isinstance(one, ast.Name)
    ]


def _is_text(node: ast.expr | None, names: set[str]) -> bool:
    if isinstance(node, ast.Constant):
        return isinstance(node.value, str) and bool(node.value)
    if isinstance(node, ast.JoinedStr):
        return any(_is_text(part, set()) for part in node.values)
    return isinstance(node, ast.Name) and node.id in names


def _called(node: ast.AST) -> str:
    function = node.func if isinstance(node, ast.Call) else None
    return (
        function.attr if isinstance(function, ast.Attribute) else function.id if isinstance(function, ast.Name) else ""
    )


def _declares_rule(node: ast.AST) -> bool:
    return _called(node).startswith(("expect", "constraint"))
