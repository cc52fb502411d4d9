"""A table's columns and constraints."""

from dataclasses import replace

from dq_assets.declare.declarations import Listed
from dq_assets.declare.sql.statements import Clause, Dataset
from dq_assets.declare.sql.token_reader import Words
from dq_assets.rules.schemas import with_type
from dq_assets.spec.rules import Action
from dq_assets.spec.tables import Column
from dq_assets.sql.parse.parser import Subject

_FORMS = ("EXPECT", "CHECK", "UNIQUE", "PRIMARY KEY", "FOREIGN KEY")
CLAUSE_STARTS = tuple(f"{name}{form} (" for form in _FORMS for name in ("CONSTRAINT ? ", ""))
_CLAUSES = ("CONSTRAINT", *(f"{form} (" for form in _FORMS))
_COLUMN_CLAUSES = ("CONSTRAINT", *_FORMS, "REFERENCES")
_REFUSED = {
    "GENERATED": "Compute the column in the query. For an identity, a streaming table has _row_id.",
    "DEFAULT": "Fill the column in the query, with coalesce.",
    "MASK": "Whoever can read the files sees every value. Mask it in the query, or name it in 'dq.sensitive'.",
    "COLLATE": "Text is compared by its letters. Use lower() where letter case should not matter.",
}
_VIOLATION = {"DROP ROW": Action.DROP, "FAIL UPDATE": Action.FAIL, "QUARANTINE ROW": Action.QUARANTINE}
_MISMATCH = {"DROP": Action.DROP, "FAIL": Action.FAIL}
_PLANNER_HINTS = (
    *("RELY", "NORELY", "DEFERRABLE", "INITIALLY DEFERRED", "ENABLE NOVALIDATE", "ENFORCED"),
    *("ON UPDATE NO ACTION", "ON DELETE NO ACTION"),
)


def read_elements(words: Words, dataset: Dataset) -> None:
    while words:
        # A table of rules has a column called constraint.
        if words.sees(*_CLAUSES) and not words.sees("CONSTRAINT STRING", "CONSTRAINT VARCHAR ("):
            dataset.clauses.append(read_clause(words))
        else:
            _read_column(words, dataset)
        if not words.take(",") and not words.sees(*_CLAUSES):
            words.finish("a comma, CONSTRAINT or the end of the list")


def read_clause(words: Words, column: str | None = None) -> Clause:
    """`column` is the one in whose definition the clause stands."""
    location = words.location
    name = ""
    if words.take("CONSTRAINT"):
        if words.sees(*(f"{form} (" for form in _FORMS)):
            raise words.unexpected("the constraint's name")
        name = words.next("").text if words.sees_string() else words.name("the constraint's name")
    form = "FOREIGN KEY" if column and words.sees("REFERENCES") else words.need(*_FORMS)
    if form in ("EXPECT", "CHECK"):
        if not name:
            raise words.error(f"This {form} has no name to be counted under. Write CONSTRAINT name {form} (...).")
        condition = words.brackets().sql("a condition")
        if words.sees("AND", "OR"):
            raise words.error(f'The condition of "{name}" goes on after its brackets. Put brackets around all of it.')
        return Clause(form, name, _action(words), condition.location, condition.sql)
    columns = (column,) if column and not words.sees("(") else words.names()
    ending = {"UNIQUE": "unique", "PRIMARY KEY": "primary_key", "FOREIGN KEY": "foreign_key"}[form]
    clause = Clause(form, name or "_".join([*columns, ending]), None, location, columns=columns)
    if form == "FOREIGN KEY":
        words.need("REFERENCES")
        parent = words.dotted("the table that it refers to")
        clause = replace(clause, parent=parent, parent_columns=words.names() if words.sees("(") else ())
    unenforced = None
    while hint := words.take("NOT ENFORCED", *_PLANNER_HINTS):
        unenforced = Action.WARN if hint == "NOT ENFORCED" else unenforced
    no_cascade = "A parent's change never changes this table. Remove the clause."
    words.refuse(
        {
            "MATCH FULL": "A row with a null in its key passes. Add an EXPECT for those.",
            "ON DELETE": no_cascade,
            "ON UPDATE": no_cascade,
        }
    )
    return replace(clause, action=_action(words) or unenforced)


def _action(words: Words) -> Action | None:
    if not words.take("ON"):
        return None
    actions = _VIOLATION if words.need("VIOLATION", "MISMATCH") == "VIOLATION" else _MISMATCH
    return actions[words.need(*actions)]


def _read_column(words: Words, dataset: Dataset) -> None:
    location = words.location
    column = Column(words.name("a column's name, or CONSTRAINT"), None)
    if kind := _type_words(words):
        subject = Subject(f'The column "{column.name}" of {dataset.name}', kind.location)
        column = with_type(column, kind.sql("a type").sql, subject)
    while True:
        words.refuse(_REFUSED)
        if nulls := words.take("NOT NULL", "NULL"):
            column = replace(column, nullable=nulls == "NULL")
        elif words.take("COMMENT"):
            column = replace(column, description=words.string("a comment"))
        elif words.sees(*_COLUMN_CLAUSES):
            dataset.clauses.append(read_clause(words, column.name))
        else:
            break
    dataset.columns.append(Listed(column, location))


def _type_words(words: Words) -> Words:
    """Angle brackets nest in a type, and nowhere else."""
    start, depth = words.at, 0
    while words and (depth > 0 or not words.sees(",", "NOT", "NULL", "COMMENT", *_COLUMN_CLAUSES, *_REFUSED)):
        depth += {"(": 1, "<": 1, ")": -1, ">": -1}.get(words.next("").key, 0)
    return replace(words, words=words.words[start : words.at], at=0)
