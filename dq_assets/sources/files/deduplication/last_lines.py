"""A file's last line that had no end: whether it can be taken, and what becomes of it if the file goes."""

from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa

from dq_assets.sources.files.delivery import FileDelivery
from dq_assets.sources.files.listing import LandedFile
from dq_assets.sources.history import (
    APPENDED,
    HEIRS,
    INCOMPLETE,
    LEFT_OUT,
    RESTATES,
    SNAPSHOT,
    UNCHANGED,
    WHILE_RECALLED,
    WITHDRAWS,
    History,
    Origin,
    Record,
)
from dq_assets.sources.rows import BadLine, Chunk, Reader
from dq_assets.spec.files import Files
from dq_assets.spec.sensitive import MASK
from dq_assets.storage.half_written_lines import WaitingLines
from dq_assets.storage.id_sets import IdSet

_OF_ONE_LOAD = (
    "waiting_text",
    "arrival",
    RESTATES,
    SNAPSHOT,
    WITHDRAWS,
    APPENDED,
    UNCHANGED,
    HEIRS,
    WHILE_RECALLED,
    INCOMPLETE,
)
"""The facts that the next load of a file does not take over."""


def may_finish(file: LandedFile, load: Record, history: History, options: Files) -> bool:
    """Whether a last line that was left waiting can be taken, although the file is as it was."""
    if options.growing or not (load.facts.get("tail") == "waiting" or "gone" in load.facts):
        return False
    if options.snapshot or history.is_recalled(load):
        return False
    return (options.growing is False or "open" in load.facts) and not file.is_being_written()


def abandoned_lines(
    history: History, present: Collection[Origin], root: Path, kept: WaitingLines
) -> Iterator[FileDelivery]:
    """A last line that was waiting for its end is held, once its file is gone."""
    for origin, load in history.last_loads.items():
        if "waiting_text" in load.facts and origin not in present and not history.is_recalled(load):
            reason = "its file was removed or replaced before the line had an end"
            text = load.facts["waiting_text"]
            line = BadLine(load.facts["next_line"], kept.text_of(load.sha256) if text == MASK else text, reason)
            chunk = Chunk(pa.record_batch([], pa.schema([])), pa.array([], pa.int64()), [line])
            facts = {key: value for key, value in load.facts.items() if key not in _OF_ONE_LOAD}
            file = LandedFile(load.path, load.size, load.modified_ns, path=root / load.path)
            reader = Reader(pa.schema([]), partial(iter, [chunk]), {**facts, "tail": "held", "gone": True})
            yield FileDelivery(file, reader, load.sha256, "grown", after=load)


def last_row_of(load: Record, history: History) -> IdSet:
    """The id of the row on its file's last line. One that was left out is another file's row, and stays."""
    parts = history.version_with(load)
    last = next((one for one in reversed(parts) if one.batch <= load.batch and one.ids), load)
    is_left_out = any(end == last.rows_in_file for _, end in last.facts.get(LEFT_OUT, {}).get("rows", ()))
    return IdSet() if is_left_out else IdSet.of(last.ids[-1:])
