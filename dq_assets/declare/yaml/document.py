"""dq.yaml as plain values, with the line of each, and what is wrong with one in the user's words."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, ValidationError

from dq_assets.declare.yaml.limits import LimitedLoader
from dq_assets.declare.yaml.variables import Unset, fill
from dq_assets.errors import Location, ProjectError, suggest

FILE_NAME = "dq.yaml"
Path = tuple[str | int, ...]
Model = TypeVar("Model", bound=BaseModel)

_IN_LAKEFLOW = {
    "max_retries": "retries",
    "timeout_seconds": "timeout",
    "min_retry_interval_millis": "retry_delay",
    "webhook_notifications": "notify",
    "email_notifications": "notify",
    "on_duration_warning_threshold_exceeded": "on_overrun",
    "on": "when",
}
_SHAPES = {
    "dict_type": "must be keys and values",
    "model_type": "must be keys and values",
    "list_type": "must be a list",
}


@dataclass(frozen=True)
class Document:
    values: dict[str, Any]
    lines: dict[Path, int]

    def at(self, *path: str | int) -> Location:
        """The line of a key or an item or, if it is not there, of what it would be in."""
        known = (self.lines.get(path[:length]) for length in range(len(path), 0, -1))
        return Location(FILE_NAME, next(filter(None, known), 1))

    def validated(self, model: type[Model]) -> Model:
        for path, unset in _unset(self.values, ()):
            raise ProjectError(
                f'"{_key_of(path)}" uses ${{{unset.variable}}}, but the environment variable {unset.variable} '
                "is not set, or is empty.",
                self.at(*path),
                fix=f"Set it or, for that very text, write $${{{unset.variable}}}.",
            )
        try:
            return model.model_validate(self.values)
        except ValidationError as error:
            first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        # Raised out here, for pydantic's error quotes the values, and one may be a secret.
        path = tuple(first["loc"])
        name = _key_of(path)
        if first["type"] == "extra_forbidden":
            known = list(_model_at(model, path[:-1]).model_fields)
            meant = _IN_LAKEFLOW.get(name)
            hint = f'Did you mean "{meant}"?' if meant in known else suggest(name, known, "keys")
            message = f'The key "{name}" is unknown. {hint}'
        elif first["type"] == "missing":
            example = _model_at(model, path[:-1]).model_fields[name].examples or ["..."]
            message = f'The key "{name}" is missing. Add a line such as "{name}: {example[0]}".'
        else:
            wanted = re.sub(r"^(Value error, )?((Input |String |List )?should )?", r"", first["msg"])
            wanted = _SHAPES.get(first["type"]) or (wanted if wanted.startswith("must") else f"must {wanted}")
            if first["type"] == "model_type":
                wanted += f" ({', '.join(_model_at(model, path).model_fields)})"
            given = (
                ""
                if path[0] in ("destinations", "engine") or "configuration" in path
                else f", but is {first['input']!r:.200}"
            )
            message = f'"{name}" {wanted.removesuffix(" after validation, not 0")}{given}. Correct the value.'
        raise ProjectError(message, self.at(*path))


def read_document(content: bytes) -> Document:
    try:
        loader = LimitedLoader(content, FILE_NAME)
        root, lines = loader.get_single_node(), dict[Path, int]()
        values = root and _value(loader, root, (), lines)
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or (
            error if isinstance(error, ValueError) else "it is not UTF-8 text"
        )
        raise ProjectError(
            f"This is not valid YAML: {problem}.",
            Location(FILE_NAME, mark.line + 1 if mark else 1),
            fix='Write "key: value", and put quotes around a value with *, : or { in it.',
        ) from None
    if not isinstance(values, dict):
        raise ProjectError('The file must hold keys and values, at least "name: my_project".', Location(FILE_NAME, 1))
    return Document(values, lines)


def _value(loader: yaml.SafeLoader, node: yaml.Node, path: Path, lines: dict[Path, int]) -> Any:
    """Keys, a command's arguments and a pipeline's settings stay text: YAML would make `on` true, and `010` eight."""
    if isinstance(node, yaml.ScalarNode):
        if "\n" in node.value and node.style in ("|", ">"):
            lines[path] = node.start_mark.line + 2
        if len(path) > 4 and (path[2], path[4]) == ("tasks", "command"):
            return node.value
        is_text = path[-1:] == ("task_key",) or path[:-1] == ("paths",) or path[-2:-1] == ("configuration",)
        value = node.value if is_text else loader.construct_object(node)
        is_read_when_sending = path[:1] == ("destinations",) and path[2:] != ("timeout",)
        return fill(value) if isinstance(value, str) and not is_read_when_sending else value
    if isinstance(node, yaml.SequenceNode):
        lines |= {(*path, at): item.start_mark.line + 1 for at, item in enumerate(node.value)}
        return [_value(loader, item, (*path, at), lines) for at, item in enumerate(node.value)]
    assert isinstance(node, yaml.MappingNode)
    values = {}
    for key, value in _pairs(node):
        lines[(*path, key.value)] = key.start_mark.line + 1
        values[key.value] = _value(loader, value, (*path, key.value), lines)
    return values


def _pairs(node: yaml.MappingNode) -> Iterator[tuple[yaml.ScalarNode, yaml.Node]]:
    """Those that `<<` brings come first, so that the mapping's own replace them."""
    own: dict[str, tuple[yaml.ScalarNode, yaml.Node]] = {}
    for key, value in node.value:
        location = Location(FILE_NAME, key.start_mark.line + 1)
        merged = value.value if isinstance(value, yaml.SequenceNode) else [value]
        if key.value == "<<" and all(isinstance(one, yaml.MappingNode) for one in merged):
            yield from (pair for one in reversed(merged) for pair in _pairs(one))
        elif not isinstance(key, yaml.ScalarNode):
            raise ProjectError("A key must be a word.", location, fix="Put quotes around a value with { or [ in it.")
        elif own.setdefault(key.value, (key, value))[0] is not key:
            raise ProjectError(f'The key "{key.value}" is given twice.', location, fix="Keep one.")
    yield from own.values()


def _unset(value: object, path: Path) -> Iterator[tuple[Path, Unset]]:
    if isinstance(value, Unset):
        yield path, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _unset(item, (*path, key))


def _key_of(path: Path) -> str:
    return next(part for part in reversed(path) if isinstance(part, str))


def _model_at(model: type[BaseModel], path: Path) -> type[BaseModel]:
    annotation: Any = model
    for part in path:
        is_model = isinstance(annotation, type) and issubclass(annotation, BaseModel)
        annotation = annotation.model_fields[str(part)].annotation if is_model else get_args(annotation)[-1]
    assert issubclass(annotation, BaseModel)
    return annotation  # type: ignore[no-any-return]
