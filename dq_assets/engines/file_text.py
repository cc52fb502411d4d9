"""How a query or a rule reads a file's text as a number or a date: as a schema does, by what its column shows."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_, or_
from typing import TYPE_CHECKING, NamedTuple

from dq_assets.engines.normalization import Readings, Written, choice_of
from dq_assets.rules.date_forms import MEANT_AS_DATE, DateText
from dq_assets.rules.inference import AMBIGUOUS_CURRENCY, AS_SECOND, DOUBTFUL, JUDGED, Sign, reading
from dq_assets.rules.number_forms import MEANT_AS_NUMBER, NumberText
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.tables import Kind
from dq_assets.spec.types import has_scale
from dq_assets.spec.value_formats import Form, Forms
from dq_assets.sql.casts import plain_cast
from dq_assets.sql.functions.entries import spark
from dq_assets.sql.lineage.untyped_text import origins_of
from dq_assets.sql.typed.constants import constant
from dq_assets.sql.typed.constructors import (
    FALSE,
    PORTED,
    TRUE,
    all_of,
    any_of,
    case,
    coalesce,
    integer,
    is_null,
    joined,
    literal,
    negated,
    null,
    sql,
    staged,
    string,
)
from dq_assets.sql.typed.datatypes import BOOLEAN, INT, STRING, TIMESTAMP, Type, to_arrow
from dq_assets.sql.typed.ordering import COMPARED_AS
from dq_assets.sql.typed.values import FromFile, Literal, Origin, Try, Value

if TYPE_CHECKING:
    from dq_assets.engines.catalog import Catalog

_TEXT, _PREFIX = "_0_", "_dq_r_"
_IN_ORDER_BY_LETTERS = r"0+(\.0+)?|0000-00-00([ T][0:.]+Z?)?"
"""Values that all have one such shape, with 0 for each digit."""


class _TextCounts(NamedTuple):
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
        if to := value.op.to:
            plain = self._plain(text, to, origins, columns)
            return FALSE if plain is text else is_null(plain)
        if task in COMPARED_AS:
            return self._is_of(text, COMPARED_AS[task], origins)
        if task == "compare" and self._is_of(text, value.type, origins) is FALSE:
            return null(value.type)
        if task in ("key", "row key"):
            all_counts = {kind: self._all_text_counts(origins, kind) for kind in COMPARED_AS.values() if task == "key"}
            if all_counts and not any(None in found for found in all_counts.values()):
                return self._key(text, all_counts, origins, columns)
            return self._row_key(text, origins, columns)
        return self._converted(text, value.type, origins, columns, is_exact=task == "read")

    def _converted(
        self, text: Value, to: Type, origins: Sequence[Origin], columns: Collection[str], is_exact: bool
    ) -> Value:
        """A CAST also takes what Spark's does, and rounds as that does."""
        plain = self._plain(text, to, origins, columns)
        zone, dialect, rounds = self.catalog.session.timezone, self.catalog.dialect, self._form(origins).rounds
        target = to_arrow(to)
        template = dialect.exact_cast(_TEXT, to_arrow(STRING), target, zone) or ""
        template = dialect.rounding_cast(_TEXT, target, zone) if rounds and has_scale(target) else template

        def converted(plain: Value) -> Value:
            exact = sql(to, template, plain, cluster=template)
            if is_exact:
                return exact
            cast = plain_cast(plain, to, lenient=True)
            return coalesce(cast, exact) if to.is_integer else cast

        return converted(plain) if plain is text or plain.is_literal else staged(plain, converted)

    def _plain(self, text: Value, to: Type, origins: Sequence[Origin], columns: Collection[str]) -> Value:
        """In the one form that casts, or NULL if it is in doubt."""
        if to == BOOLEAN:
            return text
        form, surveyed = self._form(origins), [found for origin in origins if (found := self._readings(origin, to))]
        column, is_exact = Written("", to_arrow(to), 0, form, None), all(origin.is_exact for origin in origins)
        has_patterns = column.is_date and column.declared_first is None and any("%" in one for one in form.formats)
        # For text that is a part of what was surveyed, which may have shown nothing.
        unseen = 0 if has_patterns else reading(None, column.declared_first)
        if unseen & AS_SECOND and not column.is_date and any(map(self._is_json, origins)):
            # JSON has numbers of its own, with a decimal point.
            unseen &= ~Sign.LIKELY_POINT.value
        if not surveyed or len(surveyed) < len(origins):
            chosen = integer(unseen)
        elif is_exact and not any(one.by_column for one in surveyed):
            return text
        elif (place := origins[0].place) and place[0].name in columns and all(one.place == place for one in origins):
            scopes = {scope: [one.shown[scope] for one in surveyed] for scope in surveyed[0].shown}
            by_scope = {scope: _agreed(shown, unseen, is_exact) for scope, shown in scopes.items()}
            chosen = sql(INT, choice_of(by_scope, surveyed[0].restarts, "_0_", "_1_"), *place, cluster=PORTED)
        else:
            chosen = integer(_agreed([pair for one in surveyed for pair in one.shown.values()], unseen, is_exact))
        is_usual = not any(Sign.UNUSUAL in signs for one in surveyed for signs, _ in one.shown.values())
        numbers = NumberText(_TEXT, _PREFIX, has_money=not (is_usual and len(surveyed) == len(origins) > 0))
        forms = numbers if to.is_number else DateText(_TEXT, _PREFIX, form.formats, to == TIMESTAMP)
        spelled = _spelled(forms, text, chosen)
        return literal(constant(spelled), STRING) if text.is_literal else spelled

    def _is_of(self, text: Value, to: Type, origins: Sequence[Origin]) -> Value:
        """Whether it is meant as a number, or as a date. It is `FALSE` itself if no row is."""
        if not any(counts is None or counts.values for counts in self._all_text_counts(origins, to)):
            return FALSE
        found = self._fits(text, to, self._form(origins))
        return (TRUE if constant(found) else FALSE) if text.is_literal else found

    def _fits(self, text: Value, to: Type, form: Form) -> Value:
        pattern = string(MEANT_AS_NUMBER if to.is_number else MEANT_AS_DATE)
        found = sql(BOOLEAN, "regexp_full_match(a, b)", text, pattern, cluster=PORTED)
        if not form.formats:
            return found
        is_patterned = self._fits_pattern(text, form)
        return all_of(found, negated(is_patterned)) if to.is_number else any_of(found, is_patterned)

    def _fits_pattern(self, text: Value, form: Form) -> Value:
        [fitted] = DateText(_TEXT, _PREFIX, form.formats, True).stages()[0].values()
        return sql(BOOLEAN, f"{fitted} IS NOT NULL", text, cluster=PORTED)

    def _key(
        self,
        text: Value,
        all_counts: Mapping[Type, list[_TextCounts | None]],
        origins: Sequence[Origin],
        columns: Collection[str],
    ) -> Value:
        """Text that sorts as the values do. If most are numbers or dates, it is NULL for one that does not convert."""
        for to, own in all_counts.items():
            found = [counts for counts in own if counts]
            values, others = sum(one.values for one in found), sum(one.others for one in found)
            if values and values >= others and not (len(found) == 1 and found[0].are_in_order):
                return self._digits(text, to, origins, columns)
        return text

    def _row_key(self, text: Value, origins: Sequence[Origin], columns: Collection[str]) -> Value:
        """For a column that cannot be read beforehand: numbers by value, then dates by value, then other text."""
        form, parts = self._form(origins), list[Value]()
        for at, to in enumerate(COMPARED_AS.values()):
            parts += [self._fits(text, to, form), joined(str(at), self._digits(text, to, origins, columns))]
        return case(*parts, joined("2", text))

    def _digits(self, text: Value, to: Type, origins: Sequence[Origin], columns: Collection[str]) -> Value:
        value = self._converted(text, to, origins, columns, is_exact=False)
        number = spark("unix_micros(a)", value) if to == TIMESTAMP else value
        return spark(f"lpad(CAST(a + {10**22} AS STRING), 40, '0')", number)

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
        formats, form = self.catalog.formats, self._form([origin])
        if not (formats and self._can_be_read(origin)):
            return None
        key = (origin.table, origin.streams, origin.value, to, form)
        if key not in formats.surveys:
            kind = "number" if to.is_number else "date"
            name = f"{origin.name} as a {kind}" + f" ({digest(repr(origin.value))[:8]})" * bool(origin.value.args)
            column = Written(name, to_arrow(to), 0, form, "computed" if _sets_marks(origin.value) else None)
            output = self.catalog.text_of(origin, Value(Try(), STRING, [origin.value]))
            formats.surveys[key] = formats.read(self.catalog, output, [column], None, origin.table)
        found = formats.surveys[key]
        assert isinstance(found, Readings)
        return found

    def _all_text_counts(self, origins: Sequence[Origin], to: Type) -> list[_TextCounts | None]:
        """None where the rows cannot be read beforehand."""
        return [self._text_counts(origin, to) for origin in origins] or [None]

    def _text_counts(self, origin: Origin, to: Type) -> _TextCounts | None:
        if not (origin.is_exact and self._can_be_read(origin)):
            return None
        text, form = Value(Try(), STRING, [origin.value]), self._form([origin])
        shape = sql(STRING, r"regexp_replace(a, '\d', '0', 'g')", text, cluster=PORTED)
        other = spark("if(trim(a) <> '', '-', NULL)", text)
        counts = self._counts(origin, case(self._fits(text, to, form), joined("+", shape), other))
        shapes = {shape[1:]: count for shape, count in counts.items() if shape and shape != "-"}
        is_plain = len(shapes) == 1 and not form.formats and re.fullmatch(_IN_ORDER_BY_LETTERS, next(iter(shapes)))
        return _TextCounts(sum(shapes.values()), counts.get("-", 0), bool(is_plain))

    def _is_json(self, origin: Origin) -> bool:
        if not self._can_be_read(origin):
            return origin.is_at_hand
        return (
            not self._counts(origin, spark("left(ltrim(a), 1)", Value(Try(), STRING, [origin.value])))
            .keys()
            .isdisjoint("[{")
        )

    def _counts(self, origin: Origin, value: Value) -> Mapping[str | None, int]:
        """How many of the origin's rows have each value."""
        assert self.catalog.formats is not None
        surveys, key = self.catalog.formats.surveys, (origin.table, origin.streams, value)
        if key not in surveys:
            output = self.catalog.text_of(origin, value)
            found = self.catalog.engine.read(
                f"SELECT c0, count(*) AS n FROM ({output.sql}) GROUP BY c0", output.subject
            )
            surveys[key] = dict(zip(*(column.to_pylist() for column in found.columns), strict=True))
        counts = surveys[key]
        assert isinstance(counts, dict)
        return counts

    def _can_be_read(self, origin: Origin) -> bool:
        has_rows = self.catalog.formats is not None and origin.table in self.catalog.inputs and origin.is_at_hand
        return has_rows and origin.value.type == STRING


