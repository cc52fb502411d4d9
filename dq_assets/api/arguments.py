"""Checking the arguments of a method. Taken by its truth, "false" would mean yes, and `dry_run=None` no."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from types import UnionType
from typing import Any, TypeAlias, get_args, get_origin

from dq_assets.errors import ProjectError

Names: TypeAlias = str | Iterable[str] | None
_NEVER_BLANK = ("table", "tag", "source", "file", "folder", "out", "old", "new", "delivery")


def verify_arguments(method: Callable[..., Any], args: Sequence[object], kwargs: Mapping[str, object]) -> None:
    """Against the method's annotations. No message quotes a value, as that may be sensitive."""
    for name, value in inspect.signature(method).bind(*args, **kwargs).arguments.items():
        hint = method.__annotations__.get(name, Any)
        # The type of a callback names results that are not imported yet.
        if name.startswith("on_") or (hint := eval(hint, method.__globals__) if isinstance(hint, str) else hint) is Any:
            continue
        kinds = [get_origin(one) or one for one in (get_args(hint) if isinstance(hint, UnionType) else [hint])]
        if not isinstance(value, tuple(kinds)):
            wanted = " or ".join(kind.__name__.replace("NoneType", "None") for kind in kinds)
            problem = f"{name} is {'None' if value is None else f'of the type {type(value).__name__}'}."
            raise ProjectError(problem, fix=f"Pass {wanted}.", code="bad_argument")
        if name in _NEVER_BLANK and isinstance(value, str) and not value.strip():
            raise ProjectError(f"{name} is empty.", fix="Name one.", code="bad_argument")


def listed(given: Names) -> list[str]:
    texts = [given] if isinstance(given, str) else [] if given is None else list(given)
    if wrong := [one for one in texts if not isinstance(one, str)]:
        raise ProjectError(f"A list has a {type(wrong[0]).__name__}.", fix="Pass only text.", code="bad_argument")
    return texts


def table_names(given: Names) -> list[str]:
    """A list that was computed and came out empty must not stand for all tables."""
    if not (names := listed(given)) and given is not None:
        raise ProjectError("No table is named.", fix="Name one or, for all of them, pass None.", code="bad_argument")
    return names


def in_range(name: str, value: int, most: int | None = None) -> int:
    if value < 1 or (most is not None and value > most):
        fix = f"Pass a number from 1 to {most}." if most else "Pass 1 or more."
        raise ProjectError(f"{name} is {value}.", fix=fix, code="bad_argument")
    return value


def time_as_text(moment: str | datetime | None) -> str | None:
    return moment.isoformat() if isinstance(moment, datetime) else moment
