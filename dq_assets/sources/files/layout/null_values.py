"""Reading a file with NULL in place of the texts that `null_values=` declares."""

from dataclasses import replace

from dq_assets.rules.null_values import nulled
from dq_assets.sources.rows import Reader
from dq_assets.spec.files import Files


def with_nulls(reader: Reader, options: Files) -> Reader:
    if not options.null_values:
        return reader
    return replace(reader, chunks=lambda: (replace(one, rows=nulled(one.rows, options)) for one in reader.chunks()))