def _spelled(forms: NumberText | DateText, text: Value, chosen: Value) -> Value:
    """Each stage's template may use those before it."""
    stages = [pair for stage in forms.stages() for pair in stage.items()]

    def filled(template: str, *args: Value) -> Value:
        for at, (name, _) in enumerate(stages, 2):
            template = template.replace(name, f"_{at}_")
        # A stage's type is of no account, as only the next templates use it.
        return sql(STRING, template, text, chosen, *args, cluster=PORTED, is_typed=True)

    def after(*done: Value) -> Value:
        if len(done) == len(stages):
            return filled(forms.spelled("_1_"), *done)
        return staged(filled(stages[len(done)][1], *done), lambda one: after(*done, one))

    return after()


def _agreed(shown: Sequence[tuple[Sign, int]], unseen: int, is_exact: bool) -> int:
    """The reading for text that may be from any of these. Doubtful values are read only if all that have some agree."""
    if is_exact and len(shown) == 1:
        return shown[0][1]
    telling = [chosen for signs, chosen in shown if signs & (DOUBTFUL if is_exact else JUDGED)]
    certain = reduce(or_, (chosen for _, chosen in shown), unseen) & JUDGED.value & ~DOUBTFUL.value
    certain |= reduce(or_, (chosen for _, chosen in shown), 0) & AMBIGUOUS_CURRENCY
    if len({chosen & AS_SECOND for chosen in telling}) > 1:
        return certain
    return certain | (reduce(and_, telling) if telling else unseen) & (DOUBTFUL.value | AS_SECOND)


def _sets_marks(text: Value) -> bool:
    """Whether the query may have changed its decimal mark, or taken it from JSON, so that it may have a point."""
    if isinstance(text.op, Literal):
        return not {".", ","}.isdisjoint(str(text.op.value))
    return any(_sets_marks(arg) for arg in text.args if arg.type != BOOLEAN)
