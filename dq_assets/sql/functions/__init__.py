"""The table of Spark's functions and operators, for both engines. What is not in it is refused.

Each entry is held to answers recorded from real Spark. `entries` says how one is written.
"""

from collections.abc import Iterator
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType

from sqlglot import exp

from dq_assets.sql.functions.entries import Entry, Family

_GROUPS = ("logic", "numbers", "times", "texts", "nested", "aggregates")
"""Each is a module, or a package of them. Where two entries fit a call, the earlier is taken."""


@cache
def table() -> dict[str, list[Entry]]:
    """The entries for each name, in lower case."""
    found: dict[str, list[Entry]] = {}
    families = {id(one): one for module in _modules() for one in vars(module).values() if isinstance(one, Family)}
    for entry in (entry for family in families.values() for entry in family.entries):
        for name in entry.names:
            found.setdefault(name, []).append(entry)
    return found


def _modules() -> Iterator[ModuleType]:
    for group in (import_module(f"{__name__}.{name}") for name in _GROUPS):
        yield group
        yield from (
            import_module(f"{group.__name__}.{one.name}") for one in iter_modules(getattr(group, "__path__", []))
        )


def entries_of(node: exp.Expr) -> list[Entry]:
    """Those that a call might mean, as far as its name and the number of its arguments show."""
    known = table().get(node.name.lower(), []) if isinstance(node, exp.Anonymous) else []
    return [entry for entry in known if len(entry.parameters) == len(node.expressions)] or known


def is_call(node: exp.Expr, *kinds_or_traits: str) -> bool:
    """Whether it calls a function of such a kind, or with such a trait."""
    return any(not {entry.kind, *entry.traits}.isdisjoint(kinds_or_traits) for entry in entries_of(node))


def calls_in(tree: exp.Expr, *kinds_or_traits: str) -> list[exp.Anonymous]:
    return [node for node in tree.find_all(exp.Anonymous) if is_call(node, *kinds_or_traits)]
