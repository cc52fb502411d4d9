"""A condition as the text of a Delta CHECK constraint."""

import re

from dq_assets.sparksql.parsing import Subject


def verify_constraint(name: str, sql: str, subject: Subject) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise subject.error(
            "is a constraint, whose name may have only ASCII letters, digits and underscores. Rename it."
        )
