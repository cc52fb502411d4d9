"""Finding the records inside a JSON document that is one object, as an API or a GeoJSON file gives them."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from dq_assets.errors import Refused, suggest
from dq_assets.sources.files import limits
from dq_assets.sources.files.formats.json_documents import line_ends, marks_in
from dq_assets.sources.files.reader import Ask
from dq_assets.sources.files.text_lines import Text

_OF_RECORDS = {"data", "records", "results", "rows", "features", "value", "entries", "elements", "hits", "docs"}
_OF_PARTS = re.compile(r"(?i).*(items|lines|positions|details|tags)")
_IDENTITY = re.compile(r"(?i:id|uuid|key|sku|email|number)|.*(_(?i:id|no|number)|[a-z]I[dD])")
_OF_A_REPLY = re.compile(
    r"(?i).*((?<!ac)(?<!dis)count(?![ry])|page|pagin|next|prev|more|cursor|offset|meta(?!l)|request|status|version).*"
    r"|.*(generated|export(?!er)).*|.*results?|(rate.?)?limit|total|kind|etag|ok|success|message|object|type|url|took"
    r"|help|query|param(eter)?s|[@_].*"
)
"""The names of what is about the reply itself, and not about its records."""
_OF_A_FAULT = re.compile(r"(?i)error.*|code|detail|reason")
_ASIDES = re.compile(r"(?i).*\b(_?links|fields|columns|errors?|warnings|facets|meta\w*)\b.*")
_QUOTED = 1000
"""How many bytes of an array are kept, to show what it holds."""


@dataclass(frozen=True)
class Envelope:
    path: str
    start: int
    end: int
    """Of the array of records, in the file's text as UTF-8."""
    line: int
    rest: str
    """What else the document holds, with only the start of each array."""
    shared: dict[str, str]
    """The values beside the array that are about its records, such as their currency, as JSON."""


class _Number(str):
    """With every digit, as it was written."""


@dataclass
class _Array:
    start: int
    line: int
    head: bytes = b""
    end: int = 0

    @property
    def first(self) -> bytes:
        return self.head[1:].lstrip()[:1]


def find_envelope(text: Text, ask: Ask) -> Envelope | None:
    """None if the file is not one object, or if that object is itself the record."""
    wanted, arrays = ask.options.records, list[_Array]()
    document = _outline(text, arrays) if wanted != "" else None
    found = dict(_arrays_in(document, "", arrays)) if isinstance(document, dict) else {}
    if wanted and wanted not in found:
        hint = suggest(wanted, found, "arrays") if found else "It is read from a file that is one whole JSON object."
        raise Refused(f'it has no array at records="{wanted}". {hint}')
    if not (path := wanted or _likely_path(document, found, ask.known)):
        return None
    array = found[path]
    rest = json.dumps(_with_arrays(document, arrays, array), ensure_ascii=False).encode(errors="replace").decode()
    shared = dict(_values_beside(document, path)) if path != "features" else {}
    return Envelope(path, array.start, array.end, array.line, rest[: 10 * _QUOTED], shared)


def verify_no_mere_reply(text: Text, ask: Ask) -> None:
    """Of a file with no envelope. Such a reply would give a row of nothing."""
    document = None
    if ask.options.records is None and text.content.length == len(text.content.head):
        with suppress(ValueError, RecursionError):
            document = json.loads(b"".join(text.blocks()))
    if isinstance(document, dict) and not ask.known.issuperset(map(str.lower, document)):
        is_bare = all(
            _OF_A_REPLY.fullmatch(key) or _OF_A_FAULT.fullmatch(key) or key in _OF_RECORDS for key in document
        )
        has_failed = any(value for key, value in document.items() if key in ("error", "errors"))
        is_empty = any(document[key] is None for key in _OF_RECORDS.intersection(document))
        if is_bare and (has_failed or is_empty or document.get("status") in ("error", "fail")):
            raise Refused('it is a reply with an error or no records. Remove it or, if it is a row, pass records="".')


def _values_beside(members: Any, path: str) -> Iterator[tuple[str, str]]:
    for key, value in members.items():
        if isinstance(value, dict) and path.startswith(f"{key}."):
            inside = _values_beside(value, path[len(key) + 1 :])
            yield from ((f"{key}_{name}" if name in members else name, one) for name, one in inside)
        elif _OF_A_REPLY.fullmatch(key) or _ASIDES.fullmatch(key):
            continue
        elif isinstance(value, dict):
            yield from ((f"{key}_{name}", one) for name, one in _values_beside(value, ""))
        elif isinstance(value, str | bool):
            yield key, value if isinstance(value, _Number) else json.dumps(value)


