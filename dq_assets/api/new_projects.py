"""`dq.init` and `dq.demo`, which make projects."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dq_assets.api.context import Progress, public

if TYPE_CHECKING:
    from dq_assets.api import results


@public
def init(
    folder: str | os.PathLike[str],
    *,
    example: str | None = None,
    source: str | os.PathLike[str] | None = None,
    name: str | None = None,
    on_progress: Progress | None = None,
    **reading: Any,
) -> results.InitResult:
    """Makes a new project: from an example, or with types and rules that fit your own files. It replaces no file.

    Args:
        folder: Where to put it.
        example: "starter", which is the default, "orders", "retail", "claims" or "lakeflow".
        source: In place of `example`, your own file, folder or glob, a data contract, or a Lakeflow pipeline:
            its databricks.yml, its settings or its folder.
        name: For the table that `source` makes.
        on_progress: Called with the name of a table, and with what is happening to it.
        **reading: How the files of `source` are read, as `dq.ingest` takes that. It is written into the project.

    Returns:
        The files that were written, and what was learnt from `source`.

    Raises:
        ProjectError: A file is in the way, the arguments do not go together, or `source` cannot be read.
    """
    from dq_assets.examples.new_project import new_project

    return new_project(Path(folder), example, None if source is None else Path(source), name, reading, on_progress)


@public
def demo(
    folder: str | os.PathLike[str] = "data/demo",
    *,
    on_step: Callable[[results.DemoStep], None] | None = None,
    on_progress: Progress | None = None,
) -> results.DemoResult:
    """Makes a project in which a bad batch is held, fixed and replayed, and the monitors catch a thin one.

    Args:
        folder: Where to put it. An earlier demo there is taken back to its start.
        on_step: Called after each step of the story.
        on_progress: Called with the name of a table, and with what is happening to it.

    Returns:
        Each step with its result, and the project's report.

    Raises:
        ProjectError: The folder is not empty, and is not an earlier demo.
    """
    from dq_assets.api.demo import tell_story

    return tell_story(Path(folder), on_step, on_progress)
