"""Finding and reading dq.yaml."""

import re
import zoneinfo
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from dq_assets.declare.yaml.document import FILE_NAME, Document, read_document
from dq_assets.declare.yaml.sections import (
    AlertSection,
    Count,
    DestinationSection,
    JobSection,
    MaintenanceSection,
    MonitoringSection,
    Section,
    Text,
)
from dq_assets.errors import ProjectError
from dq_assets.spec.engines import DUCKDB, read_engine
from dq_assets.spec.sizes import read_size
from dq_assets.storage.s3.paths import SCHEME

PLAIN_NAME = re.compile(r"(?:[A-Za-z]|[0-9]+_)[A-Za-z0-9_]*")
_LEAST_MEMORY = read_size("64MB")


def _memory(value: object) -> int | None:
    if value is not None and read_size(value) < _LEAST_MEMORY:
        raise ValueError("should be 64MB at least")
    return None if value is None else read_size(value)


def _schema(name: str) -> str:
    if not PLAIN_NAME.fullmatch(name):
        raise ValueError("must start with a letter, and have only letters, digits and underscores")
    return name.lower()


class PipelineSection(Section):
    """For the files in one folder of pipelines/."""

    default_schema: Annotated[str, AfterValidator(_schema)] = ""
    configuration: dict[str, str] = Field(default_factory=dict)


class Config(Section):
    name: str = Field(examples=["my_project"])
    storage: str = Field(default="lake", min_length=1)
    timezone: str = "UTC"
    default_schema: Annotated[str, AfterValidator(_schema)] = "main"
    schedule: str | None = None
    sensor_interval: Count = Field(default=30, ge=1)
    engine: Annotated[str, AfterValidator(read_engine)] = DUCKDB
    memory_limit: Annotated[int | None, BeforeValidator(_memory)] = None
    dagster_url: str | None = None
    configuration: dict[str, str] = Field(default_factory=dict)
    pipelines: dict[str, PipelineSection] = Field(default_factory=dict)
    paths: dict[str, Text] = Field(default_factory=dict)
    destinations: dict[str, DestinationSection] = Field(default_factory=dict)
    alerts: dict[str, AlertSection] = Field(default_factory=dict)
    jobs: dict[str, JobSection] = Field(default_factory=dict)
    monitoring: MonitoringSection = Field(default_factory=MonitoringSection)
    maintenance: MaintenanceSection = Field(default_factory=MaintenanceSection)

    @field_validator("dagster_url")
    @classmethod
    def _is_an_address(cls, url: str | None) -> str | None:
        if url is not None and not re.fullmatch(r"https?://[^\s/?#@${}]+(/[^\s?#]*)?", url):
            raise ValueError("must be the address of Dagster's UI, such as http://127.0.0.1:3000")
        return url and url.rstrip("/")

    @field_validator("name")
    @classmethod
    def _is_a_name(cls, name: str) -> str:
        if not re.search(r"\w", name):
            raise ValueError("must have a letter or a digit")
        return name

    @field_validator("storage")
    @classmethod
    def _is_a_folder(cls, storage: str) -> str:
        if "://" in storage and not storage.startswith(SCHEME):
            raise ValueError("must be a folder on this machine, such as lake, or s3://BUCKET/PREFIX")
        return storage

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, zone: str) -> str:
        try:
            zoneinfo.ZoneInfo(zone)
        except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError) as error:
            raise ValueError("must be an IANA time zone, such as UTC or Europe/Paris") from error
        return zone


def folder_of(path: str) -> str | None:
    """The folder in pipelines/ that a file is under: empty if it is in pipelines/ itself, and None if elsewhere."""
    top, *inner = path.split("/")
    return None if top != "pipelines" else inner[0] if inner[1:] else ""


def find_root(start: Path | None) -> Path:
    """The folder that was named or, with none, the nearest with a dq.yaml at or above the current one."""
    if start is not None:
        folder = start.resolve()
        folder = folder.parent if folder.name == FILE_NAME else folder
        if not (folder / FILE_NAME).is_file():
            raise ProjectError(
                f"There is no {FILE_NAME} in {start}.", fix="Name a project's folder, or make one: dq init DIR"
            )
        return folder
    here = Path.cwd().resolve()
    for folder in (here, *here.parents):
        if (folder / FILE_NAME).is_file():
            return folder
    raise ProjectError(
        f"There is no {FILE_NAME} in {here} or above it.",
        fix="Go to a project, pass --project DIR, or make one: dq init DIR",
    )


def read_config(root: Path) -> tuple[Config, Document]:
    """The settings, and what knows the line of each."""
    document = read_document((root / FILE_NAME).read_bytes())
    return document.validated(Config), document
