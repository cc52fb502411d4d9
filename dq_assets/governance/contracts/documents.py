"""A contract's YAML, read so that no value changes and no key goes unnoticed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import TypeVar

import yaml

from dq_assets.declare.yaml.limits import LimitedLoader
from dq_assets.errors import Location, ProjectError

_NULL = "tag:yaml.org,2002:null"
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?")

N = TypeVar("N", bound=yaml.Node)


@dataclass(frozen=True)
class Scalar:
    """As written. YAML 1.1 would make NO false and 010 eight, where a column of text wants those very letters."""

    text: str | None
    is_quoted: bool

    @property
    def number(self) -> Decimal | None:
        return Decimal(self.text) if self.text and _NUMBER.fullmatch(self.text) else None


@dataclass
class Section:
    """A mapping, which remembers the keys that were asked for."""

    node: yaml.MappingNode
    file: str
    _taken: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._values: dict[str, yaml.Node] = {}
        for key, value in _pairs(self.node):
            self._values[str(key.value)] = value

    @property
    def location(self) -> Location:
        return Location(self.file, self.node.start_mark.line + 1)

    def __contains__(self, key: str) -> bool:
        return key in self._values and self._values[key].tag != _NULL

    def skip(self, *keys: str) -> None:
        self._taken.update(keys)

    def rest(self) -> list[str]:
        return [key for key in self._values if key not in self._taken and key in self and self._values[key].value != []]

    def scalar(self, key: str) -> Scalar | None:
        node = self._take(key, yaml.ScalarNode, "one value")
        return _scalar(node) if node else None

    def text(self, key: str) -> str | None:
        return found.text if (found := self.scalar(key)) else None

    def flag(self, key: str) -> bool:
        if (text := (self.text(key) or "false").lower()) not in ("true", "false", "yes", "no"):
            raise self._error(key, "true or false")
        return text in ("true", "yes")

    def number(self, key: str) -> Decimal | None:
        if (found := self.scalar(key)) and found.number is None:
            raise self._error(key, "a number")
        return found.number if found else None

    def scalars(self, key: str) -> list[Scalar]:
        """One value will do for a list of one."""
        self._taken.add(key)
        node = self._values[key] if key in self else None
        items = node.value if isinstance(node, yaml.SequenceNode) else [node] if node else []
        if not all(isinstance(item, yaml.ScalarNode) for item in items):
            raise self._error(key, "a list of values")
        return [_scalar(item) for item in items]

    def texts(self, key: str) -> list[str]:
        return [one.text for one in self.scalars(key) if one.text is not None]

    def section(self, key: str) -> "Section":
        node = self._take(key, yaml.MappingNode, "keys and values")
        return Section(node or yaml.MappingNode("", [], self.node.start_mark, self.node.end_mark), self.file)

    def sections(self, key: str) -> list["Section"]:
        items = (node := self._take(key, yaml.SequenceNode, "a list")) and node.value
        if not all(isinstance(item, yaml.MappingNode) for item in items or ()):
            raise self._error(key, "a list of entries, each with keys and values")
        return [Section(item, self.file) for item in items or ()]

    def custom(self) -> "Section":
        """Its custom properties, as if they were keys."""
        given = [one._values for one in self.sections("customProperties") if "property" in one and "value" in one]
        pairs = [(one["property"], one["value"]) for one in given]
        return Section(yaml.MappingNode("", pairs, self.node.start_mark, self.node.end_mark), self.file)

    def _take(self, key: str, kind: type[N], wanted: str) -> N | None:
        self._taken.add(key)
        if key not in self:
            return None
        if not isinstance(node := self._values[key], kind):
            raise self._error(key, wanted)
        return node

    def _error(self, key: str, wanted: str) -> ProjectError:
        return ProjectError(
            f'"{key}" must be {wanted}.', Location(self.file, self._values[key].start_mark.line + 1), fix="Correct it."
        )


def read_contract(file: Path) -> Section:
    try:
        root = LimitedLoader(file.read_bytes(), str(file)).get_single_node()
    except (FileNotFoundError, IsADirectoryError):
        raise ProjectError(f"There is no file {file}.", fix="Name a contract, in YAML.") from None
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None) or "it is not text"
        raise ProjectError(
            f"This is not YAML: {problem}.", Location(str(file), mark.line + 1 if mark else 1), fix="Correct it."
        ) from None
    start = Location(str(file), 1)
    if not isinstance(root, yaml.MappingNode):
        raise ProjectError("This is no data contract. It starts with apiVersion: v3.1.0 and kind: DataContract.", start)
    _verify_keys(root, str(file))
    contract = Section(root, str(file))
    version, kind = contract.text("apiVersion"), contract.text("kind")
    if not re.match(r"v?3(\.|$)", version or "") or kind not in (None, "DataContract"):
        found = f"apiVersion: {version}, kind: {kind}" if version else "no apiVersion"
        raise ProjectError(
            f"It has {found}.", start, fix="Give a DataContract in version 3 of the Open Data Contract Standard."
        )
    return contract


def _verify_keys(root: yaml.Node, file: str) -> None:
    """Of a key that is there twice, one would be lost."""
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if isinstance(node, yaml.MappingNode):
            keys = set()
            for key, value in node.value:
                if not isinstance(key, yaml.ScalarNode) or key.value in keys:
                    raise ProjectError(
                        "This key is there twice, or is no name.",
                        Location(file, key.start_mark.line + 1),
                        fix="Correct it.",
                    )
                keys.add(key.value)
                waiting.append(value)
        elif isinstance(node, yaml.SequenceNode):
            waiting += node.value


def _pairs(node: yaml.MappingNode) -> Iterator[tuple[yaml.Node, yaml.Node]]:
    """Those that << merges in come first, so that the mapping's own replace them."""
    for key, value in node.value:
        if key.value == "<<":
            merged = reversed(value.value) if isinstance(value, yaml.SequenceNode) else [value]
            yield from (pair for one in merged if isinstance(one, yaml.MappingNode) for pair in _pairs(one))
    yield from (pair for pair in node.value if pair[0].value != "<<")


def _scalar(node: yaml.Node) -> Scalar:
    return Scalar(None if node.tag == _NULL else str(node.value), getattr(node, "style", None) is not None)
