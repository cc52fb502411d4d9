"""Reading YAML within limits. A few lines of aliases can otherwise stand for billions of values."""

from typing import Any, NamedTuple

import yaml

from dq_assets.errors import Location, ProjectError

MOST_REPEATED = 250_000
"""The values that aliases stand for, in all. A long text counts once more for every `_CHARACTERS`."""
DEEPEST = 100
_CHARACTERS = 100


class _Extent(NamedTuple):
    values: int
    levels: int


class LimitedLoader(yaml.SafeLoader):
    """Raises `ProjectError` at the line that passes a limit, before any alias is expanded."""

    def __init__(self, content: bytes, file: str) -> None:
        super().__init__(content)
        self._file, self._repeated, self._depth = file, 0, 0
        self._extents: dict[yaml.Node, _Extent] = {}

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        location = Location(self._file, event.start_mark.line + 1)
        self._depth += 1
        _verify_depth(self._depth, location)
        node = super().compose_node(parent, index)
        assert node is not None
        self._depth -= 1
        if not isinstance(event, yaml.AliasEvent):
            self._extents[node] = self._extent(node)
            return node
        if node not in self._extents:
            problem = f"An alias is inside its own anchor. Write out the aliases on line {location.line}."
            raise ProjectError(problem, Location(self._file, 1))
        _verify_depth(self._depth + self._extents[node].levels, location)
        self._repeated += self._extents[node].values
        if self._repeated > MOST_REPEATED:
            raise ProjectError(
                f"The aliases up to here repeat over the limit of {MOST_REPEATED:,} values.",
                location,
                fix="Use fewer aliases, above all within anchors.",
            )
        return node

    def _extent(self, node: yaml.Node) -> _Extent:
        if isinstance(node, yaml.ScalarNode):
            return _Extent(1 + len(node.value) // _CHARACTERS, 1)
        parts = [part for pair in node.value for part in pair] if isinstance(node, yaml.MappingNode) else node.value
        extents = [self._extents[part] for part in parts]
        return _Extent(1 + sum(one.values for one in extents), 1 + max((one.levels for one in extents), default=0))


def _verify_depth(depth: int, location: Location) -> None:
    if depth > DEEPEST:
        raise ProjectError(f"The YAML is nested over the limit of {DEEPEST} levels.", location, fix="Flatten it.")
