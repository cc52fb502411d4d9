"""A DataFrame as a table's query, whose SQL follows the columns that its inputs have."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from dq_assets.errors import Location, ProjectError
from dq_assets.spec.bodies import Columns, ColumnsOf, Query
from dq_assets.spec.fingerprints import digest


@dataclass(frozen=True)
class Translator:
    draft: Query
    """Made with no input's columns known. It reads the same tables in the same way, and may lack columns."""
    inputs: Sequence[str]
    fingerprint: str
    translate: Callable[[Mapping[str, Columns]], Query]
    looks_at_columns: bool
    """Whether its Python asks for an input's columns, so that it may do anything for other ones."""


class DataFrameQuery(Query):
    """Its `sql` is the draft for as long as there is no better. `exact` tells why there is none."""

    def __init__(self, translator: Translator, columns_of: ColumnsOf = lambda _: None) -> None:
        self._translator, self._columns_of = translator, columns_of

    def __repr__(self) -> str:
        return f"DataFrameQuery({self._translator.fingerprint!r})"

    def __eq__(self, other: object) -> bool:
        return repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def over(self, columns_of: ColumnsOf) -> Query:
        return DataFrameQuery(self._translator, columns_of)

    def edited(self, edit: Callable[[str], str]) -> Query:
        own = self._translator

        def translate(columns: Mapping[str, Columns]) -> Query:
            return own.translate(columns).edited(edit)

        draft = own.draft.edited(edit)
        changed = replace(own, draft=draft, fingerprint=digest(own.fingerprint, draft.sql), translate=translate)
        return DataFrameQuery(changed, self._columns_of)

    def exact(self) -> Query:
        known = {name: columns for name in self._translator.inputs if (columns := self._columns_of(name))}
        return self._translator.translate(known) if len(known) == len(self._translator.inputs) else self.draft

    @property
    def draft(self) -> Query:
        return self._translator.draft

    @property
    def is_draft(self) -> bool:
        return self._best is self.draft

    @property
    def may_vary(self) -> bool:
        return self._translator.looks_at_columns

    @property
    def looked_at(self) -> Sequence[str]:
        return self._translator.inputs

    @property
    def sql(self) -> str:
        return self._best.sql

    @property
    def location(self) -> Location:
        return self.draft.location

    @property
    def lines(self) -> Sequence[Location]:
        return self._best.lines

    @property
    def _best(self) -> Query:
        try:
            return self.exact()
        except ProjectError:
            return self.draft
