"""The elements of one name in an XML file, read as text: a column for each attribute and child."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from xml.parsers import expat

import pyarrow as pa

from dq_assets.errors import suggest
from dq_assets.sources import limits
from dq_assets.sources.content import Content
from dq_assets.sources.encodings import NAME_THE_ENCODING
from dq_assets.sources.names import column_names
from dq_assets.sources.reading import Ask, Chunk, Reader, Refused, no_rows, text_schema

_TEXT = "_VALUE"
"""Spark's name for the text of an element that has attributes or children too."""


@dataclass
class _Element:
    name: str
    attributes: dict[str, str]
    line: int
    texts: list[str] = field(default_factory=list)
    children: dict[str, list["_Element"]] = field(default_factory=dict)

    @property
    def text(self) -> str | None:
        whole = "".join(self.texts)
        return (whole.strip() if self.children else whole) or None


def open_xml(content: Content, ask: Ask) -> Reader:
    """A first pass finds the columns, and the children that repeat in any record, which are arrays in all."""
    survey, repeating = _Records(content, ask), set[tuple[str, ...]]()
    for records in survey:
        for record in records:
            repeating.update(_repeats(record, ()))
    if not survey.count:
        if not survey.names - {survey.root}:
            return no_rows({})
        hint = suggest(ask.options.records or "", sorted(survey.names), "elements")
        raise Refused(f'it is XML. Name the element of its records in dq.ingest, as in records="order". {hint}')
    names: dict[str, None] = {}
    for records in _Records(content, ask):
        names |= dict.fromkeys(name for record in records for name in _row(record, repeating))
        limits.verify_width(len(names))
    schema = text_schema(column_names(list(names)))
    details = {"titles": survey.outside} if survey.outside else {}
    remarks = ["has text outside its records, which is not loaded; system.files has it"] if survey.outside else []
    return Reader(schema, partial(_chunks, content, ask, list(names), repeating, schema), details, remarks)


def _chunks(
    content: Content, ask: Ask, names: list[str], repeating: set[tuple[str, ...]], schema: pa.Schema
) -> Iterator[Chunk]:
    for records in filter(None, _Records(content, ask)):
        rows = [_row(record, repeating) for record in records]
        lines = pa.array([record.line for record in records], pa.int64())
        yield Chunk(pa.record_batch([[row.get(name) for row in rows] for name in names], schema), lines)


def _repeats(element: _Element, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    for name, children in element.children.items():
        yield from [(*path, name)] if children[1:] else ()
        for child in children:
            yield from _repeats(child, (*path, name)) if child.children else ()


def _row(record: _Element, repeating: set[tuple[str, ...]]) -> dict[str, str | None]:
    """<price currency="EUR">5</price> gives price and price_currency."""
    row: dict[str, str | None] = {}
    for name, value in (_value(record, (), repeating, is_record=True) or {}).items():
        cells = {name: value}
        if isinstance(value, dict) and not (child := record.children[name][0]).children:
            cells = {name: child.text} | {f"{name}_{key}": own for key, own in child.attributes.items()}
        for key, cell in cells.items():
            while key in row:
                key = f"_{key}"
            is_nested = isinstance(cell, dict | list)
            row[key] = json.dumps(cell, ensure_ascii=False, separators=(",", ":")) if is_nested else cell
    return row


def _value(element: _Element, path: tuple[str, ...], repeating: set[tuple[str, ...]], is_record: bool = False) -> Any:
    if not (element.attributes or element.children or is_record):
        return element.text
    members: dict[str, Any] = {f"_{k}" if k in element.children else k: v for k, v in element.attributes.items()}
    for name, children in element.children.items():
        values = [_value(child, (*path, name), repeating) for child in children]
        members[name] = values if (*path, name) in repeating else values[0]
    if element.text:
        members[element.name if is_record and element.name not in members else _TEXT] = element.text
    return members


def _local(name: str) -> str:
    """Without its namespace."""
    return name.rpartition(":")[2]


class _Records:
    """Lists of them, as the file is read. Each has the attributes of the elements around it too."""

    def __init__(self, content: Content, ask: Ask) -> None:
        self._content = content
        self._wanted = [_local(name) for name in (ask.options.records or "").strip("/").split("/")]
        self._parser = expat.ParserCreate(ask.options.encoding)
        self._parser.buffer_text = True
        self._parser.StartElementHandler, self._parser.EndElementHandler = self._start, self._end
        self._parser.CharacterDataHandler = lambda text: self._open[-1].texts.append(text)
        self._parser.EntityDeclHandler = self._parser.SkippedEntityHandler = self._refuse_entity
        self._open: list[_Element] = []
        self._depth: int | None = None
        """How many elements are around the record that is being read."""
        self._found: list[_Element] = []
        self._since = self.count = 0
        self.root, self.names, self.outside = "", set[str](), list[str]()

    def __iter__(self) -> Iterator[list[_Element]]:
        try:
            for block in self._content.blocks():
                self._parser.Parse(block)
                if (since := self._since + len(block)) > limits.LONGEST_RECORD + len(block):
                    raise limits.too_long(self._open[self._depth or 0].line if self._open else 1)
                found, self._found, self._since = self._found, [], since
                yield found
            self._parser.Parse(b"", True)
            yield self._found
        except expat.ExpatError as error:
            raise Refused(
                f"its XML is not well-formed ({error}). Correct it. If a letter is at fault: {NAME_THE_ENCODING}."
            ) from error
        except (ValueError, LookupError) as error:
            raise Refused(f"its XML is in an encoding that cannot be read ({error}). Save it as UTF-8.") from error

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        own = {
            key if _local(key) in attributes else _local(key): value
            for key, value in attributes.items()
            if not key.startswith(("xmlns", "xsi:"))
        }
        self._open.append(_Element(_local(name), own, self._parser.CurrentLineNumber))
        if len(self._open) > limits.DEEPEST_JSON:
            raise limits.too_deep(f"the element on line {self._open[-1].line}", limits.DEEPEST_JSON)
        if self._depth is None:
            self.root, self._since = self.root or self._open[0].name, 0
            self.names.update([self._open[-1].name] if len(self.names) < 100 else ())
            if [one.name for one in self._open[-len(self._wanted) :]] == self._wanted:
                self._depth = len(self._open) - 1

    def _end(self, _: str) -> None:
        element = self._open.pop()
        if self._depth is None:
            if (text := (element.text or "").strip()) and len(self.outside) < 100:
                self.outside.append(f"{element.name}: {', '.join([*element.attributes.values(), text])}"[:1000])
        elif len(self._open) > self._depth:
            self._open[-1].children.setdefault(element.name, []).append(element)
        else:
            around = {f"{one.name}_{key}": value for one in self._open for key, value in one.attributes.items()}
            element.attributes |= {key: value for key, value in around.items() if key not in element.attributes}
            self._found.append(element)
            self._depth, self.count = None, self.count + 1
            for one in self._open[-1:]:
                one.texts[:] = [text for text in one.texts if text.strip()]

    def _refuse_entity(self, name: str, *_: object) -> None:
        raise Refused(f'its XML has the entity "{name}", and entities are not read. Have them written out.')