def _likely_path(document: Any, found: dict[str, _Array], known: frozenset[str]) -> str | None:
    """An order with its items is one record. A page of orders, with a count and a link, is an envelope."""
    found = {path: array for path, array in found.items() if not _ASIDES.fullmatch(path)}
    own = {key.lower() for key in document} if found else set()
    usual = [path for path in found if path.rpartition(".")[2].lower() in _OF_RECORDS and found[path].first in b"{]"]
    filled = [path for path in found if found[path].first == b"{"]
    is_foreign = bool(known) and known.isdisjoint(own)
    paths = [path for path in usual if path in filled] or filled or usual or (list(found) if is_foreign else [])
    if not paths or paths[0].partition(".")[0].lower() in known:
        return None
    others = [key for key in document if key != paths[0].partition(".")[0] and not _OF_A_REPLY.fullmatch(key)]
    is_a_record = any(map(_IDENTITY.fullmatch, others)) or (others and any(map(_OF_PARTS.fullmatch, paths)))
    inner = {key.decode(errors="replace").lower() for key in re.findall(rb'"([^"]*)"\s*:', found[paths[0]].head)}
    is_familiar = bool(others) and known.issuperset(map(str.lower, others))
    is_table_row = is_familiar and (known <= own or (bool(inner) and known.isdisjoint(inner)))
    if is_table_row or (
        is_a_record and not is_foreign and (paths[0] not in usual or "id" in own) and paths != ["features"]
    ):
        return None
    paths += [one for one in filled if one not in paths]
    if paths[1:]:
        listed = ", ".join(f'"{path}"' for path in paths[:8])
        raise Refused(f'it has records in each of {listed}. Choose one with records=, or pass records="" for one row.')
    return paths[0]


def _outline(text: Text, arrays: list[_Array]) -> Any:
    """The document with each outermost array as its position in `arrays`. None unless it is one whole object."""
    outline, rest, offset, line, depth, inside = bytearray(), b"", 0, 1, 0, 0
    for block in text.blocks():
        marks = marks_in(data := rest + block)
        if not outline and data.lstrip()[:1] not in (b"", b"{"):
            return None
        end = int(marks.places[-1]) + 1 if len(marks.places) else 0
        depths, octets, done = marks.depths + depth, np.frombuffer(data, np.uint8)[marks.places], 0
        if (depths[:-1] <= 0).any() or (outline and not depth and len(depths)):
            return None
        breaks, brackets = line_ends(data[:end]), np.flatnonzero((octets == ord("[")) | (octets == ord("]")))
        for place, after in zip(marks.places[brackets].tolist(), depths[brackets].tolist(), strict=True):
            if not inside and data[place] == ord("["):
                outline += data[done:place] + b"[%d]" % len(arrays)
                arrays.append(_Array(offset + place, line + int(breaks.searchsorted(place))))
                inside, done = after, place
            elif after == inside - 1:
                arrays[-1].head += data[done : place + 1][: _QUOTED - len(arrays[-1].head)]
                arrays[-1].end, inside, done = offset + place + 1, 0, place + 1
        if inside:
            arrays[-1].head += data[done:end][: _QUOTED - len(arrays[-1].head)]
        else:
            outline += data[done:end]
        rest, offset, line, depth = data[end:], offset + end, line + len(breaks), int(depths[-1]) if end else depth
        if max(len(rest), len(outline)) > limits.LONGEST_RECORD or depths.max(initial=0) > 2 * limits.DEEPEST_JSON:
            return None
    try:
        whole = outline + rest.rstrip(b"\x1a")
        return (
            json.loads(whole, object_pairs_hook=_distinct, parse_int=_Number, parse_float=_Number) if arrays else None
        )
    except ValueError:
        return None


def _distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("a key is there twice")
    return members


def _arrays_in(members: dict[str, Any], prefix: str, arrays: list[_Array]) -> Iterator[tuple[str, _Array]]:
    for key, value in members.items():
        if isinstance(value, list):
            yield prefix + key, arrays[int(value[0])]
        elif isinstance(value, dict):
            yield from _arrays_in(value, f"{prefix}{key}.", arrays)


def _with_arrays(value: Any, arrays: list[_Array], records: _Array) -> Any:
    if isinstance(value, dict):
        return {key: _with_arrays(one, arrays, records) for key, one in value.items()}
    if not isinstance(value, list):
        return value
    return "..." if arrays[int(value[0])] is records else arrays[int(value[0])].head.decode(errors="replace")
