"""What a custom metric may contain."""

from sqlglot import exp
from sqlglot.errors import SqlglotError

from dq_assets.sql.functions import calls_in
from dq_assets.sql.parse.parser import DqSpark, Subject, refuse_unknown, syntax_error


def parse_aggregate(sql: str, subject: Subject) -> exp.Expr:
    """Text that passes is one whole expression, and so stays one inside brackets."""
    try:
        trees = DqSpark().parse(sql)
    except SqlglotError as error:
        raise syntax_error(error, subject) from error
    tree = trees[0] if len(trees) == 1 and not sql.rstrip().endswith(";") else None
    if tree:
        refuse_unknown(tree, subject)
    is_one_value = isinstance(tree, exp.Condition | exp.Filter | exp.WithinGroup)
    if (
        tree is None
        or not is_one_value
        or tree.find(exp.Query, exp.Table, exp.Window)
        or not calls_in(tree, "aggregate")
    ):
        raise subject.error('must be one SQL aggregate, such as "sum(amount)", with no subquery, window or alias.')
    return tree
