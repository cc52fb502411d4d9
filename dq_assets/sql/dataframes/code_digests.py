"""A digest of all that a function's result depends on: its code, and the values and the code that it names."""

import dis
import pickle
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType

from dq_assets.spec.fingerprints import digest

_LIBRARIES = ("<frozen", sysconfig.get_path("stdlib"))


def digest_of(function: object) -> str:
    """The place of the code, and its comments, are no part of it. A library counts by its name."""
    seen: dict[int, tuple[int, object]] = {}

    def described(value: object) -> object:
        if value is None or isinstance(value, bool | int | float | str | bytes):
            return repr(value)
        if id(value) in seen and not isinstance(value, tuple | frozenset):
            return seen[id(value)][0]
        seen[id(value)] = len(seen), value
        return [type(value).__name__, *map(described, _parts(value))]

    return digest(described(function))


def _parts(value: object) -> list[object]:
    match value:
        case Mapping():
            return [one for pair in value.items() for one in pair]
        case list() | tuple():
            return list(value)
        case set() | frozenset():
            return sorted(value, key=repr)
        case CodeType():
            return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
        case FunctionType():
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            if _is_library(value.__code__.co_filename):
                return [value.__module__, value.__qualname__, cells]
            return [value.__code__, value.__defaults__, value.__kwdefaults__, cells, *_named(value.__code__, value)]
        case MethodType():
            return [value.__func__, value.__self__]
        case partial():
            return [value.func, value.args, value.keywords]
        case staticmethod() | classmethod():
            return [value.__func__]
        case property():
            return [value.fget]
        case ModuleType():
            return [value.__name__] if is_installed(value.__name__, value) else [_members(value)]
        case type():
            return [value.__qualname__] if is_installed(value.__module__) else [value.__bases__, _members(value)]
    if hasattr(value, "__wrapped__"):
        return [value.__wrapped__]
    if hasattr(value, "__dict__") and not is_installed(type(value).__module__):
        return [type(value), vars(value)]
    with suppress(Exception):
        return [pickle.dumps(value)]
    return []


def _named(code: CodeType, function: FunctionType) -> Iterator[object]:
    """The globals that it reads, and the project's modules that it imports."""
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield function.__globals__.get(step.argval)
        elif step.opname == "IMPORT_NAME":
            with suppress(ImportError, ValueError):
                if (top := find_spec(step.argval.partition(".")[0])) and (
                    not top.origin or not _is_library(top.origin)
                ):
                    yield import_module(step.argval)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _named(inner, function)


def _members(owner: object) -> dict[str, object]:
    own = vars(owner).items()
    return {name: value for name, value in own if not name.startswith("__") or isinstance(value, FunctionType)}


def is_installed(name: str, module: ModuleType | None = None) -> bool:
    module = module or sys.modules.get(name)
    return module is not None and (name.partition(".")[0] == "dq_assets" or _is_library(vars(module).get("__file__")))


def _is_library(file: str | None) -> bool:
    if file is None or file in ("built-in", "frozen") or file.startswith(_LIBRARIES):
        return True
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)
