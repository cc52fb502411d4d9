"""The pipelines that a bundle, a file of settings or a folder has."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from dq_assets.declare.yaml.config import PLAIN_NAME
from dq_assets.errors import Location, ProjectError
from dq_assets.examples.from_pipeline.bundles import FILES, read_bundle, unfilled
from dq_assets.examples.from_pipeline.code_files import ENDINGS, code_under, declares, declaring, is_aside
from dq_assets.examples.from_pipeline.documents import Group, Text, read_settings
from dq_assets.examples.from_pipeline.findings import Report

_SETTINGS = ("databricks.yml", "databricks.yaml", "spark-pipeline.yml", "spark-pipeline.yaml")
_LARGEST_SETTINGS = 1 << 20
_IS_SETTINGS = re.compile(
    rb'^(?:bundle|resources|libraries|definitions) *:|"libraries"\s*:\s*\[\s*\{\s*"(?:notebook|file|glob)"',
    re.MULTILINE,
)
_CARRIED = (
    *("name", "libraries", "definitions", "root_path", "catalog", "schema", "target", "database", "configuration"),
    *("parameters", "continuous", "notifications", "environment"),
)
OF_WORKSPACE = (
    *("id", "clusters", "serverless", "photon", "channel", "edition", "development", "storage", "tags", "permissions"),
    *("run_as", "budget_policy_id", "usage_policy_id", "deployment", "pipeline_type", "data_sampling", "lifecycle"),
    "allow_duplicate_names",
)
_OTHER_KEYS = {
    "event_log": "Declare a view of that name over event_log(...).",
    "trigger": "Give a cron line as schedule in dq.yaml.",
    "ingestion_definition": "Have the source exported as files or a Delta table, and read that.",
}


@dataclass
class Pipeline:
    key: str
    """What a job calls it."""
    root: Path
    """The folder that its modules are imported from."""
    sources: list[Path]
    settings: Group
    catalog: str = ""
    schema: str = ""
    configuration: dict[str, Text] = field(default_factory=dict)


@dataclass(frozen=True)
class Workspace:
    name: str
    folder: Path
    """That of the settings or the code."""
    pipelines: list[Pipeline]
    jobs: Group

    def local(self, path: str) -> Path | None:
        """A path in a workspace, if it is that of the bundle's own files."""
        _, found, rest = path.partition(FILES)
        return self.folder / rest.lstrip("/") if found and rest[:1] in ("", "/") else None


def is_pipeline(source: Path) -> bool:
    """As opposed to files of data, or a contract."""
    if source.is_dir():
        return any((source / name).is_file() for name in _SETTINGS) or any(map(declares, code_under(source)))
    if source.suffix.lower() in (".yml", ".yaml", ".json") and source.is_file():
        is_small = source.stat().st_size < _LARGEST_SETTINGS
        return source.name in _SETTINGS or (is_small and bool(_IS_SETTINGS.search(source.read_bytes())))
    return source.suffix.lower() in ENDINGS and source.is_file()


def read_workspace(source: Path, report: Report) -> Workspace:
    source = next((source / name for name in _SETTINGS if (source / name).is_file()), source)
    folder, nothing = source if source.is_dir() else source.parent, Group(Location(source.as_posix(), 0))
    if source.is_dir() or source.suffix.lower() in ENDINGS:
        sources = declaring(source) if source.is_dir() else [source]
        return Workspace("", folder, [Pipeline("pipeline", folder, sources, nothing)], nothing)
    given = read_settings(source)
    if given.keys().isdisjoint({"bundle", "resources", "include"}):
        given = given.group("spec") or given
        workspace, listed = Workspace(given.text("name"), folder, [], nothing), {"pipeline": given}
    else:
        bundle = read_bundle(source, report)
        resources = bundle.group("resources")
        workspace = Workspace(bundle.group("bundle").text("name"), folder, [], resources.group("jobs"))
        listed = {str(key): resources.group("pipelines", key) for key in resources.group("pipelines")}
        for kind in (one for one in resources if one not in ("pipelines", "jobs", "schemas", "volumes", "catalogs")):
            report.add(kind.location, f'The bundle\'s "{kind}" are not carried over.', "Keep them on Databricks.")
    workspace.pipelines.extend(_pipeline(key, settings, workspace, report) for key, settings in listed.items())
    if not any(pipeline.sources for pipeline in workspace.pipelines):
        found = "".join(f"\n{finding}" for finding in report.findings)
        fix = "Name the folder that has the pipeline's code."
        raise ProjectError(f"{source} has no pipeline with a file of code here.{found}{found and chr(10)}", fix=fix)
    return workspace


