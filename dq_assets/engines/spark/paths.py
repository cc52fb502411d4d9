"""How a cluster wants the lake's paths written, which is found by having it read a file that was just put there."""

import math
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pyarrow as pa

from dq_assets.engines.spark.connection import Unreachable, explaining
from dq_assets.errors import DqError, StorageError
from dq_assets.spec.engines import shown
from dq_assets.spec.places import Place
from dq_assets.sql.parse.parser import Subject
from dq_assets.storage.delta.external_files import write_parquet


@dataclass(frozen=True)
class Spelling:
    scheme: str
    is_url: bool
    """Sail takes a URL. Spark takes the path as it is, and reads it as a glob."""
    keeps_nan: bool = True
    """Parquet's bounds leave NaN out. Where the two are equal, Sail by default takes that for every row's value."""

    def to_write(self, place: Place) -> str:
        path = str(place) if isinstance(place, Path) else str(place).partition("://")[2]
        return f"{self.scheme}://{quote(path, safe='/=') if self.is_url else path}"

    def to_read(self, place: Place) -> str:
        return re.sub(r"[{}*?\[\]\\]", r"\\\g<0>", self.to_write(place))


def find_spelling(address: str, session: Any, folder: Place) -> Spelling:
    """Raises if the cluster cannot read the folder."""
    write_parquet(probe := folder / "a %41 #" / "probe.parquet", pa.table({"a": [math.nan, 1.0]}))
    causes = []
    for scheme in ["file"] if isinstance(folder, Path) else ["s3", "s3a"]:
        for spelling in (Spelling(scheme, is_url=False), Spelling(scheme, is_url=True)):
            try:
                with explaining(address, Subject("Reading a file", None), redacted=False):
                    read = session.read.schema("a DOUBLE").parquet(spelling.to_read(probe)).toArrow()[0].to_pylist()
                if len(read) == 2:
                    return replace(spelling, keeps_nan=any(map(math.isnan, read)))
            except Unreachable:
                raise
            except DqError as error:
                causes.append(" ".join(str(error.__cause__).partition("\n\n")[0].split())[:600])
    fix = "Mount it there at the same path, or keep it on S3" if isinstance(folder, Path) else "Give it S3 settings too"
    if any("scheme is not allowed" in cause for cause in causes):
        fix = "For an http endpoint, start Sail with AWS_ALLOW_HTTP=true"
    said = f" It said: {causes[-1]}" if causes else ""
    raise StorageError(
        f"The engine {shown(address)} cannot read {folder.parent.parent}.", fix=f"{fix}, and run again.{said}"
    )
