"""system.rules: every change of a rule, and which rules were in force after any of them."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from dq_assets.errors import StorageError
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.places import Place
from dq_assets.storage.delta.handles import head_of
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.files import write_durably
from dq_assets.storage.lake import Lake
from dq_assets.storage.s3.client import Unavailable
from dq_assets.storage.s3.paths import S3Path
from dq_assets.storage.system_tables import RULES

Owner = Literal["code", "store", "delta"]
Key = tuple[bool, str | None, str | None, str]
TAG = "tag"
"""The kind of an entry which says that a table takes up a tag."""

_CHANGES = TypeAdapter(dict[str, datetime])
_NEVER, _EPOCH = datetime.min.replace(tzinfo=UTC), datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True)
class Entry:
    """A rule as one change left it. One that is retired has the condition and action that it last had."""

    name: str
    table_name: str | None
    tag: str | None
    owner: Owner
    kind: str
    condition: str | None
    action: str | None
    fingerprint: str = ""
    location: str | None = None
    change: Literal["added", "changed", "retired"] = "added"
    version: int = 0
    timestamp: datetime = _NEVER
    user: str | None = None
    reason: str | None = None
    project: str | None = None
    run_id: str | None = None

    @property
    def is_stored(self) -> bool:
        return self.owner == "store"

    @property
    def key(self) -> Key:
        return self.is_stored, self.table_name, self.tag, self.name

    def says_the_same(self, other: "Entry | None") -> bool:
        names = ("owner", "kind", "condition", "action", "fingerprint")
        return other is not None and all(getattr(self, name) == getattr(other, name) for name in names)


@dataclass(frozen=True)
class RuleSet:
    """A table's rules at one version."""

    fingerprint: str
    version: int


@dataclass(frozen=True)
class Rulebook:
    entries: tuple[Entry, ...] = ()
    """Oldest first."""

    @property
    def version(self) -> int:
        return self.entries[-1].version if self.entries else 0

    @cached_property
    def in_force(self) -> dict[Key, Entry]:
        found: dict[Key, Entry] = {}
        for entry in self.entries:
            found[entry.key] = entry
            if entry.change == "retired":
                del found[entry.key]
        return found

    @cached_property
    def stored(self) -> list[Entry]:
        return [entry for entry in self.in_force.values() if entry.is_stored]

    @cached_property
    def from_code(self) -> dict[str, list[Entry]]:
        """By table, all that is in force and is not the store's."""
        found: dict[str, list[Entry]] = {}
        for entry in self.in_force.values():
            if not entry.is_stored:
                found.setdefault(str(entry.table_name), []).append(entry)
        return found

    def stored_for(self, table: str, tags: Sequence[str]) -> list[Entry]:
        return [entry for entry in self.stored if entry.table_name == table or entry.tag in tags]

    def rule_set(self, table: str) -> RuleSet:
        own = self.from_code.get(table, [])
        stored = self.stored_for(table, [entry.name for entry in own if entry.kind == TAG])
        rules = [entry for entry in (*own, *stored) if entry.kind != TAG]
        return RuleSet(
            digest(sorted(digest(one.name, one.condition, one.action, one.fingerprint) for one in rules)), self.version
        )

    def at_version(self, version: int) -> "Rulebook":
        return Rulebook(tuple(entry for entry in self.entries if entry.version <= version))

    def as_of(self, moment: datetime) -> "Rulebook":
        return Rulebook(tuple(entry for entry in self.entries if entry.timestamp <= moment))

    def extended(self, changes: Iterable[Entry]) -> "Rulebook":
        """Times never go back, even if the clock does, so any moment falls between two versions."""
        now = max(datetime.now(UTC), self.entries[-1].timestamp if self.entries else _NEVER)
        added = (replace(one, version=at, timestamp=now) for at, one in enumerate(changes, self.version + 1))
        return Rulebook((*self.entries, *added))


_last_read: dict[Place, tuple[object, Rulebook]] = {}


def read_rulebook(lake: Lake) -> Rulebook:
    """Every step of every run asks, so the table is read again only when its log has moved."""
    path = lake.path(RULES)
    head, known = _head(path), _last_read.get(path)
    if known and known[0] == head:
        return known[1]
    try:
        snapshot = lake.open(RULES)
        rows = _rows_of(snapshot) if snapshot else []
    except Unavailable:
        raise
    except StorageError as error:
        raise StorageError(
            f"{RULES} cannot be read, so no table that has rules is updated.",
            fix=f"Restore {path} or, to begin its record again, move it away. {error}",
        ) from error
    _last_read[path] = head, (book := Rulebook(tuple(Entry(**row) for row in rows)))
    return book


def write_entries(lake: Lake, book: Rulebook, changes: Sequence[Entry]) -> Rulebook:
    """In one commit. Hold the lock of system.rules from reading `book` until this returns."""
    if not changes:
        return book
    after = book.extended(changes)
    lake.keep(RULES, [asdict(entry) for entry in after.entries[len(book.entries) :]])
    if stored := {_subject(one): one.timestamp for one in after.entries[len(book.entries) :] if one.is_stored}:
        write_durably(lake.rule_changes, _CHANGES.dump_json(_last_changes(lake) | stored))
    # On S3 the lock may be lost by now, and the head be that of another's change.
    if isinstance(path := lake.path(RULES), Path):
        _last_read[path] = _head(path), after
    return after


def lost_changes(lake: Lake, book: Rulebook) -> list[str]:
    """The tables, and the tags after a "#", whose last change of a stored rule the book does not have."""
    on_record = {(_subject(entry), entry.timestamp) for entry in book.entries if entry.is_stored}
    return [subject for subject, at in _last_changes(lake).items() if (subject, at) not in on_record]


def _last_changes(lake: Lake) -> dict[str, datetime]:
    try:
        return _CHANGES.validate_json(lake.rule_changes.read_bytes())
    except (FileNotFoundError, ValidationError):
        return {}


def _subject(entry: Entry) -> str:
    return entry.table_name or f"#{entry.tag}"


def _rows_of(snapshot: Snapshot) -> list[dict[str, Any]]:
    """Arrow would import pandas to give a time with a zone, which takes a fifth of the time of `dq status`."""
    rows = snapshot.read(list(Entry.__dataclass_fields__)).sort_by("version")
    times = (_EPOCH + timedelta(microseconds=one) for one in rows["timestamp"].cast("int64").to_pylist())
    return [row | {"timestamp": at} for row, at in zip(rows.drop_columns("timestamp").to_pylist(), times, strict=True)]


def _head(table: Place) -> object:
    if isinstance(table, S3Path):
        return head_of(table)
    try:
        log = table / "_delta_log"
        with os.scandir(log) as files:
            latest = max((file.name for file in files if file.name.endswith(".json")), default="")
        stat = (log / latest).stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return latest, stat.st_mtime_ns, stat.st_size
