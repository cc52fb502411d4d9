"""Which of a flow's source rows are the first of their key, at the step of its query that drops duplicates."""

from collections.abc import Sequence
from dataclasses import replace

from dq_assets.engines.catalog import Catalog
from dq_assets.spec.tables import Table
from dq_assets.sql.inputs import LINEAGE
from dq_assets.storage.id_sets import IdSet


def firsts_and_duplicates(catalog: Catalog, table: Table, arrival: Sequence[str] = LINEAGE[:1]) -> tuple[IdSet, IdSet]:
    """Of the catalog's `increment`. The table has one flow, and `arrival` is SQL over the columns of `LINEAGE`.

    It reads only the columns that decide the keys. A row whose text does not convert counts as a first, to be held.
    """
    name = table.streams[0].deduplicated_in
    step = table if name == table.name else catalog.project.tables[str(name)]
    keys = replace(catalog, reader=table).output_of(step, True, step.named_columns, gives_keys=True)
    is_doubtful = f"({' OR '.join(one.flag for one in keys.unconverted) or 'false'})"
    partition = ", ".join([*(f"c{at}" for at in range(len(keys.schema))), is_doubtful])
    rank = f"row_number() OVER (PARTITION BY {partition} ORDER BY {', '.join(arrival)})"
    found = catalog.session.read(f"SELECT {LINEAGE[0]}, {rank} = 1 OR {is_doubtful} FROM ({keys.sql})", keys.subject)
    ids, is_first = found[0].to_numpy(), found[1].to_numpy()
    return IdSet.of(ids[is_first]), IdSet.of(ids[~is_first])
