"""Making a new project from a data contract."""

import tempfile
from pathlib import Path

from dq_assets.examples.templates import refuse_taken, write_settings
from dq_assets.governance.contracts.importer import Import, import_contract


def project_from_contract(folder: Path, file: Path, name: str | None) -> Import:
    """It is tried in a scratch folder first, so that a mistake in the contract leaves no half of a project."""
    table = name and f"silver.{name}"
    with tempfile.TemporaryDirectory(prefix="dq-") as scratch:
        write_settings(Path(scratch), "starter", None)
        tried = import_contract(Path(scratch).resolve(), file, table, None, None, is_dry=True)
    refuse_taken(folder, [Path("dq.yaml"), *tried.files])
    folder.mkdir(parents=True, exist_ok=True)
    write_settings(folder, "starter", folder.resolve().name)
    return import_contract(folder.resolve(), file, table, None, None, is_dry=False)
