"""Some rows of a file or a sheet as they parse, before any is set aside as no data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from dq_assets.sources.files.layout.cells import Row
from dq_assets.sources.files.limits import MIB
from dq_assets.sources.rows import BadLine

FOOT = 6
"""How many of the last rows may be totals, and what follows them."""
NEAR = 200
"""How many rows at each end of a file are in view at once."""


@dataclass(frozen=True)
class Block:
    rows: pa.RecordBatch
    texts: pa.Array
    """Each as written. A sheet gives none, and its rows are held with tabs between their cells."""
    numbers: np.ndarray
    after_blank: np.ndarray
    bad_lines: Sequence[BadLine] = ()
    flaws: dict[int, str] = field(default_factory=dict)
    """By line, why a row is to be held in any case. It still counts towards the totals."""
    details: dict[str, Any] = field(default_factory=dict)
    likely_cells: dict[int, list[str]] = field(default_factory=dict)
    """Of the bad lines that are rows but for a quote. They count towards the totals too."""

    def then(self, more: "Block") -> "Block":
        return Block(
            pa.concat_batches([self.rows, more.rows]),
            pa.concat_arrays([self.texts, more.texts]),
            np.concatenate([self.numbers, more.numbers]),
            np.concatenate([self.after_blank, more.after_blank]),
            [*self.bad_lines, *more.bad_lines],
            self.flaws | more.flaws,
            self.details | more.details,
            self.likely_cells | more.likely_cells,
        )

    @property
    def is_small(self) -> bool:
        return len(self.numbers) < NEAR and len(self.bad_lines) < 50 * NEAR and self.rows.nbytes < 8 * MIB

    def some(self, start: int, end: int) -> list[Row]:
        return [
            Row(at, list(cells)) for at, cells in enumerate(zip(*self.cells(start, end), strict=True), max(start, 0))
        ]

    def cells(self, start: int, end: int) -> list[list[str]]:
        """By column."""
        return [[cell or "" for cell in one.to_pylist()] for one in self.rows[max(start, 0) : max(end, 0)].columns]


def gathered(blocks: Iterator[Block]) -> Iterator[Block]:
    """None is small, unless it is the only one."""
    ready = gathering = None
    for block in blocks:
        gathering = gathering.then(block) if gathering else block
        if not gathering.is_small:
            yield from [ready] if ready else ()
            ready, gathering = gathering, None
    yield from [ready.then(gathering)] if ready and gathering else filter(None, [ready, gathering])
