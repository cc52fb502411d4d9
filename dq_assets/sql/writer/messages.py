"""For a cluster: SQL for the message of the first thing that went wrong, which is NULL where all is well."""

from collections.abc import Callable, Iterable, Sequence

from dq_assets.sql.parse.limits import verify_written

Step = tuple[str | None, Callable[[], str] | None]
"""What may go wrong in one step of a choice, and the condition on which the next steps are taken."""


class _FirstOf(str):
    problems: list[str]


def first_of(problems: Iterable[str | None]) -> str | None:
    """One flat coalesce. Sail writes each argument twice, and so would double a nested one at each level."""
    flat = (one for given in problems if given for one in (given.problems if isinstance(given, _FirstOf) else [given]))
    if not (found := list(dict.fromkeys(flat)))[1:]:
        return next(iter(found), None)
    joined = _FirstOf(f"coalesce({', '.join(found)})")
    joined.problems = found
    return joined


def first_in_turn(steps: Sequence[Step]) -> str | None:
    """By halves. Guarding each step with all the conditions before it would square the size of a long CASE."""
    if len(steps) <= 1:
        return steps[0][0] if steps else None
    first, later = steps[: len(steps) // 2], first_in_turn(steps[len(steps) // 2 :])
    if later and (guard := " AND ".join(goes_on() for _, goes_on in first if goes_on)):
        later = verify_written(f"CASE WHEN {guard} THEN {later} END")
    return first_of([first_in_turn(first), later])
