"""A Spark Connect session, and what its failures mean."""

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from dq_assets.errors import WITHHELD, BadValue, DataError, DqError, Location, ProjectError, StorageError
from dq_assets.spec.engines import shown
from dq_assets.sql.compiler import WAY_OUT
from dq_assets.sql.dataframes.imports import importing_pyspark
from dq_assets.sql.parse.parser import Subject
from dq_assets.sql.spark.writer import RAISED

_SETTINGS = {
    "spark.sql.ansi.enabled": "true",
    "spark.sql.caseSensitive": "false",
    "spark.sql.variable.substitute": "false",
    "spark.sql.parser.escapedStringLiterals": "false",
    "spark.sql.timestampType": "TIMESTAMP_LTZ",
    "spark.sql.decimalOperations.allowPrecisionLoss": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.parquet.writeLegacyFormat": "false",
    **{f"spark.sql.parquet.datetimeRebaseModeIn{way}": "CORRECTED" for way in ("Read", "Write")},
}
"""Whatever the cluster's own are, these keep values as they are."""
_RETRIES, _LONGEST_PAUSE_MS = 4, 2000
_OF_A_VALUE = re.compile("overflow|cast error|cannot cast|out of range|too large|ARITHMETIC|CAST_|VALUE_OUT", re.I)
_OF_THE_MACHINE = re.compile(
    r"object ?store|IO ?(error|Exception)|os error|PATH_NOT_FOUND|FAILED_READ_FILE|memory|exhausted|transport|worker"
    r"|status: |session|operation not found|_dq_view_\d+.? (cannot be|not) found|not found: .*_dq_view_",
    re.I,
)


class Unreachable(StorageError):
    """The cluster did not answer."""

    code = "cluster_unreachable"


def verify_installed(address: str, location: Location | None) -> None:
    if find_spec("pyspark") is None:
        raise ProjectError(
            f"The engine {shown(address)} needs the Spark Connect client.",
            location,
            fix='Install dq-assets with its extra: pip install ".[spark]"',
        )


def connect(address: str, timezone: str) -> Any:
    """A session of our own, which is not the default one of the user's code."""
    with explaining(address, Subject("Its settings", None), redacted=False):
        with importing_pyspark():
            from pyspark.sql.connect.client.retries import DefaultPolicy
            from pyspark.sql.connect.session import SparkSession

        # They would print a failed query's whole plan, with values, beside our message.
        for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger", "pyspark.sql.connect.logging"):
            logging.getLogger(name).disabled = True
        session = SparkSession(connection=address)
        try:
            # By default it tries for ten minutes, and the table's lock would be held for as long.
            session.client.set_retry_policies([DefaultPolicy(max_retries=_RETRIES, max_backoff=_LONGEST_PAUSE_MS)])
            for name, value in {**_SETTINGS, "spark.sql.session.timeZone": timezone}.items():
                session.conf.set(name, value)
        except BaseException:
            disconnect(session)
            raise
        return session


def disconnect(session: Any) -> None:
    """Releasing the session also ends what it still runs."""
    with warnings.catch_warnings(action="ignore"):
        session.client.set_retry_policies([])
        session.stop()


@contextmanager
def explaining(address: str, subject: Subject, redacted: bool) -> Iterator[None]:
    with warnings.catch_warnings(action="ignore"):
        from grpc import RpcError
        from pyspark.errors import PySparkException

        try:
            yield
        except (PySparkException, RpcError) as error:
            raise _explained(error, address, subject, redacted) from (None if redacted else error)


def _explained(error: Exception, address: str, subject: Subject, redacted: bool) -> DqError:
    whole, engine = str(error), shown(address)
    if raised := re.search(f"{re.escape(RAISED)}(.*?)(?: SQLSTATE|\\n|$)", whole):
        return _stopped(subject, WITHHELD if redacted else raised[1][:300])
    if status := re.search(r"StatusCode\.(UNAVAILABLE|UNAUTHENTICATED|PERMISSION_DENIED|CANCELLED)|RETRIES_EX", whole):
        is_refused = status[1] in ("UNAUTHENTICATED", "PERMISSION_DENIED")
        problem = "refused this client. Check its token" if is_refused else "did not answer. Start it"
        return Unreachable(
            f"The engine {engine} {problem}, or correct the address, and run again.", fix="No row is lost."
        )
    message = " ".join(re.split(r"\n\n|\n==|;\n| SQLSTATE", whole)[0].split())[:400].rstrip(". ")
    is_unplanned = re.search("Error during planning|not implemented|does not support|^invalid argument:", message)
    if _OF_A_VALUE.search(message) and not is_unplanned:
        return _stopped(subject, WITHHELD if redacted else message)
    is_analysis = type(error).__name__ in ("AnalysisException", "ParseException", "UnsupportedOperationException")
    said = WITHHELD if redacted else message
    if (is_analysis or is_unplanned) and not _OF_THE_MACHINE.search(message):
        return subject.error(f"cannot run on {engine}: {said}.", fix=WAY_OUT)
    look = "see the cluster's log"
    if "a different attempt" in message:
        look = "Sail tried a task again, which hides why it failed. Start it with SAIL_CLUSTER__TASK_MAX_ATTEMPTS=1"
    problem = f"{subject.label} failed on {engine}: {said}. No row is lost: {look}, and run again."
    return StorageError(problem, subject.location)


def _stopped(subject: Subject, cause: str) -> DataError:
    fix = (
        "Use try_cast or try_divide there, or leave the cast to the table's schema, which holds such a row and goes on."
    )
    return BadValue(subject.label, cause, subject.location, fix)
