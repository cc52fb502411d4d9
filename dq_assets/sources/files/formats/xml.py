"""The elements of one name in an XML file, read as text: a column for each attribute and child."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from xml.parsers import expat

import pyarrow as pa

from dq_assets.errors import Refused, suggest
from dq_assets.sources.files import limits
from dq_assets.sources.files.content import Content
from dq_assets.sources.files.encodings import NAME_THE_ENCODING
from dq_assets.sources.files.layout.column_names import column_names
from dq_assets.sources.files.reader import Ask, no_rows, text_schema
from dq_assets.sources.files.text_lines import Text
from dq_assets.sources.rows import Chunk, Reader

_DECLARED = re.compile(rb"""(?i)<\?xml[^>]*\sencoding\s*=\s*["'](?!utf-16)([\w.-]+)""")
"""A file in which this can be read is not in UTF-16, whatever it says."""
_TEXT = "_VALUE"
"""Spark's name for the text of an element that has attributes or children too."""


@dataclass
class _Element:
    name: str
    attributes: dict[str, str]
    line: int
    content: list["str | _Element"] = field(default_factory=list)
    children: dict[str, list["_Element"]] = field(default_factory=dict)
    """Outside a record: the first two of each name, but for those that have records in them."""
    has_records: bool = False
    records_above: int = 0

    @property
    def text(self) -> str | None:
        """Where it has both text and children, theirs too, in its place."""
        if self.children and not any(isinstance(one, str) and one.strip() for one in self.content):
            return None
        return "".join(self._texts()) or None

    def _texts(self) -> Iterator[str]:
        for one in self.content:
            yield from [one] if isinstance(one, str) else one._texts()


@dataclass
class _Plan:
    """What must be known of all the records, for a value to have the same column and form in each."""

    children: set[str] = field(default_factory=set)
    repeating: set[tuple[str, ...]] = field(default_factory=set)

    def row(self, record: _Element) -> dict[str, str | None]:
        """<price currency="EUR">5</price> gives price and price_currency. An attribute gives way to an element."""
        attributes, row = list(record.attributes.items()), dict[str, Any]()
        for name, [child, *_] in record.children.items():
            if child.children or (name,) in self.repeating:
                values = [_value(one, (name,), self.repeating) for one in record.children[name]]
                whole = values if (name,) in self.repeating else values[0]
                row[name] = json.dumps(whole, ensure_ascii=False, separators=(",", ":"))
            else:
                row[name] = child.text
                attributes += [(f"{name}_{key}", value) for key, value in child.attributes.items()]
        own: dict[str, str] = {}
        for key, value in [*attributes, *([(record.name, record.text)] if record.text else ())]:
            while key in self.children or key in own:
                key = f"_{key}"
            own[key] = value
        return {**own, **row}


def open_xml(content: Content, ask: Ask) -> Reader:
    """A first pass finds the columns, and the children that repeat in any record, which are arrays in all."""
    survey, plan = _Records(content, ask), _Plan()
    for records in survey:
        for record in records:
            plan.repeating.update(_repeats(record, ()))
            plan.children.update(record.children)
        limits.verify_width(len(plan.children))
    if not survey.count:
        if not (survey.names - {survey.root} or survey.has_text):
            return no_rows({})
        hint = suggest(ask.options.records or "", sorted(survey.names), "elements")
        raise Refused(f'it is XML. Name the element of its records in dq.ingest, as in records="order". {hint}')
    names: dict[str, None] = {}
    for records in _Records(content, ask):
        names |= dict.fromkeys(name for record in records for name in plan.row(record))
        limits.verify_width(len(names))
    schema = text_schema(column_names(list(names)))
    details = {"titles": survey.outside} if survey.outside else {}
    remarks = ["has text outside its records; system.files has the first of it"] if survey.outside else []
    return Reader(schema, partial(_chunks, content, ask, list(names), plan, schema), details, remarks)


def _chunks(content: Content, ask: Ask, names: list[str], plan: _Plan, schema: pa.Schema) -> Iterator[Chunk]:
    for records in filter(None, _Records(content, ask)):
        rows = [plan.row(record) for record in records]
        lines = pa.array([record.line for record in records], pa.int64())
        yield Chunk(pa.record_batch([[row.get(name) for row in rows] for name in names], schema), lines)


