"""The project for a bundle's pipelines: its files, its dq.yaml, and all that does not carry over."""

import re
import shutil
import tempfile
import zoneinfo
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from dq_assets.declare.lakeflow.dbutils import secret_variable
from dq_assets.declare.lakeflow.notebooks import skipped_cells
from dq_assets.declare.lakeflow.unsupported import findings
from dq_assets.declare.names import RESERVED_SCHEMAS
from dq_assets.declare.paths import Paths, is_in_cloud, prefix_of, proposed_folder
from dq_assets.errors import Location, ProjectError
from dq_assets.examples.from_pipeline.bundles import unfilled
from dq_assets.examples.from_pipeline.code_files import code_under, python_of
from dq_assets.examples.from_pipeline.copies import Copies
from dq_assets.examples.from_pipeline.documents import Text
from dq_assets.examples.from_pipeline.findings import Report
from dq_assets.examples.from_pipeline.jobs import Automation
from dq_assets.examples.from_pipeline.needs import UNKNOWN, Needs
from dq_assets.examples.from_pipeline.pipelines import Pipeline, Workspace, read_workspace
from dq_assets.examples.from_pipeline.python_needs import PythonNeeds
from dq_assets.examples.from_pipeline.sql_files import Script, Trial, script_of
from dq_assets.examples.templates import refuse_taken, write_ignored
from dq_assets.spec.tables import Files
from dq_assets.sql.dataframes.settings import TIME_ZONE, Settings

_REGISTERED = re.compile(r"""udf\.register\(\s*(?:name *= *)?["'](\w+)""")
_SECRET = re.compile(r"\{\{secrets/([^/}]+)/([^}]+)\}\}")


@dataclass(frozen=True)
class Carried:
    files: list[Path]
    paths: dict[str, str]
    report: Report


@dataclass
class _Part:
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


def project_from_pipeline(folder: Path, source: Path) -> Carried:
    """Nothing is written unless all can be. The source is only read."""
    refuse_taken(folder, [Path("dq.yaml")])
    report = Report()
    workspace = read_workspace(source, report)
    pipelines, copies = [one for one in workspace.pipelines if one.sources], Copies(workspace, report)
    homes = [Path("pipelines", _word(one.key)) if pipelines[1:] else Path("pipelines") for one in pipelines]
    parts = [_Part(one, home, copies.add(one, home)) for one, home in zip(pipelines, homes, strict=True)]
    new = {path: file for path, file in copies.files.items() if (folder / path).resolve() != file}
    refuse_taken(folder, new)
    name = (
        workspace.name if re.search(r"\w", workspace.name) and not unfilled(workspace.name) else folder.resolve().name
    )
    settings: dict[str, Any] = {"name": str(name) if re.search(r"\w", name) else "pipeline"}
    settings["timezone"] = _timezone(pipelines, report)
    with tempfile.TemporaryDirectory(prefix="dq-") as scratch:
        paths = _survey(parts, copies, Path(scratch).resolve(), settings, report)
    patterns = {part.pipeline.key: part.folder.as_posix() if parts[1:] else "*" for part in parts}
    automation = Automation(patterns, settings["timezone"], report)
    for pipeline in pipelines:
        automation.add_notifications(pipeline)
    for job in workspace.jobs:
        automation.add_job(str(job), workspace.jobs.group(job))
    settings |= _of_pipelines(parts, [part.written for part in parts])
    settings |= {
        "paths": paths,
        "destinations": automation.destinations,
        "alerts": automation.alerts,
        "jobs": automation.jobs,
    }
    _note_left_out(workspace, copies, report)
    for path, file in new.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, folder / path)
    for place in paths.values():
        if not (folder / place).exists():
            (folder / place).mkdir(parents=True)
    (folder / "dq.yaml").write_text(_as_yaml(settings), encoding="utf-8")
    write_ignored(folder)
    report.findings.sort(key=lambda one: (one.file, one.line))
    return Carried([Path("dq.yaml"), *new], paths, report)


