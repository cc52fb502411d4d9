"""A file of Databricks' settings, in YAML or JSON, as text values that know their lines."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import yaml

from dq_assets.declare.yaml.limits import LimitedLoader
from dq_assets.errors import Location, ProjectError


class Text(str):
    """A value as it was typed."""

    location: Location

    @classmethod
    def at(cls, location: Location, text: str) -> Self:
        made = cls(text)
        made.location = location
        return made


class Group(dict[Text, Any]):
    """Keys with values, which are `Text`, lists or groups. One of another shape than is asked for is a mistake."""

    def __init__(self, location: Location, pairs: Iterable[tuple[Text, Any]] = ()) -> None:
        super().__init__(pairs)
        self.location = location

    def text(self, key: str) -> Text:
        return self._checked(key, self._value(key) or Text.at(self.location, ""), Text, "text")  # type: ignore[no-any-return]

    def is_true(self, key: str) -> bool:
        return self.text(key).lower() == "true"

    def group(self, *keys: str) -> "Group":
        found = self._checked(keys[0], self._value(keys[0]) or Group(self.location), Group, "keys and values")
        return found.group(*keys[1:]) if keys[1:] else found  # type: ignore[no-any-return]

    def groups(self, key: str) -> list["Group"]:
        return [self._checked(key, one, Group, "a list of keys and values") for one in self._listed(key)]

    def texts(self, key: str) -> list[Text]:
        return [self._checked(key, one, Text, "a list of texts") for one in self._listed(key)]

    def _listed(self, key: str) -> list[Any]:
        return list(self._checked(key, self._value(key) or [], list, "a list"))

    def _value(self, key: str) -> Any:
        return self.get(Text(key))

    def _checked(self, key: str, value: Any, kind: type, wanted: str) -> Any:
        if not isinstance(value, kind):
            location = next(own.location for own in self if own == key)
            raise ProjectError(f'"{key}" must be {wanted}.', location, fix="Correct it.")
        return value


def read_settings(file: Path) -> Group:
    """An empty group for a file that has no keys."""
    content, path = file.read_bytes(), file.as_posix()
    try:
        # JSON is YAML, but for its tabs.
        root = LimitedLoader(
            content.replace(b"\t", b" ") if file.suffix == ".json" else content, path
        ).get_single_node()
    except yaml.YAMLError as error:
        mark, kind = getattr(error, "problem_mark", None), "JSON" if file.suffix == ".json" else "YAML"
        problem = f"This is not valid {kind}: {getattr(error, 'problem', None) or 'it is not UTF-8 text'}."
        raise ProjectError(problem, Location(path, mark.line + 1 if mark else 1), fix="Correct it.") from None
    found = root and _value(root, path)
    return found if isinstance(found, Group) else Group(Location(path, 1))


def merged(under: Any, over: Any) -> Any:
    """As a bundle lays one file or target over another: groups by key, tasks by theirs, and other lists end to end."""
    if isinstance(under, Group) and isinstance(over, Group):
        pairs = ((key, merged(under[key], value) if key in under else value) for key, value in over.items())
        return Group(under.location, [*under.items(), *pairs])
    if not (isinstance(under, list) and isinstance(over, list)):
        return over
    items: dict[object, Any] = {}
    for at, item in enumerate([*under, *over]):
        key = (isinstance(item, Group) and item.text("task_key")) or at
        items[key] = merged(items.get(key), item)
    return list(items.values())


def _value(node: yaml.Node, path: str) -> Any:
    location = Location(path, node.start_mark.line + 1)
    if isinstance(node, yaml.ScalarNode):
        return Text.at(location, "" if node.tag.endswith(":null") else node.value)
    if isinstance(node, yaml.SequenceNode):
        return [_value(item, path) for item in node.value]
    pairs = [(_value(key, path), _value(value, path)) for key, value in node.value]
    bases = [one for key, value in pairs if key == "<<" for one in (value if isinstance(value, list) else [value])]
    inherited = [pair for base in reversed(bases) if isinstance(base, Group) for pair in base.items()]
    return Group(
        location, [*inherited, *((key, value) for key, value in pairs if isinstance(key, Text) and key != "<<")]
    )
