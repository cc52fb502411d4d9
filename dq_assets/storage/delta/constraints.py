"""What a Delta table enforces on every writer: its CHECK constraints and NOT NULL columns."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from dq_assets.storage.delta.table import Snapshot

_PREFIX = "delta.constraints."
_WITH_CHECKS, _WITH_FEATURES, _FEATURE = 3, 7, "checkConstraints"


@dataclass(frozen=True)
class Upgrade:
    """Of a table's writer protocol. It cannot be undone."""

    before: int
    after: int
    feature: str | None = None


def stored_checks(table: Snapshot) -> dict[str, str]:
    """The text of each, by its name in lower case."""
    properties = table.handle.metadata().configuration
    return {key.removeprefix(_PREFIX).lower(): properties[key] for key in sorted(properties) if key.startswith(_PREFIX)}


def upgrade_for_checks(table: Snapshot) -> Upgrade | None:
    """Until it is made, the table's CHECK constraints bind nobody."""
    protocol = table.handle.protocol()
    version = protocol.min_writer_version
    if version >= _WITH_FEATURES and _FEATURE not in (protocol.writer_features or ()):
        return Upgrade(version, version, _FEATURE)
    return Upgrade(version, _WITH_CHECKS) if version < _WITH_CHECKS else None


def store_checks(table: Snapshot, texts: Mapping[str, str]) -> None:
    """Looks at no row. `add_constraint` would, but it rewrites the text, and changes its meaning."""
    properties = {_spelled(table, name): text for name, text in texts.items()}
    if (upgrade := upgrade_for_checks(table)) and not upgrade.feature:
        properties["delta.minWriterVersion"] = str(upgrade.after)
    with table.committing() as commit:
        table.handle.alter.set_table_properties(properties, raise_if_not_exists=False, commit_properties=commit)


def drop_check(table: Snapshot, name: str) -> None:
    with table.committing() as commit:
        table.handle.alter.drop_constraint(_spelled(table, name).removeprefix(_PREFIX), commit_properties=commit)


def allow_nulls(table: Snapshot, columns: Collection[str]) -> None:
    """Writes the table again, for delta-rs can remove an invariant in no other way."""
    required = [name for name in table.required if name not in columns]
    table.overwrite(table.schema, table.as_it_is().scan(), {}, table.partition_columns, required)


def _spelled(table: Snapshot, name: str) -> str:
    key = f"{_PREFIX}{name}"
    return next((own for own in table.handle.metadata().configuration if own.lower() == key), key)
