"""What the code of a sink's function shows that it could not do with its DataFrame, before any batch has run."""

import ast
import inspect
import linecache
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any

from dq_assets.declare.declarations import Site
from dq_assets.declare.lakeflow.notebooks import as_python, pipeline_in
from dq_assets.errors import Location, ProjectError
from dq_assets.spec.sinks import SparkSide
from dq_assets.sql.dataframes.actions import Actions, Writer, refusal_of

_MERGING = "Use create_auto_cdc_flow into a table, or merge toArrow() of the batch with the deltalake package."
_CHANGES_TABLES = re.compile(r"(?i)\s*(MERGE|INSERT|UPDATE|DELETE|TRUNCATE|OPTIMIZE|CREATE\s+TABLE)\b")
_ONLY_OF_FRAMES = ("writeTo", "writeStream", "mergeInto", "rdd")
_UNKNOWN = object()


def verify_code(function: Callable[..., Any], side: SparkSide, locate: Callable[[Site], Location]) -> None:
    """It also looks at the functions of the same file that this one names."""
    own = inspect.unwrap(function)
    if not isinstance(own, FunctionType):
        return
    file, functions = own.__code__.co_filename, [own]
    linecache.checkcache(file)
    source = pipeline_in(Path(file)) if file.endswith(".ipynb") else "".join(linecache.getlines(file))
    trees = ast.walk(ast.parse(as_python(source or "")))
    defined = (node for node in trees if isinstance(node, ast.FunctionDef))
    by_line = {min([node.lineno, *(one.lineno for one in node.decorator_list)]): node for node in defined}
    for one in functions:
        if (tree := by_line.get(one.__code__.co_firstlineno)) is None:
            continue
        known: dict[str, object] = {}
        with suppress(ValueError):
            names = inspect.getclosurevars(one)
            known = {**names.globals, **names.nonlocals}
        named = (other for other in known.values() if isinstance(other, FunctionType) and other not in functions)
        functions += [other for other in named if other.__code__.co_filename == file]
        frame = tree.args.args[0].arg if one is own and tree.args.args else None
        frame = None if any(_assigns(node, frame) for node in ast.walk(tree)) else frame
        for node in (node for statement in tree.body for node in ast.walk(statement)):
            try:
                _verify(node, frame, known, side)
            except ProjectError as error:
                place = locate(Site(file, getattr(node, "lineno", tree.lineno)))
                raise ProjectError(error.message, place, fix=error.fix) from None


def _assigns(node: ast.AST, name: str | None) -> bool:
    return isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store)


def _verify(node: ast.AST, frame: str | None, known: Mapping[str, object], side: SparkSide) -> None:
    match node:
        case ast.Attribute(value=ast.Name(id="DeltaTable"), attr="forName" | "forPath" | "isDeltaTable"):
            raise ProjectError("A sink's function cannot use Spark's DeltaTable.", fix=_MERGING)
        case ast.Attribute(value=owner, attr=name) if name in _ONLY_OF_FRAMES or ast.unparse(owner) == frame:
            if fix := refusal_of(name):
                raise ProjectError(f"A sink's function cannot use DataFrame.{name}.", fix=fix)
        case ast.Call(func=ast.Attribute(value=owner, attr="sql"), args=[text, *_]) if _is_session(owner):
            text = text.values[0] if isinstance(text, ast.JoinedStr) and text.values else text
            if found := _CHANGES_TABLES.match(str(_value(text, known))):
                fix = _MERGING if found[1].upper() == "MERGE" else 'Use write.mode("append"), or a library of your own.'
                raise ProjectError(f"A sink's function cannot run {found[1].upper()} with spark.sql.", fix=fix)
        case ast.Call(func=ast.Attribute(value=owner, attr=method), args=arguments) if _is_reader(owner, method):
            table = _value(arguments[0], known) if arguments else _UNKNOWN
            if method != "table" or (isinstance(table, str) and "." in table):
                raise ProjectError("A sink's function can read only its batch.", fix="Read and join that in its flow.")
        case ast.Call() if calls := _writer_calls(node):
            _try_writing(calls, known, side)


def _is_session(node: ast.expr) -> bool:
    return ast.unparse(node) == "spark" or (isinstance(node, ast.Attribute) and node.attr == "sparkSession")


def _is_reader(owner: ast.expr, method: str) -> bool:
    if isinstance(owner, ast.Attribute) and owner.attr in ("read", "readStream"):
        return _is_session(owner.value)
    return method == "table" and _is_session(owner)


def _writer_calls(node: ast.expr) -> list[tuple[str, ast.Call]]:
    """In order, if they are on a `write`."""
    calls: list[tuple[str, ast.Call]] = []
    while isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        calls.insert(0, (node.func.attr, node))
        node = node.func.value
    return calls if isinstance(node, ast.Attribute) and node.attr == "write" else []


def _try_writing(calls: list[tuple[str, ast.Call]], known: Mapping[str, object], side: SparkSide) -> None:
    """Makes the calls on a writer that has no rows, and goes as far as their arguments are known."""

    def append(rows: object, format: str, options: Mapping[str, str]) -> None:
        if is_whole or format not in ("delta", "kafka"):
            side.place(format, {name: one for name, one in options.items() if not name.startswith("txn")})

    writer, is_whole = Writer(Actions(lambda _: None, append, "UTC"), None), True
    for name, call in calls:
        method, values = getattr(writer, name), list(_values(call, known))
        if any(value is _UNKNOWN for _, value in values):
            if name in ("mode", "format") or any(v is _UNKNOWN for key, v in values if key not in (0, 1, "path")):
                return
            is_whole = False
        arguments = [str(value) if value is _UNKNOWN else value for key, value in values if isinstance(key, int)]
        try:
            writer = method(*arguments, **{key: value for key, value in values if isinstance(key, str)})
        except TypeError:
            return
        if writer is None:
            return


def _values(call: ast.Call, known: Mapping[str, object]) -> Iterator[tuple[int | str | None, object]]:
    yield from ((at, _value(one, known)) for at, one in enumerate(call.args))
    yield from ((one.arg, _value(one.value, known) if one.arg else _UNKNOWN) for one in call.keywords)


def _value(node: ast.expr, known: Mapping[str, object]) -> object:
    if isinstance(node, ast.Name) and isinstance(value := known.get(node.id), str):
        return value
    return node.value if isinstance(node, ast.Constant) else _UNKNOWN
