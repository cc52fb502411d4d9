"""Rules for a column of text: a known format, a fixed set of values, or the shape of a code."""

import difflib
import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.governance.suggestions.candidates import FEW, Candidate, is_few
from dq_assets.governance.suggestions.names import Name
from dq_assets.rules.texts import spark_name, spark_value

_MOST_VALUES, _LONGEST_VALUE = 12, 40
_RECURS = 3
"""How many times apart a value must come, to be one of a fixed set."""
_MOST_SHAPES, _LONGEST_CODE, _ENOUGH_CODES = 3, 24, 20
_NO_VALUE = re.compile(r"(?i)\s*(n/a|#n/a|null|nan|-+|\?+|x{2,})?\s*")
_FORMATS = {
    "is_email": (r"^\S+@\S+$", "email addresses", "ann@example.com"),
    "is_uuid": (r"^[0-9A-Fa-f]{8}-[0-9A-Fa-f-]{27}$", "UUIDs", "00000000-0000-4000-8000-000000000000"),
    "is_url": (r"^https?://", "web addresses", "https://example.com"),
    "is_ip_address": (r"^\d{1,3}(\.\d{1,3}){3}$", "IP addresses", "192.0.2.1"),
    "is_json": (r"(?s)^\s*(\{.*\}|\[.*\])\s*$", "JSON", "{}"),
}


def text_rules(column: str, values: pa.ChunkedArray, is_redacted: bool) -> Iterator[Candidate]:
    """Alternatives, the most telling first."""
    if values.type != pa.string() or values.null_count == len(values):
        return
    name, texts = Name(column), values.drop_null().combine_chunks()
    yield from _formats(name, texts)
    if not (is_redacted or name.is_open_ended):
        yield from _fixed_set(name, texts)
    yield from _iso_codes(name, texts)
    yield from _shapes(name, texts)


def _formats(name: Name, texts: pa.Array) -> Iterator[Candidate]:
    for function, (looks, what, example) in _FORMATS.items():
        if pc.match_substring_regex(texts, looks).true_count > len(texts) / 2:
            condition, evidence = f"{function}({spark_name(name.text)})", f"Its values are {what}."
            yield Candidate(f"{name.snake}_{function}", (name.text,), condition, evidence, 2 * FEW, example=example)


def _iso_codes(name: Name, texts: pa.Array) -> Iterator[Candidate]:
    sql, letters = spark_name(name.text), pc.mode(pc.utf8_length(texts))[0]["mode"].as_py()
    if name.mentions("currency") and letters == 3:
        condition, example = f"is_currency_code({sql})", "EUR"
    elif name.mentions("country") and letters in (2, 3):
        condition, example = f"is_country_code({sql}{', 3' * (letters == 3)})", "DEU"[:letters]
    else:
        return
    yield Candidate(f"{name.snake}_is_iso_code", (name.text,), condition, "Its values are ISO codes.", example=example)


def _fixed_set(name: Name, texts: pa.Array) -> Iterator[Candidate]:
    """A value that comes in one stretch, as the lines of one order do, says that others are yet to come."""
    encoded = texts.dictionary_encode()
    if len(encoded.dictionary) > _MOST_VALUES + FEW * len(texts):
        return
    codes = encoded.indices.to_numpy()
    counts, stretches = np.bincount(codes), np.bincount(codes[np.diff(codes, prepend=-1) != 0])
    members: dict[str, int] = {}
    for code in np.argsort(-counts, kind="stable").tolist():
        value, count = encoded.dictionary[code].as_py(), int(counts[code])
        if count < min(max(_RECURS, len(texts) // 200), 5) or len(members) > _MOST_VALUES:
            break
        if not _is_a_slip(value, count, members):
            if stretches[code] < _RECURS or len(value) > _LONGEST_VALUE or not value.isprintable():
                return
            members[value] = count
    others = len(texts) - sum(members.values())
    if 2 <= len(members) <= _MOST_VALUES and is_few(others, len(texts)):
        condition = f"{spark_name(name.text)} IN ({', '.join(map(spark_value, sorted(members)))})"
        evidence = f"These {len(members)} values keep coming{', and any other is rare or misspelt' * bool(others)}."
        yield Candidate(f"{name.snake}_is_known", (name.text,), condition, evidence, example=next(iter(members)))


def _is_a_slip(value: str, count: int, commoner: dict[str, int]) -> bool:
    def is_like(other: str) -> bool:
        return (
            difflib.SequenceMatcher(None, value.lower(), other.lower()).ratio() > 0.85 and count * 20 < commoner[other]
        )

    is_normalized = value.strip().lower() in (other.strip().lower() for other in commoner)
    return is_normalized or bool(_NO_VALUE.fullmatch(value)) or any(map(is_like, commoner))


def _shapes(name: Name, texts: pa.Array) -> Iterator[Candidate]:
    """Only of values with a fixed layout. A bare count of digits grows with the counter behind it."""
    if len(texts) < _ENOUGH_CODES or pc.match_substring_regex(texts, r"\d").true_count < len(texts) / 2:
        return
    shapes = texts
    for kind, mark in (("[0-9]", "0"), ("[A-Z]", "A"), ("[a-z]", "a")):
        shapes = pc.replace_substring_regex(shapes, kind, mark)
    counted = pc.value_counts(shapes)
    counts = Counter(dict(zip(counted.field(0).to_pylist(), counted.field(1).to_pylist(), strict=True)))
    usual = [shape for shape, count in counts.most_common(_MOST_SHAPES) if count >= FEW * len(texts)]
    is_fixed = len({re.sub("0+", "0", shape) for shape in usual}) == len(usual)
    is_counter = usual == ["0" * len(usual[0])] and not pc.starts_with(texts, "0").true_count if usual else False
    is_plain = all(re.fullmatch(rf"[0Aa ./:#+()_-]{{3,{_LONGEST_CODE}}}", shape) for shape in usual)
    others = len(texts) - sum(counts[shape] for shape in usual)
    is_varied = sum(shape not in usual for shape in counts) > 2 * _MOST_SHAPES and others > FEW / 5 * len(texts)
    strays = Counter(texts.filter(pc.invert(pc.is_in(shapes, pa.array(usual, pa.string())))).to_pylist())
    # A slip is seldom made alike again and again. Such a value is a code of another kind.
    is_varied |= any(count >= _RECURS and not _NO_VALUE.fullmatch(value) for value, count in strays.items())
    if usual and is_fixed and is_plain and not is_varied and not (is_counter and _is_a_serial(name)):
        pattern = "|".join(map(_pattern, usual))
        condition = f"{spark_name(name.text)} RLIKE '^{f'({pattern})' if usual[1:] else pattern}$'"
        evidence = f"Its values are laid out as {' or '.join(usual)}."
        yield Candidate(f"{name.snake}_format", (name.text,), condition, evidence, example=usual[0])


def _is_a_serial(name: Name) -> bool:
    return not any(map(name.mentions, ("zip", "zipcode", "postcode", "postal", "plz", "phone", "ean", "upc", "isbn")))


def _pattern(shape: str) -> str:
    classes = {"0": "[0-9]", "A": "[A-Z]", "a": "[a-z]", **{mark: f"[{mark}]" for mark in ".+()"}}
    runs = ((classes.get(mark, mark), len(list(same))) for mark, same in groupby(shape))
    return "".join(f"{part}{{{count}}}" if count > 1 else part for part, count in runs)
