"""Turning what delta-rs raises into errors that name the table."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote

import pyarrow as pa
from deltalake.exceptions import DeltaError

from dq_assets.errors import StorageError
from dq_assets.spec.places import Place
from dq_assets.storage.s3.client import is_of_the_server, unavailable

# delta-rs has no class of error for these.
_LACKS = {
    r"Unsupported table features required: \[(.*?)\]": "the Delta feature {}",
    r"Unsupported: Feature '(.*?)' is not supported": "the Delta feature {}",
    r"when loading a (catalog-managed) table": "the Delta feature catalogManaged",
    r"Unsupported minimum ((?:reader|writer) version \d+)": "Delta {}",
    r"Unsupported Delta table type: '(.*?)'": "the column type {}",
}


class Unsupported(StorageError):
    """The table is sound, but has a feature or a property with which it cannot be read or written here."""

    code = "unsupported_table"


def folder_named(uri: Place | str) -> str:
    return unquote(uri.removeprefix("file://")).rstrip("/") if isinstance(uri, str) else str(uri)


def lacked_feature(error: BaseException) -> str | None:
    """What a sound table needs and delta-rs lacks, if that is what the error says."""
    for pattern, wording in _LACKS.items():
        if isinstance(error, DeltaError) and (found := re.search(pattern, str(error))):
            names = re.sub(r'Unknown\("(.*?)"\)', r"\1", found[1]).split(", ")
            return wording.format(" and ".join(sorted(name[:1].lower() + name[1:] for name in names)))
    return None


def unsupported(uri: Place | str, feature: str) -> Unsupported:
    return Unsupported(
        f"The Delta table {folder_named(uri)} is sound, but another writer has given it {feature}, which delta-rs "
        "does not support. Have that writer take it off again, as with ALTER TABLE ... DROP FEATURE in Spark."
    )


@contextmanager
def storage_errors(uri: Place | str) -> Iterator[None]:
    try:
        yield
    except (DeltaError, OSError, pa.ArrowException) as error:
        if is_of_the_server(error):
            raise unavailable(f"The Delta table {folder_named(uri)}", "used", error) from None
        if feature := lacked_feature(error):
            raise unsupported(uri, feature) from error
        raise StorageError(f"The Delta table {folder_named(uri)} could not be used: {error}") from error