def _survey(
    parts: Sequence[_Part], copies: Copies, scratch: Path, settings: Mapping[str, Any], report: Report
) -> dict[str, str]:
    """Gives each part its configuration, and returns the lines for `paths:`."""
    needs, scripts = Needs(), list[Script]()
    for part in parts:
        (scratch / part.folder).mkdir(parents=True, exist_ok=True)
        for key, value in part.pipeline.configuration.items():
            _carry(part, key, value, report)
        python = {path.as_posix(): source for path in part.code if (source := python_of(copies.files[path]))}
        udfs = [name for source in python.values() for name in _REGISTERED.findall(source)]
        in_sql = [path for path in part.code if python_of(copies.files[path]) is None]
        own = [
            Script(
                path.as_posix(), script_of(copies.files[path], path, scratch, udfs, report), part.schema, part.values
            )
            for path in in_sql
        ]
        scripts += [script for script in own if script.statements]
        first = _gathered(Needs(), part, python, own, Report())
        for key, (location, roles) in first.parameters.items():
            _invent(part, key, location, roles, report)
        _gathered(needs, part, python, own, report)
        needs.paths += [value for key, value in part.values.items() if not re.search("(?i)checkpoint|schema.?loc", key)]
        for path, source in python.items():
            for line, problem, fix in findings(source):
                report.add(Location(path, line), problem, fix)
            for line, problem in skipped_cells(source):
                report.note(f"{path}:{line}: {problem}")
    paths = _places(needs.paths, copies.workspace)
    catalogs = {part.pipeline.catalog for part in parts} - {""}
    tables = [name for name in dict.fromkeys(needs.reads) if needs.is_outside(name, catalogs)]
    if scripts:
        words = {word.text.lower() for script in scripts for one in script.statements for word in one.words}
        words |= {
            word
            for part in parts
            for value in (part.schema, *part.values.values())
            for word in value.lower().split(".")
        }
        words |= {name.split(".")[-2] for name in (*needs.reads, *needs.declared)}
        # Any word may be the schema of a table that the SQL does not declare.
        anywhere = {word: "any" for word in words if re.fullmatch(r"\w+", word)}
        exact = {name: "any" for name in tables if name.count(".") == 2 and UNKNOWN not in name}
        tried = {
            **settings,
            **_of_pipelines(parts, [{key: _escaped(value) for key, value in part.values.items()} for part in parts]),
        }
        (scratch / "dq.yaml").write_text(_as_yaml({**tried, "paths": anywhere | exact | paths}), encoding="utf-8")
        project = Trial(scripts, needs, report).run(
            scratch, any(path.suffix != ".sql" for part in parts for path in part.code)
        )
        read = [
            table.name
            for table in (project.stored if project else ())
            if isinstance(table.body, Files) and table.body.is_table
        ]
        known = {
            name
            for one in tables
            for name in (
                one.split(".", one.count(".") - 1)[-1],
                re.sub(r"\W+", "_", one.partition(".")[0]) + "_" + one.partition(".")[2],
            )
        }
        tables += [name for name in read if not needs.is_declared(name) and name not in known]
    for key in filter(None, map(_key_of, tables)):
        if key not in paths and not any(other.endswith(f".{key}") for other in tables):
            paths[key] = _free(proposed_folder(key), paths)
    return paths


def _gathered(needs: Needs, part: _Part, python: Mapping[str, str], scripts: Sequence[Script], report: Report) -> Needs:
    for path, source in python.items():
        PythonNeeds(path, part.schema, part.values, needs, report).gather(source)
    for script in scripts:
        script.gather(needs)
    return needs


def _carry(part: _Part, key: str, value: str, report: Report) -> None:
    location = value.location if isinstance(value, Text) else part.pipeline.settings.location
    if key == TIME_ZONE:
        return
    try:
        Settings({}, "UTC").set(key, value)
    except ProjectError as error:
        report.add(location, error.message, "It is left out of dq.yaml, so check the queries that relied on it.")
        return
    written = plain = str(value)
    for name in unfilled(value):
        variable = _word(name.removeprefix("var.")).upper()
        written, plain = (
            written.replace(f"${{{name}}}", f"${{{variable}}}"),
            plain.replace(f"${{{name}}}", variable.lower()),
        )
        fix = f'Set the environment variable {variable}, or edit "{key}" in dq.yaml.'
        report.add(location, f"${{{name}}} has no value outside a workspace.", fix)
    for secret in _SECRET.finditer(value):
        variable = secret_variable(*secret.groups())
        written, plain = written.replace(secret[0], f"${{{variable}}}"), plain.replace(secret[0], "secret")
        report.note(f'{location}: the secret in "{key}" is the environment variable {variable}.')
    part.values[key], part.written[key] = plain, written


