"""Finding and reading dq.yaml."""

import re
import zoneinfo
from pathlib import Path

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from dq_assets.errors import Location, ProjectError, suggest

FILE_NAME = "dq.yaml"
PLAIN_NAME = re.compile(r"(?:[A-Za-z]|[0-9]+_)[A-Za-z0-9_]*")


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    name: str
    storage: str = Field(default="lake", min_length=1)
    timezone: str = "UTC"
    default_schema: str = "main"
    schedule: str | None = None
    sensor_interval: int = Field(default=30, ge=1)
    engine: str = "duckdb"

    @field_validator("name")
    @classmethod
    def _is_a_name(cls, name: str) -> str:
        if not re.search(r"\w", name):
            raise ValueError("must have a letter or a digit")
        return name

    @field_validator("default_schema")
    @classmethod
    def _is_plain(cls, name: str) -> str:
        if not PLAIN_NAME.fullmatch(name):
            raise ValueError("must start with a letter, and have only letters, digits and underscores")
        return name.lower()

    @field_validator("storage")
    @classmethod
    def _is_a_folder(cls, storage: str) -> str:
        if "://" in storage:
            raise ValueError("must be a folder on this machine, such as lake")
        return storage

    @field_validator("engine")
    @classmethod
    def _is_duckdb(cls, engine: str) -> str:
        if engine != "duckdb":
            raise ValueError("must be duckdb")
        return engine

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, zone: str) -> str:
        try:
            zoneinfo.ZoneInfo(zone)
        except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError) as error:
            raise ValueError("must be an IANA time zone, such as UTC or Europe/Paris") from error
        return zone


def find_root(start: Path | None) -> Path:
    """The folder that was named or, with none, the nearest with a dq.yaml at or above the current one."""
    if start is not None:
        folder = start.resolve()
        folder = folder.parent if folder.name == FILE_NAME else folder
        if not (folder / FILE_NAME).is_file():
            raise ProjectError(f"There is no {FILE_NAME} in {start}. Name a project's folder, or make one: dq init DIR")
        return folder
    here = Path.cwd().resolve()
    for folder in (here, *here.parents):
        if (folder / FILE_NAME).is_file():
            return folder
    raise ProjectError(
        f"There is no {FILE_NAME} in {here} or above it. Go to a project, pass --project DIR, or make one: dq init DIR"
    )


def read_config(root: Path) -> tuple[Config, dict[str, Location]]:
    """The settings, and the line of each."""
    content = (root / FILE_NAME).read_bytes()
    try:
        document, values = yaml.compose(content, yaml.SafeLoader), yaml.safe_load(content)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or "it is not UTF-8 text"
        raise ProjectError(
            f'This is not valid YAML: {problem}. Write "key: value", and put quotes around a value with * or : in it.',
            Location(FILE_NAME, mark.line + 1 if mark else 1),
        ) from error
    if document is None or not isinstance(values, dict):
        raise ProjectError('The file must hold keys and values, at least "name: my_project".', Location(FILE_NAME, 1))
    lines: dict[str, Location] = {}
    for key, _ in document.value:
        location = Location(FILE_NAME, key.start_mark.line + 1)
        if lines.setdefault(str(key.value), location) is not location:
            raise ProjectError(f'The key "{key.value}" is given twice. Keep one.', location)
    try:
        return Config.model_validate({str(key): value for key, value in values.items()}), lines
    except ValidationError as error:
        first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        name = str(first["loc"][0])
        if first["type"] == "extra_forbidden":
            message = f'The key "{name}" is unknown. {suggest(name, Config.model_fields, "keys")}'
        elif first["type"] == "missing":
            message = f'The key "{name}" is missing. Add a line such as "{name}: my_project".'
        else:
            wanted = first["msg"].removeprefix("Value error, ").replace("Input should", "must")
            message = f'"{name}" {wanted}, but is {first["input"]!r}. Correct the value.'
        raise ProjectError(message, lines.get(name, Location(FILE_NAME, 1))) from error
