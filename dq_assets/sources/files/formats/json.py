"""JSON and JSON Lines, read as text: one column a top-level key, with nested values as JSON."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.errors import Refused
from dq_assets.sources.files import limits
from dq_assets.sources.files.encodings import NOT_DECODED
from dq_assets.sources.files.formats.json_documents import depth_of, read_records
from dq_assets.sources.files.formats.json_envelopes import Envelope, find_envelope, verify_no_mere_reply
from dq_assets.sources.files.formats.json_values import are_valid, have_strings, keys_of, values_of
from dq_assets.sources.files.layout.column_names import column_names, tidied
from dq_assets.sources.files.reader import (
    FROM_ENVELOPE,
    STRINGS,
    THOUSANDTHS,
    UNDECODED,
    Ask,
    ending,
    text_schema,
    waiting,
)
from dq_assets.sources.files.text_lines import Text
from dq_assets.sources.rows import BadLine, Chunk, Reader
from dq_assets.spec.files import Files

_SMALL = 1 << 13
"""Bytes. The records of a smaller file are kept between the two passes."""
_PAGE_THEN_RECORDS = re.compile(rb"\s*\[\s*\{[^{}]*\}\s*,\s*\[\s*\{")
_OWN_THOUSANDTHS = r"[:,\[]\s*-?[1-9]\d{0,2}\.\d{3}\s*[,}\]]"


@dataclass(frozen=True)
class _Block:
    records: pa.Array
    numbers: np.ndarray
    damaged: list[int]
    """The positions of the records that did not decode."""
    next_line: int | None = None
    """In the last block of a file of lines: the first line that has no line end."""


@dataclass
class _Survey:
    """What a first pass finds."""

    spellings: dict[str, list[str]] = field(default_factory=dict)
    problems: dict[tuple[int, int], str] = field(default_factory=dict)
    """By block and position."""
    objects: int = 0


def open_json(text: Text, ask: Ask, named_lines: bool) -> Reader:
    """The content decides between a document and lines. With `named_lines`, the file's name says lines."""
    top, damaged = text.first_lines(50)
    may_wrap = not ask.earlier and (ask.options.records or not named_lines)
    envelope = find_envelope(text, ask) if may_wrap else None
    is_document = bool(envelope) or (not ask.earlier and _is_document(top, named_lines))
    blocks: Callable[[], Iterator[_Block]] = (
        partial(_document, text, envelope) if is_document else partial(_lines, text, ask)
    )
    with text.blaming_the_encoding(bool(damaged)):
        if text.content.length < _SMALL:
            blocks = list(blocks()).__iter__
        survey = _survey(blocks())
        own = set(survey.spellings)
        if envelope and envelope.shared and survey.objects:
            names = (f"outer_{key}" if tidied(key).lower() in survey.spellings else key for key in envelope.shared)
            members = "".join(map("{}:{},".format, map(json.dumps, names), envelope.shared.values()))
            limits.verify_unpacked(len(members) * survey.objects, text.content.length, 'pass records=""')
            blocks = partial(_with_members, blocks, members)
            survey = _survey(blocks())
    if survey.problems and not survey.objects and (is_document or not (named_lines or ask.earlier)):
        problem = next(iter(survey.problems.values()))
        raise Refused(f"none of its records can be read as a row. Of the first, {problem}.")
    if may_wrap and not envelope and survey.objects == 1:
        verify_no_mere_reply(text, ask)
        if is_document and survey.problems and _PAGE_THEN_RECORDS.match(text.content.head):
            raise Refused("it is an array with its records in another array. Have only the inner one saved.")
    if ask.options.spark.is_inferred:
        survey.spellings = dict(sorted(survey.spellings.items(), key=lambda one: one[1][0]))
    schema = text_schema(column_names([keys[0] for keys in survey.spellings.values()]))
    details: dict[str, Any] = {"format": "json" if is_document else "jsonl"}
    details |= {UNDECODED: True} if NOT_DECODED in survey.problems.values() else {}
    details |= {"records": envelope.path, "titles": [envelope.rest]} if envelope else {}
    if told := [name for name, key in zip(schema.names, survey.spellings, strict=True) if key not in own]:
        details[FROM_ENVELOPE] = told
    remarks = []
    if envelope and not ask.options.records:
        remarks.append(
            f'has its records in "{envelope.path}"; system.files shows the rest, and records="" keeps it whole'
        )
    return Reader(schema, partial(_chunks, blocks, survey, schema, ask), details, remarks)


def read_json_records(records: Sequence[tuple[pa.Array, np.ndarray]]) -> Reader:
    """For texts that are in memory, with the number of each. It gives one chunk for each pair."""
    blocks = [_Block(texts, numbers, []) for texts, numbers in records].__iter__
    survey = _survey(blocks())
    schema = text_schema(column_names([keys[0] for keys in survey.spellings.values()]))
    return Reader(schema, partial(_chunks, blocks, survey, schema, Ask(Files(""))), {"format": "jsonl"})


def key_problem(keys: list[str]) -> str | None:
    """Why a record with these keys is no row."""
    own: dict[str, str] = {}
    for key in keys:
        if (other := own.get(name := tidied(key).lower())) == key:
            return f'it has the key "{key}" twice'
        if other is not None:
            return f'it has the keys "{other}" and "{key}", which are one column, letter case aside'
        own[name] = key
    return None


def _is_document(top: list[str], named_lines: bool) -> bool:
    lines = [line.rstrip() for line in top if line.lstrip().startswith(("[", "{"))]
    if not lines:
        return False
    first = lines[0].strip()
    if first in ("[", "{"):
        return True
    rows_follow = any(line.startswith("{") and line.endswith("}") for line in lines[1:2])
    if first.startswith("["):
        return not (rows_follow and _is_whole(first))
    return not (named_lines or (rows_follow and not first.endswith(("[", "{", ":", ","))) or _is_whole(first))


