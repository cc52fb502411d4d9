"""The Dagster instance that a project's runs are recorded in."""

import os
import re
from pathlib import Path

from dagster import DagsterInstance
from filelock import FileLock

from dq_assets.errors import ProjectError

SETTINGS = """\
telemetry:
  enabled: false
nux:
  enabled: false
"""
# Capturing a step's output would take the terminal from the progress display.
_NO_CAPTURE = {"module": "dagster._core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"}


def home_folder(root: Path) -> Path:
    return Path(os.environ.get("DAGSTER_HOME") or root / "dagster_home").expanduser().resolve()


def dagster_home(root: Path) -> Path:
    """DAGSTER_HOME or else the project's own folder, made on first use with telemetry off."""
    home = home_folder(root)
    if home.is_file():
        raise ProjectError(f"DAGSTER_HOME is {home}, which is a file. Point it at a folder, or unset it.")
    if odd := re.search(r"\?|%[0-9A-Fa-f]{2}", str(home)):
        raise ProjectError(
            f'Dagster cannot keep its runs in {home}, a path with "{odd[0]}". Set DAGSTER_HOME to another.'
        )
    home.mkdir(parents=True, exist_ok=True)
    with FileLock(home / ".dq.lock"):
        if not (home / "dagster.yaml").exists():
            (home / "dagster.yaml").write_text(SETTINGS)
    return home


def open_instance(root: Path) -> DagsterInstance:
    home = dagster_home(root)
    # Two processes that create the instance's databases at once trip over each other.
    with FileLock(home / ".dq.lock"):
        instance = DagsterInstance.local_temp(str(home), overrides={"compute_logs": _NO_CAPTURE})
        _ = instance.run_storage, instance.event_log_storage, instance.schedule_storage
    return instance