def _invent(part: _Part, key: str, location: Location, roles: set[Any], report: Report) -> None:
    """A value is made up only where it decides no row. Any other has to come from the environment, or be typed in."""
    word = _word(key.rpartition(".")[2]).lower()
    known = {"current_catalog": part.pipeline.catalog, "current_schema": part.schema}
    if known.get(key) or (roles and "other" not in roles):
        value = known.get(key) or (
            f"landing/{word}" if "folder" in roles else part.schema if word == "schema" else word
        )
        part.values[key] = part.written[key] = value
        report.note(f'{location}: the settings have no "{key}", so dq.yaml gives it as {value}.')
    else:
        part.values[key], part.written[key] = "1" if roles == {"other"} else word, f"${{{_word(key).upper()}}}"
        fix = f"Give it under configuration: in dq.yaml, or set the environment variable {_word(key).upper()}."
        report.add(location, f'The settings have no "{key}".', fix)


def _places(used: Sequence[str], workspace: Workspace) -> dict[str, str]:
    """A key for each volume, mount or store. A bundle's own folder of data is read where it is."""
    paths: dict[str, str] = {}
    known = {re.sub(r"(?<=/)[^/]*\0.*", "", path, flags=re.DOTALL) for path in used if is_in_cloud(path)}
    for key in sorted(
        {prefix_of(path) for path in known if not workspace.local(path) and UNKNOWN not in path}, key=len
    ):
        # A store's name alone, or /Volumes, is left of a path whose other parts are not known.
        if not re.fullmatch(r"\w+:/*", key) and not (key.count("/") == 4 and Paths(paths).mapped(key)):
            paths[key] = _free(proposed_folder(key), paths)
    for path in known:
        if (own := workspace.local(path)) and own.exists() and not any(code_under(own)):
            paths[path.rstrip("/")] = own.resolve().as_posix()
    return paths


def _key_of(table: str) -> str | None:
    """Of a table whose own name is not known, its schema."""
    *catalog, schema, name = table.split(".")
    if UNKNOWN in schema or schema in RESERVED_SCHEMAS or "lakeflow_pipeline_events" in schema:
        return None
    if UNKNOWN in name:
        return f"{catalog[0]}.{schema}" if catalog and UNKNOWN not in catalog[0] else schema
    return table if catalog[1:] == [] and UNKNOWN not in table else f"{schema}.{name}"


def _free(place: str, paths: Mapping[str, str]) -> str:
    """No folder may be in another, whose files are read with its subfolders."""

    def is_taken(one: str) -> bool:
        return any(f"{a}/".startswith(f"{b}/") for other in paths.values() for a, b in ((one, other), (other, one)))

    top, first, *rest = place.split("/")
    choices = (
        "/".join([top, f"{first}_{number}" if number > 1 else first, *rest]) for number in range(1, len(paths) + 2)
    )
    return next(one for one in choices if not is_taken(one))


def _timezone(pipelines: Sequence[Pipeline], report: Report) -> str:
    zones = [pipeline.settings.group("configuration").text(TIME_ZONE) for pipeline in pipelines]
    chosen = next((str(zone) for zone in zones if zone and zone in zoneinfo.available_timezones()), "UTC")
    for zone in (one for one in zones if (one or "UTC") != chosen):
        report.add(
            zone.location, f"The project's time zone is {chosen}, and not {zone or 'UTC'}.", "See timezone in dq.yaml."
        )
    return chosen


def _of_pipelines(parts: Sequence[_Part], configurations: Sequence[Mapping[str, str]]) -> dict[str, Any]:
    """What all the pipelines have in common is the project's."""
    shared = {
        key: value for key, value in configurations[0].items() if all(one.get(key) == value for one in configurations)
    }
    own = {
        part.folder.name: {
            **({"default_schema": part.schema} if part.schema != parts[0].schema else {}),
            **({"configuration": rest} if (rest := {k: v for k, v in given.items() if k not in shared}) else {}),
        }
        for part, given in zip(parts, configurations, strict=True)
    }
    return {
        "default_schema": parts[0].schema,
        "configuration": shared,
        "pipelines": {k: v for k, v in own.items() if v},
    }


def _note_left_out(workspace: Workspace, copies: Copies, report: Report) -> None:
    taken = set(copies.files.values())
    left = dict.fromkeys(
        file
        for one in workspace.pipelines
        if one.sources
        for file in code_under(one.root)
        if file.resolve() not in taken
    )
    if left:
        names = [file.name for file in left]
        more = f" and {len(names) - 10:,} more" if names[10:] else ""
        report.note(f"No pipeline runs or imports these, so they are not copied: {', '.join(names[:10])}{more}")


def _as_yaml(settings: Mapping[str, Any]) -> str:
    given = {key: value for key, value in settings.items() if value and (key, value) != ("timezone", "UTC")}
    return yaml.safe_dump(given, sort_keys=False, allow_unicode=True, width=1000)


def _escaped(value: str) -> str:
    return value.replace("${", "$${")


def _word(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_") or "x"
