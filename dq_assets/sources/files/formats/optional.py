"""Readers whose libraries are slow to import, or are installed only on request."""

import importlib
from typing import Any

from dq_assets.errors import Refused


def optional_module(name: str, extra: str) -> Any:
    try:
        return importlib.import_module(f"dq_assets.sources.files.formats.{name}")
    except ModuleNotFoundError as error:
        fix = f'In the folder of dq-assets, run: pip install ".[{extra}]"'
        raise Refused(f"reading it takes the library {error.name}, which is not installed. {fix}") from error