def _repeats(element: _Element, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    for name, children in element.children.items():
        yield from [(*path, name)] if children[1:] else ()
        for child in children:
            yield from _repeats(child, (*path, name)) if child.children else ()


def _told(element: _Element, name: str) -> Iterator[tuple[str, str]]:
    """What an element around a record says of it: its attributes, and the children that it has only one of."""
    yield from ((f"{name}_{key}", value) for key, value in element.attributes.items())
    for key, [child, *more] in element.children.items():
        if not more:
            yield from [(f"{name}_{key}", text)] if (text := child.text) else ()
            yield from _told(child, f"{name}_{key}")


def _value(element: _Element, path: tuple[str, ...], repeating: set[tuple[str, ...]]) -> Any:
    if not (element.attributes or element.children):
        return element.text
    members: dict[str, Any] = {f"_{k}" if k in element.children else k: v for k, v in element.attributes.items()}
    for name, children in element.children.items():
        values = [_value(child, (*path, name), repeating) for child in children]
        members[name] = values if (*path, name) in repeating else values[0]
    if element.text:
        members[_TEXT] = element.text
    return members


def _local(name: str) -> str:
    """Without its namespace."""
    return name.rpartition(":")[2]


class _Records:
    """Lists of them, as the file is read. Each has what the elements around it say, as attributes."""

    def __init__(self, content: Content, ask: Ask) -> None:
        self._content = content
        self._wanted = [_local(name) for name in (ask.options.records or "").strip("/").split("/")]
        declared = _DECLARED.match(content.head)
        self._encoding = declared[1].decode() if declared else ask.options.encoding
        self._source = Text(content, self._encoding)
        self._parser = expat.ParserCreate("utf-8")
        self._parser.buffer_text = True
        self._parser.StartElementHandler, self._parser.EndElementHandler = self._start, self._end
        self._parser.CharacterDataHandler = self._text
        self._parser.EntityDeclHandler = self._parser.SkippedEntityHandler = self._refuse_entity
        self._open: list[_Element] = []
        self._depth: int | None = None
        """How many elements are around the record that is being read."""
        self._found: list[_Element] = []
        self._since = self._copied = self.count = 0
        self.has_text = False
        self.root, self.names, self.outside = "", set[str](), list[str]()

    def __iter__(self) -> Iterator[list[_Element]]:
        try:
            "".encode(self._encoding or "utf-8")
            for block in self._source.blocks():
                self._parser.Parse(block)
                if (since := self._since + len(block)) > limits.LONGEST_RECORD + len(block):
                    raise limits.too_long(self._open[self._depth or 0].line if self._open else 1)
                found, self._found, self._since = self._found, [], since
                yield found
            self._parser.Parse(b"", True)
            yield self._found
        except expat.ExpatError as error:
            raise Refused(
                f"its XML is not well-formed ({error}). Correct it. If a letter is at fault, correct the encoding that "
                f"it declares. If it declares none: {NAME_THE_ENCODING}."
            ) from error
        except LookupError as error:
            raise Refused(f"its XML is in an encoding that cannot be read ({error}). Save it as UTF-8.") from error

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        given = {key: value for key, value in attributes.items() if not key.startswith(("xmlns", "xsi:"))}
        names = [_local(key) for key in given]
        is_clear = len(set(names)) == len(names)
        own = dict(zip(names, given.values(), strict=True)) if is_clear else given
        self._open.append(_Element(_local(name), own, self._parser.CurrentLineNumber))
        if len(self._open) > limits.DEEPEST_JSON:
            raise limits.too_deep(f"the element on line {self._open[-1].line}", limits.DEEPEST_JSON)
        if self._depth is None:
            self.root, self._since = self.root or self._open[0].name, 0
            self.names.update([self._open[-1].name] if len(self.names) < 100 else ())
            if [one.name for one in self._open[-len(self._wanted) :]] == self._wanted:
                self._depth = len(self._open) - 1

    def _text(self, text: str) -> None:
        if self._depth is not None or text.strip():
            self._open[-1].content.append(text)
            self.has_text = True

    def _end(self, _: str) -> None:
        element = self._open.pop()
        if self._depth is None:
            self._note(element)
        elif len(self._open) > self._depth:
            self._open[-1].children.setdefault(element.name, []).append(element)
            self._open[-1].content.append(element)
        else:
            for one in reversed(self._open):
                one.has_records = True
                for key, value in _told(one, one.name):
                    while key in element.attributes:
                        key = f"outer_{key}"
                    element.attributes[key] = value
                    self._copied += len(key) + len(value)
            limits.verify_unpacked(self._copied, self._content.length, "send it as CSV")
            self._found.append(element)
            self._depth, self.count = None, self.count + 1

    def _note(self, element: _Element) -> None:
        """Of one outside the records. Those of the root are about the file, and the others about a group."""
        attributes = [] if element.has_records else element.attributes.values()
        if (said := ", ".join(filter(None, [*attributes, (element.text or "").strip()]))) and len(self.outside) < 100:
            self.outside.append(f"{element.name}: {said}"[:1000])
        if self._open[1:] and not element.has_records:
            siblings = self._open[-1].children.setdefault(element.name, [])
            # One that comes again after some records takes over for the next ones.
            element.records_above = self.count
            siblings[int(all(one.records_above == self.count for one in siblings)) :] = [element]

    def _refuse_entity(self, name: str, *_: object) -> None:
        raise Refused(f'its XML has the entity "{name}", and entities are not read. Have them written out.')
