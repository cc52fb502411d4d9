"""How a query or a rule reads a file's text as a number or a date: as a schema does, by what its column shows."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import and_, or_
from typing import TYPE_CHECKING, NamedTuple

from dq_assets.engines.respelling import Readings, Written, choice_of
from dq_assets.rules.date_forms import DateText
from dq_assets.rules.number_forms import NumberText
from dq_assets.rules.settling import AS_SECOND, DOUBTFUL, JUDGED, Sign, reading
from dq_assets.sparksql.building import FALSE, PORTED, all_of, case, coalesce, integer, joined, negated, sql
from dq_assets.sparksql.casts import plain_cast
from dq_assets.sparksql.datatypes import BOOLEAN, DOUBLE, INT, STRING, TIMESTAMP, Type, to_arrow
from dq_assets.sparksql.functions.entries import spark
from dq_assets.sparksql.ordering import COMPARED_AS
from dq_assets.sparksql.untyped import origins_of
from dq_assets.sparksql.values import FromFile, Let, Literal, Origin, Try, Value
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.forms import Form, Forms
from dq_assets.spec.tables import Kind

if TYPE_CHECKING:
    from dq_assets.engines.catalog import Catalog

_TEXT, _PREFIX = "_0_", "_dq_r_"
_IN_ORDER_BY_LETTERS = r"0+(\.0+)?|0000-00-00([ T][0:.]+Z?)?"
"""Values that all have one such shape, with 0 for each digit."""


class _Census(NamedTuple):
    """Of the texts of one kind, numbers or dates."""

    values: int = 0
    others: int = 0
    """The texts that are neither of that kind nor blank."""
    are_in_order: bool = True


@dataclass(frozen=True)
class FileReader:
    """Fills in each `FromFile`. Where the catalog has conventions, it first reads that text in all the rows."""

    catalog: "Catalog"

    def __call__(self, value: Value, columns: Collection[str]) -> Value:
        assert isinstance(value.op, FromFile)
        task, [text] = value.op.task, value.args
        origins = origins_of(text) or ()
        if task in COMPARED_AS:
            is_there = any(census is None or census.values for census in self._censuses(origins, COMPARED_AS[task]))
            return self._is_of(text, COMPARED_AS[task], origins) if is_there else FALSE
        if task == "key":
            return self._key(text, origins, columns)
        return self._converted(text, value.type, origins, columns, is_exact=task == "read")

    def _converted(
        self, text: Value, to: Type, origins: Sequence[Origin], columns: Collection[str], is_exact: bool
    ) -> Value:
        """A CAST also takes what Spark's does, and rounds as that does."""
        plain = text if to == BOOLEAN else self._plain(text, to, origins, columns)
        zone, dialect, rounds = self.catalog.session.timezone, self.catalog.dialect, self._form(origins).rounds
        target = to_arrow(to)
        template = dialect.exact_cast(_TEXT, to_arrow(STRING), target, zone) or ""
        template = dialect.rounding_cast(_TEXT, target) if rounds and to.is_decimal else template
        exact = sql(to, template, plain, cluster=template)
        if is_exact:
            return exact
        cast = plain_cast(plain, to, lenient=True)
        return coalesce(cast, exact) if to.is_integer else cast

    def _plain(self, text: Value, to: Type, origins: Sequence[Origin], columns: Collection[str]) -> Value:
        """In the one form that casts, or NULL if it is in doubt."""
        form, surveyed = self._form(origins), [self._readings(origin, to) for origin in origins]
        column = Written("", to_arrow(to), 0, form, None)
        if not surveyed or None in surveyed:
            has_patterns = column.is_date and column.declared_first is None and any("%" in one for one in form.formats)
            chosen = integer(0 if has_patterns else reading(None, column.declared_first))
        elif not any(one.by_column for one in surveyed if one):
            return text
        elif len(origins) == 1 and surveyed[0] and (place := origins[0].place) and place[0].name in columns:
            chosen = sql(INT, choice_of(surveyed[0], "_0_", "_1_"), *place, cluster=PORTED)
        else:
            chosen = integer(_agreed([pair for one in surveyed if one for pair in one.shown]))
        staged = self._staged(to, form)
        return _after_stages(staged, text, sql(STRING, staged.spelled("_1_"), text, chosen, cluster=PORTED))

    def _is_of(self, text: Value, to: Type, origins: Sequence[Origin]) -> Value:
        """Whether it is written as a number, or as a date, even if it is in doubt or in a form that is not read."""
        form = self._form(origins)
        staged = self._staged(to, form)
        found = _after_stages(staged, text, sql(BOOLEAN, staged.is_one(), text, cluster=PORTED))
        found = case(sql(BOOLEAN, r"regexp_matches(a, '\d')", text, cluster=PORTED), found, FALSE)
        return all_of(found, negated(self._fits_pattern(text, form))) if to.is_number and form.formats else found

    def _fits_pattern(self, text: Value, form: Form) -> Value:
        [fitted] = DateText(_TEXT, _PREFIX, form.formats, True).stages()[0].values()
        return sql(BOOLEAN, f"{fitted} IS NOT NULL", text, cluster=PORTED)

    def _key(self, text: Value, origins: Sequence[Origin], columns: Collection[str]) -> Value:
        """Text that sorts as the values do. If most are numbers or dates, it is NULL for one that does not convert."""
        for to in COMPARED_AS.values():
            found = [census for census in self._censuses(origins, to) if census]
            values, others = sum(one.values for one in found), sum(one.others for one in found)
            are_in_order = len(found) == 1 and found[0].are_in_order
            if values and values >= others and not are_in_order:
                value = self._converted(text, to, origins, columns, is_exact=False)
                number = spark("unix_micros(a)", value) if to == TIMESTAMP else value
                return spark(f"lpad(CAST(a + {10**22} AS STRING), 40, '0')", number)
        return text

    def _staged(self, to: Type, form: Form) -> NumberText | DateText:
        return NumberText(_TEXT, _PREFIX) if to.is_number else DateText(_TEXT, _PREFIX, form.formats, to == TIMESTAMP)

    def _form(self, origins: Sequence[Origin]) -> Form:
        """The reading table's options, over those of the ingested table that the text is from."""
        project, reader = self.catalog.project, self.catalog.reader
        own = reader.forms if reader else Forms()
        forms = []
        for origin in origins:
            table = project.tables.get(origin.table)
            above = project.ingested_above(table) if table and table.kind is not Kind.TEMPORARY else []
            given = own.over(above[0].forms) if len(above) == 1 else own
            # Options may name the column that it is copied into.
            forms.append(given.of(origin.copy) if origin.copy and given.has(origin.copy) else given.of(origin.name))
        return forms[0] if len(set(forms)) == 1 else own.of("")

    def _readings(self, origin: Origin, to: Type) -> Readings | None:
        conventions, form = self.catalog.conventions, self._form([origin])
        if not (conventions and self._can_be_read(origin)):
            return None
        key = (replace(origin, place=None), to, form)
        if key not in conventions.surveys:
            kind = "number" if to.is_number else "date"
            name = f"{origin.name} as a {kind}" + f" ({digest(repr(origin.value))[:8]})" * bool(origin.value.args)
            column = Written(name, to_arrow(to), 0, form, "computed" if _sets_marks(origin.value) else None)
            output = self.catalog.text_of(origin, Value(Try(), STRING, [origin.value]))
            conventions.surveys[key] = conventions.read(self.catalog, output, [column], None, origin.table)
        found = conventions.surveys[key]
        assert isinstance(found, Readings)
        return found

    def _censuses(self, origins: Sequence[Origin], to: Type) -> list[_Census | None]:
        """None where the rows cannot be read beforehand."""
        return [self._census(origin, to) for origin in origins] or [None]

    def _census(self, origin: Origin, to: Type) -> _Census | None:
        conventions = self.catalog.conventions
        if not (conventions and self._can_be_read(origin)):
            return None
        key = (replace(origin, place=None), to)
        if key not in conventions.surveys:
            text = Value(Try(), STRING, [origin.value])
            shape = sql(STRING, r"regexp_replace(a, '\d', '0', 'g')", text, cluster=PORTED)
            marked = case(
                self._is_of(text, to, [origin]), joined("+", shape), spark("if(trim(a) <> '', '-', NULL)", text)
            )
            output = self.catalog.text_of(origin, marked)
            found = self.catalog.engine.read(
                f"SELECT c0, count(c0) AS n FROM ({output.sql}) GROUP BY c0", output.subject
            )
            counts = dict(zip(*(column.to_pylist() for column in found.columns), strict=True))
            others, shapes = counts.pop("-", 0), [one[1:] for one in counts if one]
            is_plain = (
                len(shapes) == 1 and re.fullmatch(_IN_ORDER_BY_LETTERS, shapes[0]) and not self._form([origin]).formats
            )
            conventions.surveys[key] = _Census(sum(counts.values()), others, bool(is_plain))
        census = conventions.surveys[key]
        assert isinstance(census, _Census)
        return census

    def _can_be_read(self, origin: Origin) -> bool:
        return origin.value.type == STRING and origin.table in self.catalog.inputs and origin.is_at_hand


def _after_stages(staged: NumberText | DateText, text: Value, result: Value) -> Value:
    """The result may use the working columns of the stages."""
    for stage in reversed(staged.stages()):
        [(name, template)] = stage.items()
        result = Value(Let((name,)), result.type, [result, sql(DOUBLE, template, text, cluster=PORTED, is_typed=True)])
    return result


def _agreed(shown: Sequence[tuple[Sign, int]]) -> int:
    """For where a value's file is unknown. Doubtful values are read only if all the files that have some agree."""
    doubting = [chosen for signs, chosen in shown if signs & DOUBTFUL]
    certain = reduce(or_, (chosen for _, chosen in shown), 0) & JUDGED.value & ~DOUBTFUL.value
    if len({chosen & AS_SECOND for chosen in doubting}) != 1:
        return certain
    return certain | reduce(and_, doubting) & (DOUBTFUL.value | AS_SECOND)


def _sets_marks(text: Value) -> bool:
    """Whether the query may have changed its decimal mark, or taken it from JSON, so that it may have a point."""
    if isinstance(text.op, Literal):
        return isinstance(text.op.value, str) and not {".", ","}.isdisjoint(text.op.value)
    return any(_sets_marks(arg) for arg in text.args if arg.type != BOOLEAN)
