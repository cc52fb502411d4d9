"""Whether rows that a file has in common with an earlier one may yet be other events, as is each month's rent."""

import re
from operator import ne

from dq_assets.sources.files.deduplication.earlier_rows import facts_of
from dq_assets.sources.files.deduplication.overlaps import Overlap
from dq_assets.sources.files.deduplication.row_digests import FIRST_ROWS, SAMPLED, TITLES, own_names, wording_of
from dq_assets.sources.files.delivery import FileDelivery
from dq_assets.sources.files.layout.cells import kind_of

_NAMES_AN_ID = re.compile(r"(?i:(^|[\W_])((uu)?id|no|nr|number|key|code|sku|ref)($|[\W_]))|[a-z]I[dD]$")
_YEAR = re.compile(r"\b(?:19|20)\d\d\b")
_AMOUNT = re.compile(r"\d[.,]\d\d?$")


def doubt_about(found: Overlap, delivery: FileDelivery) -> str | None:
    sample, own, is_few = delivery.reader.sample or (), facts_of(delivery), found.count < SAMPLED
    theirs = next((facts_of(one) for one in reversed(found.loads) if FIRST_ROWS in one.facts), {})
    differ, in_words = map(ne, own[TITLES], theirs[TITLES]) if TITLES in own and TITLES in theirs else (False, False)
    sheets = {facts["sheet"] for facts in (own, theirs) if "sheet" in facts}
    if in_words or len(set(map(wording_of, sheets))) > 1 or (differ and not _may_be_of_its_period(delivery)):
        return "under other titles"
    is_a_copy = found.is_all and found.is_whole
    has_ids = has_own_ids(delivery, must_differ=found.is_a_window)
    if is_dated(delivery):
        return "but one row with no id may well come twice" if found.count == 1 and not (has_ids or is_a_copy) else None
    has_amounts = any(_AMOUNT.search(cell) for row in sample for cell in row)
    if len(sheets) > 1 or found.has_other_notes or (differ and (found.is_all or has_amounts)):
        return "under other titles"
    has_numbers = any(kind_of(cell) == "number" for row in sample for cell in row)
    is_slight = (is_few and not (has_ids and found.is_recent)) or ((has_numbers or found.is_a_window) and not has_ids)
    return "but with no date or id they may well come twice" if found.count and is_slight and not is_a_copy else None


def _may_be_of_its_period(delivery: FileDelivery) -> bool:
    """If its titles name a period: whether its first rows have dates, and those are in the years of it."""
    period = _YEAR.findall(" ".join(delivery.reader.details["titles"]))
    cells = (cell for row in delivery.reader.sample or () for cell in row if kind_of(cell) == "date")
    years = (year for cell in cells for year in _YEAR.findall(cell)[:1])
    return len(period) < 2 or (is_dated(delivery) and all(min(period) <= year <= max(period) for year in years))


def is_dated(delivery: FileDelivery) -> bool:
    return any(kind_of(cell) == "date" for row in delivery.reader.sample or () for cell in row)


def has_varied_amounts(delivery: FileDelivery) -> bool:
    """Then its rows are seldom those of another file by chance."""
    columns = zip(*delivery.reader.sample or (), strict=False)
    return any(len(set(cells)) == len(cells) and all(map(_AMOUNT.search, cells)) for cells in columns)


def has_own_ids(delivery: FileDelivery, must_differ: bool = True) -> bool:
    """Whether a column is named or written like ids. With `must_differ`, none of its first values may repeat."""
    columns = zip(own_names(delivery.reader), zip(*delivery.reader.sample or (), strict=False), strict=False)
    return any(
        _NAMES_AN_ID.search(name)
        or "email" in map(kind_of, cells)
        or (not at and all(re.search(r"\d", cell) and kind_of(cell) != "date" for cell in cells))
        for at, (name, cells) in enumerate(columns)
        if not must_differ or len(set(cells)) == len(cells)
    )
