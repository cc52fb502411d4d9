"""The values of erased rows, and masking them in text that may quote them."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

from dq_assets.spec.columns import FAILED_RULES, STATUS
from dq_assets.spec.sensitive import MASK

_WORD = re.compile(r"[^\W_]+")
# In a sample or an alert, a line break is written as an escape, whose letter is no part of the next word.
_ESCAPE, _AFTER_ESCAPE = re.compile(r"\\(?:[bfnrt]|u[0-9a-f]{4})"), r"(?<=\\[bfnrt])|(?<=\\u[0-9a-f]{4})"
_SAMPLE = re.compile(r"(?<=One of them: )\{.*")
_OURS = (STATUS, FAILED_RULES)


class Secrets:
    """It is false if there are none."""

    def __init__(self, values: Iterable[str]) -> None:
        self.values = frozenset(value.strip() for value in values if value.strip() not in ("", MASK))
        self._by_word: dict[str, set[str]] = defaultdict(set)
        # Running text is full of short numbers that are no one's.
        for value in (one for one in self.values if len(one) > (4 if one.isdigit() else 2)):
            for form in {value, json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]}:
                if words := _WORD.findall(form):
                    self._by_word[max(words, key=len).casefold()].add(form)

    def __bool__(self) -> bool:
        return bool(self.values)

    def mask(self, text: str, same_size: bool = False) -> str:
        """Each value that is there as a whole word, in any letter case, and all of a sample row that has one."""
        words = set(map(str.casefold, _WORD.findall(f"{text} {_ESCAPE.sub(' ', text)}")))
        forms = {form for word in words & self._by_word.keys() for form in self._by_word[word]}
        if not forms:
            return text
        listed = "|".join(map(re.escape, sorted(forms, key=len, reverse=True)))
        pattern = re.compile(rf"(?:(?<![^\W_])|{_AFTER_ESCAPE})(?:{listed})(?![^\W_])", re.IGNORECASE)

        def masked(found: re.Match[str]) -> str:
            return "*" * len(found[0].encode(errors="surrogateescape")) if same_size else MASK

        return pattern.sub(masked, _SAMPLE.sub(lambda row: masked(row) if pattern.search(row[0]) else row[0], text))

    def mask_json(self, value: Any, keys: Collection[str] | None = None) -> Any:
        """The strings within a JSON value; with `keys`, only those directly under one of them, or in a list there."""

        def walk(item: Any, is_text: bool) -> Any:
            if isinstance(item, dict):
                return {key: walk(one, key in keys if keys else key not in _OURS) for key, one in item.items()}
            if isinstance(item, list):
                return [walk(one, is_text) for one in item]
            return self.mask(item) if is_text and isinstance(item, str) else item

        return walk(value, keys is None)
