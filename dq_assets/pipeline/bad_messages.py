"""What to do about a message that stops a query, which has no one row to hold for it."""

from dq_assets.errors import BadValue, DqError
from dq_assets.spec.kafka import Topics
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Table


def advise_on_messages(project: Project, table: Table, error: DqError) -> None:
    """The usual advice is to have the value sent again or cast otherwise, and a topic keeps its messages."""
    if not isinstance(error, BadValue) or (table.flows and not any(flow.is_recomputed for flow in table.flows)):
        return
    inputs = filter(None, map(project.tables.get, project.inputs(table.queried)))
    for source in (one for one in inputs if isinstance(one.body, Topics) and one.body.format == "raw"):
        is_implied = source.name.endswith("_messages")
        error.fix = (
            f"If a message of {source.name} is at fault, parse the messages in a streaming table of their own, which "
            f"holds such a one, and have {table.name} read that."
        )
        if is_implied:
            error.fix += (
                " Once you have moved the read of Kafka to that table, NEW, give it the messages so far: "
                f'dq rename {source.name} NEW_messages --reason "..."'
            )
        error.reword(str)
