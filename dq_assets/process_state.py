"""Settings of the whole process that libraries change, or need changed, while dq-assets is at work.

The process may be a notebook or a server, so they are put back afterwards. Threads share them, so that is done when
the last thread has finished.
"""

import logging
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_SET_BY_PANDERA = ("SPARK_LOCAL_IP", "PYARROW_IGNORE_TIMEZONE")
_LOGGERS = ("sqlglot", "dagster", "SQLQueryContextLogger", "DataFrameQueryContextLogger", "pyspark.sql.connect.logging")


class ProcessState:
    """A context manager that can be entered again, from any thread."""

    def __init__(self) -> None:
        self._lock, self._users, self._undo = threading.Lock(), 0, ExitStack()

    @property
    def is_borrowed(self) -> bool:
        return self._users > 0

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            if self._users == 1:
                self._save()
                _adjust()

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._undo.close()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For a wait with no end, during which other threads must still be able to be the last to finish."""
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()

    def _save(self) -> None:
        self._undo.enter_context(warnings.catch_warnings())
        self._undo.callback(_restore_loggers, _logger_settings())
        for name in _SET_BY_PANDERA:
            if name not in os.environ:
                self._undo.callback(os.environ.pop, name, None)


def _adjust() -> None:
    # Pandera imports PySpark wherever that is installed. Nothing here gives it a pandas frame.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)
    # Dagster cannot shut its own, unused, event loop down in a thread that runs another, as a notebook's does.
    warnings.filterwarnings("ignore", "coroutine 'BaseEventLoop.shutdown_asyncgens' was never", RuntimeWarning)
    # What sqlglot would only log, dq-assets raises.
    logging.getLogger("sqlglot").setLevel(logging.ERROR)


def _logger_settings() -> dict[str, tuple[int, bool]]:
    """Asking for a logger makes it, and PySpark has to make its own, which are of another class."""
    known = [name for name in _LOGGERS if name in logging.root.manager.loggerDict]
    return {name: (logging.getLogger(name).level, logging.getLogger(name).disabled) for name in known}


def _restore_loggers(before: dict[str, tuple[int, bool]]) -> None:
    for name in _logger_settings():
        logger = logging.getLogger(name)
        level, logger.disabled = before.get(name, (logging.NOTSET, False))
        logger.setLevel(level)


borrowed_process = ProcessState()
