"""to_number and to_char, whose template has a character for each place, as in 'S9,999.00'."""

import re
from dataclasses import dataclass
from decimal import Decimal
from functools import partial

from dq_assets.sql.casts import cast
from dq_assets.sql.duckdb.python_calls import in_python
from dq_assets.sql.errors import Invalid
from dq_assets.sql.functions.entries import Family
from dq_assets.sql.typed.constructors import conversion, null, once
from dq_assets.sql.typed.datatypes import MOST_DIGITS, STRING, Type, as_decimal, decimal
from dq_assets.sql.typed.values import Value

TEMPLATES = Family()
_SPACE = r"[^\S\x85\xa0\u2007\u202f]"
"""As Java has it."""
_PARTS = re.compile(r"(S|MI)?(\$)?((?:[09]+(?:,[09]+)*)?)(?:(\.)([09]*))?(\$)?(S|MI)?(PR)?")


@dataclass(frozen=True)
class _Template:
    sign: str
    dollar: str
    whole: str
    point: str
    fraction: str
    last_dollar: str
    last_sign: str
    brackets: str

    @classmethod
    def of(cls, written: str) -> "_Template":
        found = _PARTS.fullmatch(written.upper().replace("G", ",").replace("D", "."))
        own = found and cls(*found.groups(""))
        if not own or not own.digits or own.last_dollar or own.sign == own.last_sign != "":
            raise Invalid(f"has the number format '{written}', which Spark cannot read. Write one such as 'S9,999.00'.")
        return own

    @property
    def digits(self) -> int:
        return len(self.whole.replace(",", "") + self.fraction)

    @property
    def type(self) -> Type:
        if self.digits > MOST_DIGITS:
            raise Invalid(f"has a number format of over {MOST_DIGITS} digits. Shorten it.")
        return decimal(self.digits, len(self.fraction))

    def read(self, text: str) -> Decimal | None:
        signs, digits = {"S": "([+-]?+)", "MI": "(-?+)", "": "()"}, rf"((?:[\d,]|{_SPACE})*+)"
        opening, closing = ("(<?+)", "(>?+)") if self.brackets else ("()", "()")
        fraction = rf"(?:\.{digits if self.fraction else '()'})?+" if self.point else "()"
        form = signs[self.sign] + re.escape(self.dollar) + (digits if self.whole else "()") + fraction
        if not (found := re.fullmatch(opening + form + signs[self.last_sign] + closing, text)):
            return None
        opening, sign, whole, fraction, last_sign, closing = (re.sub(_SPACE, "", part) for part in found.groups(""))
        groups, places = whole.split(",")[::-1], self.whole.split(",")[::-1]
        if len(groups) > len(places) or "," in fraction or len(fraction) > len(self.fraction):
            return None
        for group, place in zip(groups + [""] * len(places), places, strict=False):
            if len(group) > len(place) or (place.startswith("0") and len(group) < len(place)):
                return None
        if not ((whole := whole.replace(",", "")) or fraction) or len(opening) != len(closing):
            return None
        is_negative = [sign, last_sign, "-" if closing else ""].count("-") % 2
        return Decimal(f"{'-' if is_negative else ''}{whole}.{fraction}")

    def printed(self, number: Decimal) -> str:
        left, _, right = f"{number.copy_abs():f}".partition(".")
        left, right, width = left.lstrip("0"), right.rstrip("0"), self.digits - len(self.fraction)
        if len(left) > width or len(right) > len(self.fraction):
            left, right = "#" * width, "#" * len(self.fraction)
        waiting, shown = left.rjust(width), ""
        for at, place in enumerate(self.whole.split(",")):
            group, waiting = waiting[: len(place)], waiting[len(place) :]
            shown += ("," if shown[-1].isdigit() else " ") if at else ""
            shown += group.replace(" ", "0") if place.startswith("0") else group
        minus, plus = number < 0, {"S": "+", "MI": " ", "": ""}
        first, last = ("-" if minus and one else plus[one] for one in (self.sign, self.last_sign))
        opening, closing = (("<", ">") if minus else ("", "  ")) if self.brackets else ("", "")
        # The signs stay next to the digits.
        shown = re.sub(r"([<+-]+)( +)", r"\2\1", opening + first + self.dollar + shown)
        if self.point:
            shown = re.sub(" $", "0", shown) + (f".{right.ljust(len(self.fraction), '0')}" if self.fraction else " ")
        return shown.rstrip() + last + closing + shown[len(shown.rstrip()) :]


def _to_number(lenient: bool, text: Value, written: str | None) -> Value:
    if written is None:
        return null(decimal(10, 0))
    template = _Template.of(written)
    read = partial(in_python, template.type, _Reading(template), fails=None)
    return read(text) if lenient else once(lambda x: conversion(read(x), x, f"is not of the form {written}"), text)


@dataclass(frozen=True)
class _Reading:
    template: _Template

    def __call__(self, text: str) -> Decimal | None:
        return self.template.read(text)


@dataclass(frozen=True)
class _Printing:
    template: _Template

    def __call__(self, number: Decimal) -> str:
        return self.template.printed(number)


TEMPLATES.built("to_number(STRING, const STRING)")(partial(_to_number, False))
TEMPLATES.built("try_to_number(STRING, const STRING)")(partial(_to_number, True))


@TEMPLATES.built("to_char to_varchar(NUMERAL, const STRING)")
def _to_char(number: Value, written: str | None) -> Value:
    if written is None:
        return null(STRING)
    return in_python(STRING, _Printing(_Template.of(written)), cast(number, as_decimal(number.type)), fails=None)
