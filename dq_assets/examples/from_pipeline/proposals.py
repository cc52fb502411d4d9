"""The lines of `paths:` for what a pipeline reads."""

import re
from collections.abc import Iterable, Mapping, Sequence

from dq_assets.declare.names import RESERVED_SCHEMAS
from dq_assets.declare.paths import is_in_cloud, prefix_of, proposed_folder
from dq_assets.examples.from_pipeline.code_files import code_under
from dq_assets.examples.from_pipeline.needs import UNKNOWN, Needs
from dq_assets.examples.from_pipeline.pipelines import Workspace


def for_paths(used: Iterable[str], workspace: Workspace) -> dict[str, str]:
    """A key for each volume, mount or store. A bundle's own folder of data is read where it is."""
    starts = {re.sub(rf"(?s)(?<=/)[^/]*{UNKNOWN}.*", "", path) for path in used if is_in_cloud(path)}
    paths: dict[str, str] = {}
    for key in sorted({prefix_of(path) for path in starts if not workspace.local(path)}):
        # Of a path whose bucket is not known, only the scheme is left.
        if not re.fullmatch(r"\w+:/*", key) or key == "dbfs:/":
            paths[key] = _free(proposed_folder(key), paths)
    for path in sorted(starts):
        if (own := workspace.local(path)) and own.exists() and not any(code_under(own)):
            paths[path.rstrip("/")] = own.resolve().as_posix()
    return paths


def with_tables(paths: Mapping[str, str], tables: Sequence[str], needs: Needs) -> dict[str, str]:
    """A table whose own name is not known gets the key of its schema, unless the pipelines write there."""
    found, own_schemas = dict(paths), {name.split(".")[-2] for name in needs.declared}
    for table in tables:
        *catalogs, schema, name = table.split(".")
        is_ours = (
            schema in RESERVED_SCHEMAS or "pipeline_events" in schema or (UNKNOWN in name and schema in own_schemas)
        )
        if is_ours or UNKNOWN in schema or any(other.endswith(f".{table}") for other in tables):
            continue
        key = ".".join(part for part in (*catalogs[-1:], schema, name) if UNKNOWN not in part)
        found[key] = found.get(key) or _free(proposed_folder(key), found)
    return found


def _free(place: str, paths: Mapping[str, str]) -> str:
    """No folder may be in another, whose files are read with its subfolders."""

    def is_taken(one: str) -> bool:
        return any(f"{a}/".startswith(f"{b}/") for other in paths.values() for a, b in ((one, other), (other, one)))

    top, first, *rest = place.split("/")
    firsts = (first, *(f"{first}_{number}" for number in range(2, len(paths) + 2)))
    return next(one for name in firsts if not is_taken(one := "/".join([top, name, *rest])))
