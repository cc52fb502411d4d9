"""Whom to tell that a project does not load, read from a dq.yaml that may be the very cause."""

import difflib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from dq_assets.declare.yaml.config import Config
from dq_assets.declare.yaml.document import FILE_NAME, Document, read_document

_NEEDED = ("name", "storage", "destinations")


def read_recipients(root: Path) -> tuple[Config, Document]:
    """Only a mistake in the name, the storage or the destinations is raised. Any other is passed over."""
    document = read_document((root / FILE_NAME).read_bytes())
    given = document.values
    values = {key: given[key] for key in _NEEDED if key in given}
    for misspelt in difflib.get_close_matches("storage", given.keys() - Config.model_fields, 1, 0.7):
        # Or the alert would be recorded in another lake than the one that could clear it.
        values.setdefault("storage", given[misspelt])
    for key in given.keys() & {"timezone", "sensor_interval", "dagster_url"}:
        with suppress(ValidationError):
            values[key] = getattr(Config.model_validate({"name": "any", key: given[key]}), key)

    def known(names: object) -> list[str]:
        listed = names if isinstance(names, list) else [names]
        return [name for name in listed if isinstance(name, str) and name in _mapping(given.get("destinations"))]

    values["alerts"] = {
        name: {"when": "unhealthy", "notify": notify}
        for name, alert in _mapping(given.get("alerts")).items()
        if (notify := known(_mapping(alert).get("notify")))
    }
    values["jobs"] = {
        name: {
            "schedule": cron if isinstance(cron := _mapping(job).get("schedule"), str) else None,
            "notify": {"on_failure": known(_mapping(_mapping(job).get("notify")).get("on_failure"))},
            "tasks": [{"task_key": "none"}],
        }
        for name, job in _mapping(given.get("jobs")).items()
    }
    return replace(document, values=values).validated(Config), document


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
