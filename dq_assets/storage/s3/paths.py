"""The address of an object or a prefix, with those methods of `pathlib.Path` that make sense for one.

No path library is as safe: cloudpathlib creates an object with no condition and serves stale bytes from its cache, and
pyarrow.fs has no ETags, mixes two versions of an object in one read, and takes a gateway's 404 for a missing object.
universal_pathlib misses new objects unless its cache is off, and then makes a request for each listed object's size.
"""

import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, Literal, cast
from urllib.parse import quote

from dq_assets.storage.s3.client import Changed, client, requesting
from dq_assets.storage.s3.ranges import RangedReader, get

SCHEME = "s3://"
_BUCKET = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{1,253}[A-Za-z0-9]")


@dataclass(frozen=True)
class Stat:
    st_size: int
    st_mtime: float
    """In whole seconds, by the server's clock."""
    etag: str

    @property
    def st_mtime_ns(self) -> int:
        """The fraction comes from the ETag, so that an object which is replaced within a second has another time."""
        return int(self.st_mtime) * 10**9 + zlib.crc32(self.etag.strip('"').encode()) % 10**9


@dataclass(frozen=True)
class Fetched:
    content: bytes
    etag: str
    age: float
    """Seconds since it was written, give or take one, by the server's clock alone."""


@dataclass(frozen=True, order=True)
class S3Path:
    """One that came from a listing stands for the object as it was then, and `afresh` for whatever is there now."""

    bucket: str
    key: str = ""
    listed: Stat | Literal["folder"] | None = field(default=None, compare=False, repr=False)

    @classmethod
    def parse(cls, address: str) -> "S3Path":
        """Raises `ValueError`, with words that do not quote the address, as it may have a password."""
        bucket, _, key = address.removeprefix(SCHEME).partition("/")
        if not address.startswith(SCHEME) or not _BUCKET.fullmatch(bucket):
            raise ValueError("must be s3://BUCKET/PREFIX, with any server and keys in the AWS_ variables")
        if (key := key.rstrip("/")) and not {"", ".", ".."}.isdisjoint(key.split("/")):
            raise ValueError('must have no "//", "." or ".." after its bucket')
        return cls(bucket, key)

    def __str__(self) -> str:
        return f"{SCHEME}{self.bucket}/{self.key}".removesuffix("/")

    def __truediv__(self, name: str) -> "S3Path":
        return S3Path(self.bucket, f"{self._prefix}{name}".rstrip("/"))

    def joinpath(self, *names: str) -> "S3Path":
        return self / "/".join(names)

    def as_posix(self) -> str:
        return str(self)

    def as_uri(self) -> str:
        return f"{SCHEME}{self.bucket}/{quote(self.key, safe='/=')}"

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def parent(self) -> "S3Path":
        return S3Path(self.bucket, self.key.rpartition("/")[0])

    @property
    def parents(self) -> Sequence["S3Path"]:
        return (self.parent, *self.parent.parents) if self.key else ()

    def with_name(self, name: str) -> "S3Path":
        return self.parent / name

    def is_relative_to(self, other: object) -> bool:
        return isinstance(other, S3Path) and f"{self}/".startswith(f"{other}/")

    def relative_to(self, other: "S3Path") -> PurePosixPath:
        return PurePosixPath(f"{self.key}/".removeprefix(other._prefix))

    def afresh(self) -> "S3Path":
        return S3Path(self.bucket, self.key)

    def stat(self) -> Stat:
        if isinstance(self.listed, Stat):
            return self.listed
        try:
            with requesting(self, "read"):
                answer = client().head_object(Bucket=self.bucket, Key=self.key)
        except FileNotFoundError:
            # The answer to a GET says whether it is the server that has no such object.
            with requesting(self, "read"):
                answer = client().get_object(Bucket=self.bucket, Key=self.key)
                answer["Body"].close()
        return _stat(answer, answer["ContentLength"])

    def is_file(self) -> bool:
        with suppress(FileNotFoundError):
            return bool(self.key and self.listed != "folder" and self.stat())
        return False

    def is_dir(self) -> bool:
        """Whether any object is beneath it."""
        if self.listed:
            return self.listed == "folder"
        return any(page.get("Contents") for page in self._pages(PaginationConfig={"MaxItems": 1, "PageSize": 1}))

    def is_symlink(self) -> bool:
        return False

    def exists(self) -> bool:
        return self.is_file() or self.is_dir()

    def iterdir(self) -> Iterator["S3Path"]:
        """Nothing, where there is no such folder."""
        for page in self._pages(Delimiter="/"):
            yield from self._objects(page)
            yield from (S3Path(self.bucket, one["Prefix"][:-1], "folder") for one in page.get("CommonPrefixes", ()))

    def objects(self, beginning: str = "", after: str = "") -> Iterator["S3Path"]:
        """All beneath it, in the order of their keys. Both arguments are compared with the rest of a key."""
        for page in self._pages(beginning, **({"StartAfter": self._prefix + after} if after else {})):
            yield from self._objects(page)

    def glob(self, pattern: str) -> Iterator["S3Path"]:
        """There is no `**`."""
        first, _, rest = pattern.partition("/")
        for entry in (entry for entry in self.iterdir() if fnmatchcase(entry.name, first)):
            yield from (entry.glob(rest) if entry.is_dir() else ()) if rest else [entry]

    def rglob(self, pattern: str) -> Iterator["S3Path"]:
        """Objects only, by their names."""
        return (one for one in self.objects() if fnmatchcase(one.name, pattern))

    def open(self, mode: Literal["rb"]) -> BinaryIO:
        stat = self.stat()
        return cast(BinaryIO, RangedReader(self.bucket, self.key, stat.etag, stat.st_size))

    def read_bytes(self) -> bytes:
        return get(self.bucket, self.key)[0]

    def read_text(self) -> str:
        return self.read_bytes().decode()

    def fetch(self) -> Fetched | None:
        from email.utils import parsedate_to_datetime

        try:
            content, answer = get(self.bucket, self.key)
        except FileNotFoundError:
            return None
        date = answer["ResponseMetadata"]["HTTPHeaders"].get("date")
        age = (parsedate_to_datetime(date) - answer["LastModified"]).total_seconds() if date else 0.0
        return Fetched(content, answer["ETag"], age)

    def write_bytes(self, content: bytes) -> None:
        self._put(content)

    def write_text(self, text: str) -> None:
        self._put(text.encode())

    def swap(self, etag: str | None, content: bytes) -> str | None:
        """Writes only over that ETag or, with none, where there is no object. Gives the new ETag, if it wrote.

        It may have written although it gives none: when an answer is lost, the request is sent again, and refused.
        """
        with suppress(Changed, FileNotFoundError):
            return self._put(content, **({"IfMatch": etag} if etag else {"IfNoneMatch": "*"}))
        return None

    def unlink(self, missing_ok: bool = True) -> None:
        """S3 does not say whether there was anything to delete."""
        with suppress(FileNotFoundError), requesting(self, "deleted"):
            client().delete_object(Bucket=self.bucket, Key=self.key)

    def upload(self, file: Path) -> None:
        with requesting(self, "written"):
            client().upload_file(str(file), self.bucket, self.key)

    def download(self, file: Path) -> None:
        with requesting(self, "read"):
            client().download_file(self.bucket, self.key, str(file))

    def copy_to(self, target: "S3Path") -> None:
        """On the server, and in parts if it is large."""
        from boto3.s3.transfer import TransferConfig

        parts = TransferConfig(multipart_threshold=128 << 20, multipart_chunksize=128 << 20)
        with requesting(self, f"copied to {target}"):
            client().copy({"Bucket": self.bucket, "Key": self.key}, target.bucket, target.key, Config=parts)

    @property
    def _prefix(self) -> str:
        return f"{self.key}/" if self.key else ""

    def _put(self, content: bytes, **conditions: str) -> str:
        with requesting(self, "written"):
            return str(client().put_object(Bucket=self.bucket, Key=self.key, Body=content, **conditions)["ETag"])

    def _pages(self, beginning: str = "", **how: Any) -> Iterator[dict[str, Any]]:
        with requesting(self, "listed"):
            pages = client().get_paginator("list_objects_v2")
            yield from pages.paginate(Bucket=self.bucket, Prefix=self._prefix + beginning, **how)

    def _objects(self, page: dict[str, Any]) -> Iterator["S3Path"]:
        """Less the empty ones that consoles make to stand for folders."""
        found = (one for one in page.get("Contents") or () if not one["Key"].endswith("/"))
        return (S3Path(self.bucket, one["Key"], _stat(one, one["Size"])) for one in found)


def _stat(described: dict[str, Any], size: int) -> Stat:
    modified: datetime = described["LastModified"]
    return Stat(size, int(modified.timestamp()), described["ETag"])
