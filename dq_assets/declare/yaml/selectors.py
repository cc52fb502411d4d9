"""The tables and destinations that a task or an alert in dq.yaml names."""

from collections.abc import Collection, Sequence

from dq_assets.errors import Location, ProjectError, suggest
from dq_assets.spec.project import Project


def select_tables(
    project: Project, patterns: Sequence[str], location: Location | None, with_foreign: bool = False
) -> tuple[str, ...]:
    """Each pattern is a table, `schema.*`, `pipelines/FOLDER` or `*`. They come in the order in which they update.

    `with_foreign` takes in the monitored tables of other writers.
    """
    stored, chosen = list(project.monitors) if with_foreign else [table.name for table in project.stored], set()
    schemas = dict.fromkeys(name.partition(".")[0] for name in stored)
    for pattern in patterns:
        schema = pattern.lower().removesuffix(".*")
        if pattern == "*" or (pattern.endswith(".*") and schema in schemas):
            chosen |= {name for name in stored if pattern == "*" or name.startswith(f"{schema}.")}
        elif pattern.startswith("pipelines/"):
            chosen |= _of_folder(project, pattern.removeprefix("pipelines/").rstrip("/"), location)
        elif pattern.endswith(".*"):
            raise ProjectError(f'There is no schema "{schema}".', location, fix=suggest(schema, schemas, "schemas"))
        else:
            try:
                chosen.add(project.find_monitor(pattern).table if with_foreign else project.find(pattern).name)
            except ProjectError as error:
                whole = f'"{pattern}" is a schema. For its tables, write {schema}.*'
                raise ProjectError(whole if schema in schemas else str(error), location) from None
    return tuple(name for name in stored if name in chosen)


def _of_folder(project: Project, folder: str, location: Location | None) -> set[str]:
    """With the tables that are ingested for them."""
    waiting, found = [table for table in project.tables.values() if table.folder == folder], set[str]()
    if not waiting:
        folders = dict.fromkeys(f"pipelines/{table.folder}" for table in project.stored if table.folder)
        fix = suggest(f"pipelines/{folder}", folders, "folders")
        raise ProjectError(f"No table is declared in pipelines/{folder}.", location, fix=fix)
    while waiting:
        found.add((table := waiting.pop()).name)
        inputs = (project.tables[name] for name in table.reads if name in project.tables and name not in found)
        waiting += [one for one in inputs if one.folder is None]
    return found


def select_destinations(names: Sequence[str], known: Collection[str], location: Location) -> tuple[str, ...]:
    for name in names:
        if name not in known:
            # An address that was put here by mistake may be a secret.
            problem = "An address is no destination." if "/" in name else f'There is no destination "{name}".'
            hint = suggest(name, known, "destinations") if known else ""
            raise ProjectError(f'{problem} {hint} Declare one under "destinations".'.replace("  ", " "), location)
    return tuple(dict.fromkeys(names))
