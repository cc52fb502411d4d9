"""Turning what delta-rs raises into errors that name the table."""

from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote

import pyarrow as pa
from deltalake.exceptions import DeltaError

from dq_assets.errors import StorageError
from dq_assets.s3.client import is_of_the_server, unavailable
from dq_assets.spec.places import Place


def folder_named(uri: Place | str) -> str:
    return unquote(uri.removeprefix("file://")).rstrip("/") if isinstance(uri, str) else str(uri)


@contextmanager
def storage_errors(uri: Place | str) -> Iterator[None]:
    try:
        yield
    except (DeltaError, OSError, pa.ArrowException) as error:
        if is_of_the_server(error):
            raise unavailable(f"The Delta table {folder_named(uri)}", "used", error) from None
        raise StorageError(f"The Delta table {folder_named(uri)} could not be used: {error}") from error
