"""What a column's name suggests of its values. The words are English."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count

from dq_assets.declare.yaml.config import PLAIN_NAME

_CODES = "code zip zipcode postcode postal plz sku ref reference account ean upc isbn gtin iban vin serial barcode fips"
_CODES += " version icd"
_PHONES = "phone telephone tel mobile fax ssn"
_NUMBERS = "no nr num number"
_POSITIONS = "line row seq sequence position page week step"
_MONEY = "price amount amt cost total subtotal revenue fee tax salary balance paid payment fare tip charge discount"
_COUNTS = "quantity qty count units items stock age"
_SIZES = "weight height length width size distance duration volume"
_SIGNED = "balance change delta diff difference profit margin net offset temp temperature delay lat lon lng"
_TIMES = "date day dt on at time timestamp created updated"
_AHEAD = "due end ends expiry expires expiration until valid next scheduled planned deadline eta delivery renewal start"
_OPEN = "name firstname lastname surname city town country state county street address description comment note title"
_PERSONAL = (
    f"{_PHONES} email mail iban birth birthday birthdate dob passport diagnosis firstname lastname surname address"
)
_RANGES = {
    "lat latitude": (-90, 90),
    "lon lng longitude": (-180, 180),
    "percent percentage pct": (0, 100),
    "age": (0, 120),
    "probability": (0, 1),
}


def first_free(stem: str, is_free: Callable[[str], bool]) -> str:
    return next(filter(is_free, chain([stem], (f"{stem}_{number}" for number in count(2)))))


@dataclass(frozen=True)
class Name:
    text: str

    @cached_property
    def words(self) -> list[str]:
        spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", self.text)
        return [word.lower() for word in re.findall(r"[^\W_]+", spaced)]

    @property
    def snake(self) -> str:
        return "_".join(self.words)[:60] or "column"

    @property
    def plain(self) -> str | None:
        """For the name of a table, if it has an ASCII form."""
        letters = "".join(one for one in unicodedata.normalize("NFKD", self.snake) if not unicodedata.combining(one))
        return letters if self.words and PLAIN_NAME.fullmatch(letters) else None

    @property
    def is_code(self) -> bool:
        """An identifier that is text even while all its values are digits."""
        is_numbered = self._ends_in(_NUMBERS) and len(self.words) > 1 and not self._has(_POSITIONS)
        return self._ends_in(_CODES) or self._has(_PHONES) or is_numbered

    @property
    def is_identifier(self) -> bool:
        return self.is_code or self._ends_in(f"id key uuid guid {_NUMBERS}") or self.words[:1] == ["id"]

    @property
    def is_position(self) -> bool:
        return self._has(_POSITIONS) and not self.is_measure

    @property
    def is_money(self) -> bool:
        is_other = self.is_count or self.is_identifier or self._has("rate percent pct") or self._ends_in(_TIMES)
        return self._has(_MONEY) and not is_other

    @property
    def is_count(self) -> bool:
        return self._has(_COUNTS) and not self.is_identifier and not self._has("price cost amount value")

    @property
    def is_measure(self) -> bool:
        return self.is_money or self.is_count or (self._has(_SIZES) and not self.is_identifier)

    @property
    def is_plainly_an_amount(self) -> bool:
        """So that zeros before its digits are only padding."""
        return self._ends_in("amount amt price total quantity qty")

    @property
    def is_signed(self) -> bool:
        return self._has(_SIGNED)

    @property
    def is_time(self) -> bool:
        return self._has(_TIMES)

    @property
    def is_flag(self) -> bool:
        return self.words[:1] in (["is"], ["has"]) or self._ends_in("flag")

    @property
    def may_be_ahead(self) -> bool:
        return self._has(_AHEAD)

    @property
    def is_open_ended(self) -> bool:
        """Whether its values are no fixed set, however few have come so far."""
        return self._has(_OPEN) or self.is_personal or self._ends_in(f"id key uuid guid zip postcode sku {_NUMBERS}")

    @property
    def is_personal(self) -> bool:
        return self._has(_PERSONAL) or self.words[-2:] in (["first", "name"], ["last", "name"], ["full", "name"])

    @property
    def natural_range(self) -> tuple[int, int] | None:
        return next((bounds for words, bounds in _RANGES.items() if self._ends_in(words)), None)

    def mentions(self, word: str) -> bool:
        return word in self.words

    def _has(self, words: str) -> bool:
        return not set(words.split()).isdisjoint(word.rstrip("0123456789") for word in self.words)

    def _ends_in(self, words: str) -> bool:
        return bool(self.words) and self.words[-1] in words.split()
