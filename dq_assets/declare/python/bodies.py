"""A decorated function as the body of a table."""

import ast
import inspect
import linecache
from collections.abc import Mapping
from functools import lru_cache

from dq_assets.declare.declarations import Call, Site
from dq_assets.declare.lakeflow.notebooks import as_python
from dq_assets.declare.python.files import Pipelines
from dq_assets.errors import Location, ProjectError
from dq_assets.spec.bodies import Function, Query


def has_parameters(call: Call) -> bool:
    """Whether its function is for frames of data, and cannot be called while the project loads."""
    return bool(call.arguments.get("inputs") or _required(call))


def _required(call: Call) -> list[str]:
    assert call.function is not None
    parameters = inspect.signature(call.function).parameters.items()
    return [key for key, p in parameters if p.default is p.empty and p.kind is not p.VAR_KEYWORD]


def read_body(
    name: str, call: Call, inputs: Mapping[str, str], pipelines: Pipelines, may_be_empty: bool
) -> Query | Function | None:
    function, site, location = call.function, call.site, pipelines.locate(call.site)
    assert function is not None
    parameters, required = inspect.signature(function).parameters, _required(call)
    if missing := [key for key in required if key not in inputs]:
        raise ProjectError(
            f'{name} has the parameter "{missing[0]}", which names no table.',
            location,
            fix=f'Add inputs={{"{missing[0]}": "schema.table"}} to the decorator.',
        )
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    if not takes_any and (extra := [key for key in inputs if key not in parameters]):
        raise ProjectError(f'{name} has the input "{extra[0]}", but no such parameter.', location, fix="Add it.")
    if inputs:
        arrow = tuple(key for key in inputs if key in parameters and is_arrow(parameters[key].annotation))
        return Function(function, dict(inputs), arrow, pipelines.code(site))
    if isinstance(call.result, Query) or (call.result is None and may_be_empty):
        return call.result
    if not isinstance(call.result, str):
        raise ProjectError(
            f"The function of {name} returns {type(call.result).__name__}.",
            location,
            fix="With no parameters it must return Spark SQL text or a PySpark DataFrame; "
            "for a pandas body, name its tables with inputs=.",
        )
    return Query(call.result, locate_text(call.result, site, pipelines))


def locate_text(text: str, site: Site, pipelines: Pipelines) -> Location:
    """Where a string literal with this text starts, at or after a declaration; else the declaration itself."""
    linecache.checkcache(site.file)
    lines = _string_lines("".join(linecache.getlines(site.file))).get(text, [])
    later = [line for line in lines if line >= site.line] or lines or [site.line]
    return pipelines.locate(Site(site.file, min(later)))


@lru_cache(maxsize=32)
def _string_lines(source: str) -> dict[str, list[int]]:
    lines: dict[str, list[int]] = {}
    for node in ast.walk(ast.parse(as_python(source))):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            lines.setdefault(node.value, []).append(node.lineno)
    return lines


def is_arrow(annotation: object) -> bool:
    if isinstance(annotation, str):
        return annotation.rpartition(".")[2] == "Table"
    return getattr(annotation, "__module__", "").startswith("pyarrow")