def _pipeline(key: str, given: Group, workspace: Workspace, report: Report) -> Pipeline:
    sources = [file for path in _libraries(given, report) for file in _files_at(path, workspace, report)]
    root = _found(given.text("root_path"), workspace) if given.text("root_path") else None
    if root is None or not root.is_dir():
        root = Path(os.path.commonpath([file.absolute().parent for file in sources] or [workspace.folder]))
    pipeline = Pipeline(key, root, list(dict.fromkeys(sources)), given, given.text("catalog").lower())
    pipeline.catalog = "" if unfilled(pipeline.catalog) else pipeline.catalog
    if schema := given.text("schema") or given.text("target") or given.text("database"):
        pipeline.schema = re.sub(r"[^a-z0-9_]+", "_", re.sub(r"\$\{(?:\w+\.)*", "", schema.lower())).strip("_")
        pipeline.schema = pipeline.schema if PLAIN_NAME.fullmatch(pipeline.schema) else f"s_{pipeline.schema}"
        if pipeline.schema != schema.lower():
            problem = f'The schema "{schema}" has no value here, or cannot name a folder, and is "{pipeline.schema}".'
            report.add(schema.location, problem, "To choose another, edit default_schema in dq.yaml.")
    for section in (given.group("configuration"), given.group("parameters")):
        pipeline.configuration |= {str(name): section.text(name) for name in section}
    if given.is_true("continuous"):
        report.note(f'The pipeline "{given.text("name") or key}" is continuous. Keep it so with: dq run --continuous')
    if packages := [one for one in given.group("environment").texts("dependencies") if FILES not in one]:
        report.note(f"Install what the pipeline depends on, beside dq: {', '.join(packages)}")
    for other in (one for one in given if one not in (*_CARRIED, *OF_WORKSPACE) and given[one]):
        report.add(other.location, f'The pipeline\'s "{other}" is not carried over.', _OTHER_KEYS.get(other))
    return pipeline


def _libraries(given: Group, report: Report) -> Iterator[Text]:
    for library in (*given.groups("libraries"), *given.groups("definitions")):
        paths = [
            library.group(kind).text(key) for kind, key in (("notebook", "path"), ("file", "path"), ("glob", "include"))
        ]
        if not any(paths):
            problem = f"A library of the kind {', '.join(library)} is not carried over."
            report.add(library.location, problem, "If it is a Python package, install it beside dq.")
        yield from filter(None, paths)


def _files_at(path: Text, workspace: Workspace, report: Report) -> list[Path]:
    start, pattern = re.fullmatch(r"(.*?)((?:(?<=/)|^)[^/]*[*?].*)?", path, re.DOTALL).groups()  # type: ignore[union-attr]
    found = _found(Text.at(path.location, start), workspace)
    if found and found.is_dir():
        matches = set(found.glob(re.sub(r"\*\*$", "**/*", pattern or "**")))
        files = [file for file in code_under(found) if file in matches]
        files = [file for file in files if declares(file) or not is_aside(file.relative_to(found))]
    else:
        files = [found] if found and found.suffix.lower() in ENDINGS else []
    if not files:
        report.add(path.location, f"There is no Python or SQL at {path}.", "Copy it into the project's pipelines/.")
    return files


def _found(path: Text, workspace: Workspace) -> Path | None:
    """A notebook's path may lack its ending. One in a workspace is sought by its last parts, from the settings up."""
    folder, parts = Path(path.location.path).parent, Path(path).parts
    if own := workspace.local(path):
        places = [own]
    elif not path.startswith("/"):
        places = [folder / path]
    else:
        starts = [folder, folder / "..", folder / "../.."]
        places = [start.joinpath(*parts[at:]) for at in range(1, len(parts)) for start in starts]
    named = (Path(os.path.normpath(f"{place}{ending}")) for place in places for ending in (*ENDINGS, ""))
    return next(filter(Path.exists, named), None)
