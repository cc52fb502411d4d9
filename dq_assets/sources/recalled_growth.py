"""A file that has only grown since it was recalled gives its new lines alone, or is refused. It is never read whole."""

from dq_assets.errors import Refused
from dq_assets.sources.files.content import Content
from dq_assets.sources.history import UNCHANGED, History, Record
from dq_assets.sources.live_rows import Members


def has_brought_rows_back(history: History, load: Record) -> bool:
    """Whether this is of a recalled replacement, in whose place rows count that its new lines may repeat or change."""
    version = history.version_with(load)
    if not (version[0].restates and history.is_recalled(version[0])):
        return False
    if any(one.ids and not history.is_recalled(one) for one in version):
        return False
    undone = history.recalled.difference(map(history.number_of, version))
    now, then = (Members(history, one).as_of(len(history.in_order)) for one in (history.recalled, undone))
    return bool(now - then)


def refuse_whole(history: History, last: Record | None, content: Content) -> None:
    """Raises if a file that is to be read whole has only grown since its `last` load, and so has recalled rows."""
    if not (last and history.recalled):
        return
    begun = [content.sha256, *(prefix.sha256 for prefix in content.prefixes)]
    if last.sha256 not in begun:
        return
    longer = (load for sha256 in begun[: begun.index(last.sha256)] for load in history.loads.get(sha256, ()))
    if any(load.origin == last.origin and not history.is_recalled(load) for load in longer):
        # It was cut off, and is whole again.
        return
    for load in history.version_with(last):
        # Any file begins with one that had only a header.
        has_rows = load.ids or load.rows_in_file or load.facts.get(UNCHANGED)
        if has_rows and history.is_recalled(load) and load.sha256 in begun:
            raise grown_refusal(history, load)


def grown_refusal(history: History, recalled: Record) -> Refused:
    named = history.id_of(recalled)
    return Refused(
        f"it still has all of {named}, which is recalled, and what has been added cannot be loaded without that. "
        "Have it sent again as it should be or, if all of it is right now, undo the recall, and the next run loads "
        f'it: dq recall {named} --undo --reason "..."'
    )