def _is_whole(line: str) -> bool:
    return line.endswith(("]", "}")) and (line.count("{") + line.count("[") == 1 or are_valid(pa.array([line]))[0])


def _document(text: Text, envelope: Envelope | None) -> Iterator[_Block]:
    def inside(envelope: Envelope) -> Iterator[bytes]:
        done = 0
        for block in text.blocks():
            yield from filter(None, [block[max(envelope.start - done, 0) : max(envelope.end - done, 0)]])
            done += len(block)

    found = read_records(inside(envelope), envelope.line) if envelope else read_records(text.blocks())
    return (_Block(*block) for block in found)


def _with_members(blocks: Callable[[], Iterator[_Block]], members: str) -> Iterator[_Block]:
    """They are put into each object's text, so that one which is held has them too."""
    start = "{" + members.replace("\\", "\\\\")
    for block in blocks():
        yield replace(block, records=pc.replace_substring_regex(block.records, r'^\s*\{\s*"', start + '"'))


def _lines(text: Text, ask: Ask) -> Iterator[_Block]:
    for lines in text.lines(ask.first_line):
        texts = lines.texts()
        filled = pc.match_substring_regex(texts, r"[^\s\x00\x1a]")
        numbers = np.flatnonzero(filled.to_numpy(zero_copy_only=False)) + lines.first
        next_line = lines.first + len(lines) - lines.is_bare if lines.is_last else None
        yield _Block(texts.filter(filled), numbers, numbers.searchsorted(list(lines.damaged)).tolist(), next_line)


def _survey(blocks: Iterator[_Block]) -> _Survey:
    survey = _Survey()
    for count, block in enumerate(blocks):
        _verify_depth(block)
        keys = keys_of(block.records)
        shapes = pc.binary_join(keys, "\0").dictionary_encode()
        which = pc.fill_null(shapes.indices, -1).to_numpy().copy()
        which[pc.fill_null(pc.equal(pc.list_value_length(keys), 0), False).to_numpy(zero_copy_only=False)] = -2
        which[block.damaged] = -3
        problems = dict.fromkeys(np.flatnonzero(which == -3), NOT_DECODED)
        problems |= dict.fromkeys(np.flatnonzero(which == -2), "it has no keys")
        if len(others := np.flatnonzero(which == -1)):
            for at, is_valid in zip(others, are_valid(block.records.take(others)), strict=True):
                problems[at] = "it is not a JSON object" if is_valid else "it is not valid JSON"
        for shape, first in zip(*np.unique(which, return_index=True), strict=True):
            if shape >= 0 and (problem := _learn(keys[first].as_py(), survey.spellings)):
                problems |= dict.fromkeys(np.flatnonzero(which == shape), problem)
        survey.problems |= {(count, int(at)): problems[at] for at in sorted(problems)}
        survey.objects += len(keys) - len(problems)
    return survey


def _learn(keys: list[str], spellings: dict[str, list[str]]) -> str | None:
    """Notes one record's keys, or gives the reason why it is no row."""
    if problem := key_problem(keys):
        return problem
    for key in keys:
        if key not in (known := spellings.setdefault(tidied(key).lower(), [])):
            known.append(key)
    limits.verify_width(len(spellings))
    return None


def _verify_depth(block: _Block) -> None:
    long = np.flatnonzero(pc.binary_length(block.records).to_numpy() > limits.DEEPEST_JSON)
    if not len(long):
        return
    records = block.records.take(long)
    brackets = pc.add(pc.count_substring(records, "["), pc.count_substring(records, "{")).to_numpy()
    for at in long[brackets > limits.DEEPEST_JSON]:
        if depth_of(block.records[at].as_py()) > limits.DEEPEST_JSON:
            raise limits.too_deep(f"the record on line {block.numbers[at]}", limits.DEEPEST_JSON)


def _chunks(blocks: Callable[[], Iterator[_Block]], survey: _Survey, schema: pa.Schema, ask: Ask) -> Iterator[Chunk]:
    problems: dict[int, dict[int, str]] = {}
    for (count, at), problem in survey.problems.items():
        problems.setdefault(count, {})[at] = problem
    names = {
        key: name.lower() for name, keys in zip(schema.names, survey.spellings.values(), strict=True) for key in keys
    }
    strings: set[str] = set()
    for count, block in enumerate(blocks()):
        own, last = dict(problems.get(count, {})), len(block.records) - 1
        good = np.isin(np.arange(len(block.records)), list(own), invert=True)
        details: dict[str, Any] = {}
        if block.next_line is not None:
            # An object that closes is whole, with or without a line end.
            is_bare = last >= 0 and block.numbers[last] == block.next_line
            details = ending(block.next_line, None if not is_bare else "row" if good[last] else "held")
            if ask.patient and details.get("tail") == "held":
                details = waiting(block.next_line, block.records[last].as_py())
                del own[last]
        bad_lines = [
            BadLine(int(block.numbers[at]), block.records[at].as_py().rstrip("\r\n"), problem)
            for at, problem in own.items()
        ]
        records = block.records.filter(good)
        if pc.match_substring_regex(records, _OWN_THOUSANDTHS).true_count:
            details[THOUSANDTHS] = True
        if ask.options.spark.is_inferred:
            strings.update(compress(names.values(), have_strings(records, list(names)) if len(records) else ()))
            details[STRINGS] = sorted(strings)
        columns = values_of(records, list(survey.spellings.values())) if len(records) else [[]] * len(schema)
        yield Chunk(pa.record_batch(columns, schema), pa.array(block.numbers[good], pa.int64()), bad_lines, details)
