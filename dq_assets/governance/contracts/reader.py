"""A contract's objects and properties as terms, naming each part that has no place in them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from dq_assets.declare.histories import PERIOD
from dq_assets.errors import ProjectError
from dq_assets.governance.contracts import vocabulary as v
from dq_assets.governance.contracts.column_types import column_type, date_pattern
from dq_assets.governance.contracts.documents import Section, read_contract
from dq_assets.governance.contracts.qualities import NoRule, action_of, option_demands, quality_demand
from dq_assets.governance.contracts.terms import Demand, Link, Property, Terms
from dq_assets.governance.suggestions.names import first_free
from dq_assets.rules.texts import not_null_text, unique_text
from dq_assets.spec.rules import Action

_OPEN = ("", "public", "internal", "open", "none", "unclassified", "unrestricted")


@dataclass
class Reading:
    action: Action | None
    """For each rule that does not say which of ours it has."""
    title: str = ""
    tables: list[Terms] = field(default_factory=list)
    not_carried: list[str] = field(default_factory=list)


def read_terms(file: Path, action: Action | None) -> Reading:
    contract, reading = read_contract(file), Reading(action)
    names = [contract.text("name"), contract.text("id"), file.name]
    reading.title = " ".join(filter(None, [next(filter(None, names)), contract.text("version")]))
    contract.skip("status")
    objects = contract.sections("schema")
    if not objects:
        raise ProjectError('It has no "schema", which is where its tables and rules would be.', contract.location)
    reading.tables = [_Object(one, reading).terms() for one in objects]
    if rest := contract.rest():
        reading.not_carried.append(f"Of the contract as a whole: {', '.join(rest)}.")
    return reading


class _Object:
    def __init__(self, section: Section, reading: Reading) -> None:
        self._section, self._reading = section, reading
        self._action = reading.action or Action.QUARANTINE
        self._terms = Terms(_name(section), section.text("physicalName"), section.location, section.text("description"))
        self._unread: dict[str, list[str]] = {}
        """By key, the places where it was left."""
        self._places: dict[str, list[tuple[float, str]]] = {"primaryKey": [], "partitioned": []}

    def terms(self) -> Terms:
        section, terms, custom = self._section, self._terms, self._section.custom()
        section.skip("id", "logicalType", "physicalType")
        terms.untyped = tuple(custom.texts(v.UNTYPED))
        terms.tags = tuple(section.texts("tags"))
        self._changes(custom)
        terms.schema_action = action_of(custom, v.SCHEMA_ACTION) or Action.QUARANTINE
        own = (one for one in section.sections("properties") if terms.scd_type != 2 or _name(one).lower() not in PERIOD)
        listed = [(one, self._property(one)) for one in own]
        terms.properties = [column for _, column in listed]
        terms.spellings = {_name(one): column.name for one, column in listed}
        for one, column in listed:
            self._promises(one, column)
        self._qualities(section, None)
        key, terms.partition_cols = (tuple(name for _, name in sorted(one)) for one in self._places.values())
        if custom.flag(v.REPLACES):
            terms.keys = key
        elif key:
            self._imply(Demand(f"{'_'.join(key)}_unique", unique_text(key), self._action, section.location))
        terms.links += self._links(section, None)
        self._leave(section, custom, "the table")
        if self._unread:
            keys = (
                f"{key} ({', '.join(where[:8])}{', ...' * (len(where) > 8)})" for key, where in self._unread.items()
            )
            self._reading.not_carried.append(f"{terms.location}: of {terms.name}: {'; '.join(keys)}.")
        return terms

    def _changes(self, custom: Section) -> None:
        terms, scd_type = self._terms, custom.number(v.SCD_TYPE)
        terms.sequence_by, terms.scd_type = tuple(custom.texts(v.SEQUENCE_BY)), int(scd_type) if scd_type else None
        terms.track_history = tuple(custom.texts(v.TRACK_HISTORY))
        terms.track_history_except = tuple(custom.texts(v.TRACK_HISTORY_EXCEPT))
        terms.track_sequence = custom.flag(v.TRACK_SEQUENCE)
        terms.ignore_null_updates = custom.flag(v.IGNORE_NULL_UPDATES)
        terms.is_from_snapshots = custom.flag(v.FROM_SNAPSHOTS)

    def _property(self, section: Section) -> Property:
        name, kind = section.text("physicalName") or _name(section), (section.text("logicalType") or "").lower() or None
        form = section.section("logicalTypeOptions").text("format")
        dtype, is_exact, loss = column_type(kind, section.text("physicalType"), form)
        if loss:
            self._note(loss, name)
        guarded = (section.text("classification") or "").lower() not in _OPEN
        if "classification" in section and not guarded:
            self._note("classification", name)
        about, pattern = section.text("description"), date_pattern(dtype, form)
        return Property(name, dtype, kind, is_exact, about, guarded, section.location, pattern)

    def _promises(self, section: Section, column: Property) -> None:
        name, place = column.name, section.location
        self._qualities(section, column)
        for flag, position in (("primaryKey", "primaryKeyPosition"), ("partitioned", "partitionKeyPosition")):
            at = section.number(position)
            if section.flag(flag):
                self._places[flag].append((float(at) if at and at > 0 else 1e6 + len(self._places[flag]), name))
        if section.flag("required") or section.flag("primaryKey"):
            self._imply(Demand(f"{name}_not_null", not_null_text(name), self._action, place))
        if section.flag("unique"):
            self._imply(Demand(f"{name}_unique", unique_text((name,)), self._action, place))
        options = section.section("logicalTypeOptions")
        self._terms.demands += option_demands(section, options, column, self._action, self._note)
        for key in options.rest():
            self._note(f"logicalTypeOptions.{key}", name)
        self._terms.links += self._links(section, name)
        section.skip("id", "name")
        self._leave(section, section.custom(), name)

    def _qualities(self, section: Section, column: Property | None) -> None:
        for one in section.sections("quality"):
            label, custom = one.text("name") or one.text("id"), one.custom()
            called = f'the rule "{label}"' if label else "this rule"
            try:
                demand, loss = quality_demand(one, custom, column, self._terms, self._reading.action)
            except NoRule as why:
                self._reading.not_carried.append(f"{one.location}: {called}: {why}")
                continue
            free = first_free(demand.name, lambda name: all(name != other.name for other in self._terms.demands))
            self._terms.demands.append(replace(demand, name=free))
            if loss:
                self._reading.not_carried.append(f"{one.location}: {called}: {loss}")
            one.skip("id")
            self._leave(one, custom, f"the rule {free}")

    def _imply(self, demand: Demand) -> None:
        """Unless a quality rule that stops rows already says so, under a name and an action of its own."""
        same = [one for one in self._terms.demands if one.condition == demand.condition]
        if all(one.action is Action.WARN for one in same):
            is_taken = any(one.name == demand.name for one in self._terms.demands)
            name = demand.name.removesuffix("_not_null") + "_required" if is_taken else demand.name
            self._terms.demands.append(replace(demand, name=name))

    def _links(self, section: Section, column: str | None) -> Iterator[Link]:
        for one in section.sections("relationships"):
            custom = one.custom()
            own = [column] if column else [path.partition(".")[2] for path in one.texts("from")]
            theirs = [path.rpartition(".") for path in one.texts("to") if not re.search("[/#]", path)]
            parents = {table for table, _, _ in theirs}
            if len(own) != len(theirs) or len(parents) != 1 or not all([*own, *parents]):
                self._reading.not_carried.append(f"{one.location}: this relationship: write its ends as table.column.")
                continue
            columns, [parent] = tuple(self._terms.spellings.get(name, name) for name in own), parents
            name = custom.text(v.NAME) or f"{'_'.join(columns)}_in_{parent.replace('.', '_')}"
            action, targets = action_of(custom, v.ACTION) or self._action, tuple(end for _, _, end in theirs)
            if (one.text("type") or "foreignKey") != "foreignKey":
                self._reading.not_carried.append(f"{one.location}: this relationship: it is no foreignKey.")
                continue
            one.skip("id")
            yield Link(name, columns, custom.text(v.PARENT) or parent, targets, action, one.location)
            self._leave(one, custom, f"the rule {name}")

    def _leave(self, section: Section, custom: Section, where: str) -> None:
        for key in (*section.rest(), *(f"customProperties.{key}" for key in custom.rest())):
            self._note(key, where)

    def _note(self, key: str, where: str) -> None:
        self._unread.setdefault(key, []).append(where)


def _name(section: Section) -> str:
    if not (name := section.text("name")):
        raise ProjectError('This entry has no "name".', section.location, fix="Give it one.")
    return name
