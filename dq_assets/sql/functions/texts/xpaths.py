"""The xpath functions, for paths that go down by names, with simple tests, and for `sum` and `count` of those."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from xml.parsers import expat

from dq_assets.sql.duckdb.python_calls import in_python
from dq_assets.sql.errors import Unsupported
from dq_assets.sql.functions.entries import Family
from dq_assets.sql.typed.constructors import null, string
from dq_assets.sql.typed.datatypes import BIGINT, BITS, BOOLEAN, DOUBLE, FLOAT, INT, SMALLINT, STRING, Type, array_of
from dq_assets.sql.typed.values import Value

XPATHS = Family()
_NODES = r"text\(\)|@?(?:[^\W\d][\w.-]*|\*)|\."
_TEST = rf"""\[ *(?:(\d+|last\(\))|({_NODES})(?: *= *("[^"]*"|'[^']*'|\d+))?) *\]"""
_STEP = rf"(/{{0,2}})({_NODES})((?:{_TEST})*)"
_PATH = rf"(?:(?P<function>sum|count)\()?(?P<steps>{_STEP}(?:(?=/){_STEP})*)(?(function)\))"


@dataclass(eq=False)
class _Node:
    name: str
    """As a path has it: b, @b or text()."""
    place: int
    value: str | None = None
    length: int | None = None
    """Of the text before a CDATA section begins or ends, which is all that `xpath` gives of it."""
    children: list["_Node"] = field(default_factory=list)

    def walk(self) -> Iterator["_Node"]:
        waiting = [self]
        while waiting:
            yield (node := waiting.pop())
            waiting += reversed(node.children)

    def named(self, name: str) -> list["_Node"]:
        if name == ".":
            return [self]
        if name in ("*", "@*"):
            return [one for one in self.children if (one.value is None if name == "*" else one.name[0] == "@")]
        return [one for one in self.children if one.name == name]

    def __str__(self) -> str:
        return self.value or "".join(one.value or "" for one in self.walk() if one.name == "text()")


def _document(xml: str) -> _Node:
    parser, places = expat.ParserCreate(), count()
    stack = [_Node("", next(places))]

    def opened(name: str, attributes: dict[str, str]) -> None:
        own = _Node(name.rpartition(":")[2], next(places))
        listed = (one for one in sorted(attributes) if one.partition(":")[0] != "xmlns")
        own.children = [_Node(f"@{one.rpartition(':')[2]}", next(places), attributes[one]) for one in listed]
        stack[-1].children.append(own)
        stack.append(own)

    def read(text: str) -> None:
        if (siblings := stack[-1].children) and siblings[-1].name == "text()":
            siblings[-1].value = f"{siblings[-1].value}{text}"
        else:
            siblings.append(_Node("text()", next(places), text))

    def cut() -> None:
        for last in stack[-1].children[-1:]:
            last.length = last.length or (len(last.value or "") if last.name == "text()" else None)

    def remark(*_: object) -> None:
        stack[-1].children.append(_Node("comment()", next(places), ""))

    def refuse(*_: object) -> None:
        raise ValueError(f"{xml[:100]} has a DOCTYPE, which could define entities and is not read. Remove it")

    parser.StartElementHandler, parser.EndElementHandler = opened, lambda _: stack.pop()
    parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = read, refuse
    parser.CommentHandler = parser.ProcessingInstructionHandler = remark
    parser.StartCdataSectionHandler = parser.EndCdataSectionHandler = cut
    try:
        parser.Parse(xml, True)
    except expat.ExpatError as error:
        raise ValueError(f"{xml[:100]} is not XML: {error}") from None
    return stack[0]


def _selected(root: _Node, steps: str) -> list[_Node]:
    nodes = [root]
    for slashes, name, tests, *_ in re.findall(_STEP, steps):
        parents = {one for node in nodes for one in node.walk()} if slashes == "//" else nodes
        nodes = sorted(
            {one for parent in parents for one in _passing(parent.named(name), tests)}, key=lambda one: one.place
        )
    return nodes


def _passing(nodes: list[_Node], tests: str) -> list[_Node]:
    def is_equal(node: _Node, wanted: str) -> bool:
        return _number(node) == float(wanted) if wanted.isdigit() else not wanted or str(node) == wanted[1:-1]

    for place, name, wanted in re.findall(_TEST, tests):
        if place:
            nodes = nodes[int(place) - 1 : int(place)] if place.isdigit() else nodes[-1:]
        else:
            nodes = [node for node in nodes if any(is_equal(one, wanted) for one in node.named(name))]
    return nodes


def _number(node: _Node) -> float:
    return (
        float(text) if re.fullmatch(r"-?([0-9]+\.?[0-9]*|\.[0-9]+)", text := str(node).strip(" \t\r\n")) else math.nan
    )


def _whole(number: float, bits: int) -> int:
    """As Java narrows a double."""
    limit = 2 ** (max(bits, 32) - 1)
    kept = 0 if math.isnan(number) else int(max(-limit, min(limit - 1, number)))
    return (kept + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def _answer(xml: str, path: str, kind: str) -> object:
    if not xml:
        return None
    parts = re.fullmatch(_PATH, path)
    assert parts
    nodes, function = _selected(_document(xml), parts["steps"]), parts["function"]
    if kind == "ARRAY":
        return [node.value and node.value[: node.length] for node in nodes]
    if function:
        number = float(len(nodes)) if function == "count" else sum(map(_number, nodes), 0.0)
    else:
        number = _number(nodes[0]) if nodes else math.nan
    if kind == "BOOLEAN":
        return abs(number) > 0 if function else bool(nodes)
    if kind == "STRING":
        return str(len(nodes)) if function else str(nodes[0]) if nodes else ""
    return _whole(number, BITS[kind]) if kind in BITS else number


def _xpath(dtype: Type, xml: Value, path: str | None) -> Value:
    if not path:
        return null(dtype)
    parts = re.fullmatch(_PATH, path.strip())
    if (
        not parts
        or ".[" in path
        or (dtype.kind, parts["function"]) in (("ARRAY", "sum"), ("ARRAY", "count"), ("STRING", "sum"))
    ):
        raise Unsupported(f"the path {path}", "Write steps such as a/b[1], //b[@id='x']/text() or sum(a/b).")
    return in_python(dtype, _answer, xml, string(path.strip()), string(dtype.kind), fails="is not XML")


for _names, _type in (
    *(("xpath", array_of(STRING)), ("xpath_boolean", BOOLEAN), ("xpath_string", STRING), ("xpath_short", SMALLINT)),
    *(("xpath_int", INT), ("xpath_long", BIGINT), ("xpath_float", FLOAT), ("xpath_double xpath_number", DOUBLE)),
):
    XPATHS.built(f"{_names}(STRING, const STRING)")(partial(_xpath, _type))
