"""Importing Spark Connect's client, which looks at the process as it loads."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing_pyspark() -> Iterator[None]:
    """Under `python -c`, as Dagster's processes run, PySpark takes it that its doctests are running, and exits."""
    main = vars(sys.modules["__main__"])
    has_none = "__file__" not in main
    main.setdefault("__file__", __file__)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)
            yield
    finally:
        if has_none:
            main.pop("__file__", None)
