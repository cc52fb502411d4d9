"""Reading the state that lake formats 1, 2 and 3 have stored, as that of today's format.

Those formats differ only in what a lake may contain, so one migration serves all three. A table's rows, its quarantine,
its versions and the stored rules stay as they are. `pipeline.integrity.first_checksums` has the second step.
"""

import json
from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter

from dq_assets.storage.state import FlowCheckpoint, TableState

_OBJECT = TypeAdapter(dict[str, Any])


def read_state(table: str, content: bytes) -> TableState:
    """From a table's file, or one that an attempt has staged. Raises `ValidationError`."""
    return _migrated(table, _OBJECT.validate_json(content))


def state_on_ledger(line: Mapping[str, Any]) -> TableState:
    """The state that a batch left, as far as the next one needs it."""
    stored = json.loads(line["state"] or "{}")
    position = {"position": {name: value for name, value in line.items() if value is not None}}
    return _migrated(line["table_name"], stored if "checkpoint" in stored else stored | position)


def _migrated(table: str, stored: dict[str, Any]) -> TableState:
    """A table had one source and one cursor, which become the checkpoint of its first flow."""
    if (position := stored.get("position")) is None:
        return TableState.model_validate(stored)
    for cause in stored.get("refused", ()):
        cause["file"] = cause["message"].partition(" is refused: ")[0]
    for check in stored.get("checks", {}).values():
        check["fingerprint"] = check["stamp"]
    shape, flows = json.loads(position.get("shape") or "{}"), {}
    if "source" in shape:
        epoch, cursor = position["source_generation"], position["cursor"]
        flows[table] = FlowCheckpoint(source=shape["source"], source_epoch=epoch, cursor=cursor, has_run=True)
    # Its readers may still have rows that it has replaced.
    own = {"shape": shape, "flows": flows, "withdrawn_in": position.get("batch", 0) if shape.get("keys") else 0}
    return TableState.model_validate(stored | {"checkpoint": position | own})
