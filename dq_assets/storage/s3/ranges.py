"""An object's bytes, fetched by ranges."""

import io
import os
from functools import lru_cache
from typing import Any

from dq_assets.storage.s3.client import attempts, client, requesting, unavailable

_BLOCK = 4 << 20


def get(bucket: str, key: str, **conditions: str) -> tuple[bytes, dict[str, Any]]:
    """The bytes and the answer. boto3 does not ask again when a connection breaks after the headers."""
    from botocore.exceptions import IncompleteReadError, ReadTimeoutError, ResponseStreamingError

    with requesting(f"s3://{bucket}/{key}", "read"):
        left = attempts()
        while True:
            answer = client().get_object(Bucket=bucket, Key=key, **conditions)
            try:
                return answer["Body"].read(), answer
            except (IncompleteReadError, ReadTimeoutError, ResponseStreamingError):
                if not (left := left - 1):
                    raise


class RangedReader(io.BufferedIOBase):
    """Of one version of an object. Once that is replaced, a read raises `Changed`, and never mixes the two."""

    def __init__(self, bucket: str, key: str, etag: str, size: int) -> None:
        self._object, self._size, self._at = (bucket, key, etag), size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._at

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        at = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._at, os.SEEK_END: self._size}[whence]
        if at < 0:
            raise OSError("a position before the start of the object")
        self._at = at
        return at

    def read(self, size: int | None = -1) -> bytes:
        end, parts = self._size if size is None or size < 0 else min(self._size, self._at + size), []
        while self._at < end:
            parts.append(self.read1(end - self._at))
        return b"".join(parts)

    def read1(self, size: int = -1) -> bytes:
        part = self._ahead(_BLOCK if size < 0 else size)
        self._at += len(part)
        return part

    def peek(self, size: int = 0) -> bytes:
        return self._ahead(io.DEFAULT_BUFFER_SIZE)

    def _ahead(self, most: int) -> bytes:
        if self._at >= self._size:
            return b""
        within = self._at % _BLOCK
        start = self._at - within
        return _block(*self._object, start, min(start + _BLOCK, self._size))[within : within + most]


@lru_cache(maxsize=8)
def _block(bucket: str, key: str, etag: str, start: int, end: int) -> bytes:
    """A file's beginning is read several times, to learn its format."""
    content, _ = get(bucket, key, IfMatch=etag, Range=f"bytes={start}-{end - 1}")
    if len(content) != end - start:
        raise unavailable(f"s3://{bucket}/{key}", "read", "the server did not give the range that was asked for")
    return content
