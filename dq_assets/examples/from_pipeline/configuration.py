"""A pipeline's configuration as that of dq.yaml."""

import re
import zoneinfo
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from dq_assets.declare.lakeflow.dbutils import secret_variable
from dq_assets.errors import Location, ProjectError
from dq_assets.examples.from_pipeline.bundles import unfilled
from dq_assets.examples.from_pipeline.documents import Text
from dq_assets.examples.from_pipeline.findings import Report
from dq_assets.examples.from_pipeline.needs import Role
from dq_assets.examples.from_pipeline.pipelines import Pipeline
from dq_assets.sql.dataframes.settings import TIME_ZONE, Settings

_SECRET = re.compile(r"\{\{secrets/([^/}]+)/([^}]+)\}\}")
_NAMES_A_PLACE = re.compile(r"(?i)(?:catalog|schema|database|volume)(?:_name)?$")


@dataclass
class Part:
    """A pipeline in the project."""

    pipeline: Pipeline
    folder: Path
    code: list[Path]
    values: dict[str, str] = field(default_factory=dict)
    """Its configuration, with a stand-in for what the environment is to give."""
    written: dict[str, str] = field(default_factory=dict)
    """Its configuration, as dq.yaml has it."""

    @property
    def schema(self) -> str:
        return self.pipeline.schema or "main"

    def carry(self, key: str, value: Text, report: Report) -> None:
        if key == TIME_ZONE:
            return
        try:
            Settings({}, "UTC").set(key, value)
        except ProjectError as error:
            fix = "It is left out of dq.yaml, so check the queries that relied on it."
            report.add(value.location, error.message, fix)
            return
        written = plain = str(value)
        for name in unfilled(value):
            use, word = f"${{{name}}}", as_word(name.removeprefix("var."))
            plain = plain.replace(use, word)
            if _NAMES_A_PLACE.search(name):
                written = written.replace(use, word)
                report.note(f"{value.location}: {use} has no value, so dq.yaml gives it as {word}.")
            else:
                written = written.replace(use, f"${{{word.upper()}}}")
                fix = f'Set the environment variable {word.upper()}, or edit "{key}" in dq.yaml.'
                report.add(value.location, f"{use} has no value outside a workspace.", fix)
        for secret in _SECRET.finditer(value):
            variable = secret_variable(*secret.groups())
            written, plain = written.replace(secret[0], f"${{{variable}}}"), plain.replace(secret[0], "secret")
            report.note(f'{value.location}: the secret in "{key}" is the environment variable {variable}.')
        self.values[key], self.written[key] = plain, written

    def invent(self, key: str, location: Location, roles: set[Role], report: Report) -> None:
        """A value is made up only where it decides no row. Any other has to come from the environment."""
        word, variable = as_word(key.rpartition(".")[2]), as_word(key).upper()
        known = {
            **dict.fromkeys(["current_catalog", "pipelines.catalog"], self.pipeline.catalog),
            **dict.fromkeys(["current_schema", "pipelines.schema", "pipelines.target"], self.schema),
        }
        if known.get(key) or (roles and "other" not in roles):
            own = {"catalog": self.pipeline.catalog, "schema": self.schema}.get(word)
            value = known.get(key) or (f"landing/{word}" if "folder" in roles else own or word)
            self.values[key] = self.written[key] = value
            report.note(f'{location}: the settings have no "{key}", so dq.yaml gives it as {value}.')
        else:
            self.values[key], self.written[key] = "1" if roles == {"other"} else word, f"${{{variable}}}"
            fix = f"Give it under configuration: in dq.yaml, or set the environment variable {variable}."
            report.add(location, f'The settings have no "{key}".', fix)


def timezone_of(pipelines: Sequence[Pipeline], report: Report) -> str:
    zones = [pipeline.settings.group("configuration").text(TIME_ZONE) for pipeline in pipelines]
    chosen = next((str(zone) for zone in zones if zone and zone in zoneinfo.available_timezones()), "UTC")
    for zone in (one for one in zones if (one or "UTC") != chosen):
        problem = f"The project's time zone is {chosen}, and not {zone or 'UTC'}."
        report.add(zone.location, problem, "See timezone in dq.yaml.")
    return chosen


def settings_of(parts: Sequence[Part], configurations: Sequence[Mapping[str, str]]) -> dict[str, Any]:
    """What all the pipelines have in common is the project's."""
    first, *others = configurations
    shared = {key: value for key, value in first.items() if all(one.get(key) == value for one in others)}
    folders: dict[str, dict[str, Any]] = {}
    for part, given in zip(parts, configurations, strict=True):
        if part.schema != parts[0].schema:
            folders[part.folder.name] = {"default_schema": part.schema}
        if rest := {key: value for key, value in given.items() if key not in shared}:
            folders.setdefault(part.folder.name, {})["configuration"] = rest
    return {"default_schema": parts[0].schema, "configuration": shared, "pipelines": folders}


def as_yaml(settings: Mapping[str, Any]) -> str:
    given = {key: value for key, value in settings.items() if value and (key, value) != ("timezone", "UTC")}
    return yaml.safe_dump(given, sort_keys=False, allow_unicode=True, width=1000)


def as_word(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_") or "x"
