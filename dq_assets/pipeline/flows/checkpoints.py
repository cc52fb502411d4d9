"""Finding the checkpoint of each declared flow, so that none starts again because it was renamed, moved or edited."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count, product

from dq_assets.pipeline.lineage import Lineage
from dq_assets.spec.tables import Flow, Table
from dq_assets.storage.state import Checkpoint, FlowCheckpoint


@dataclass(frozen=True)
class Flows:
    """A streaming table's flows, each under the label that its rows have."""

    declared: Sequence[Flow]
    checkpoints: dict[str, FlowCheckpoint]
    """With those of the flows that are new, and of those that were removed."""
    conflict: str | None
    """Why the table cannot go on without a full refresh, as words that follow its name."""
    notes: list[str]

    @property
    def removed(self) -> list[str]:
        """Those whose rows the table still has."""
        return [label for label, one in self.checkpoints.items() if one.is_removed and one.has_run]


def follow_flows(lineage: Lineage, table: Table, checkpoint: Checkpoint, is_refresh: bool = False) -> Flows:
    stored = checkpoint.flows
    labels = _labels(table, stored)
    is_alone = len(table.flows) == 1 and not checkpoint.unlabelled
    if is_refresh and is_alone:
        # No row that stays has a label, so the table starts as one that has only ever had this flow.
        stored, labels = {}, {}
    new = [flow for flow in table.flows if flow.name not in labels]
    gone = {label: one for label, one in stored.items() if label not in labels.values()}
    checkpoints = {label: one.model_copy(update={"is_removed": True}) for label, one in stored.items()}
    declared, notes = [], []
    for flow in table.flows:
        label = labels.get(flow.name) or next(name for name in _names_like(flow.name) if name not in checkpoints)
        before = checkpoints.get(label, FlowCheckpoint())
        if label in stored and not before.declaration and (label == flow.name or flow.name not in checkpoints):
            # A migration could not know its name, and nothing has been recorded under another.
            checkpoints, label = (
                {flow.name if name == label else name: one for name, one in checkpoints.items()},
                flow.name,
            )
        elif label in stored and before.declaration != flow.declaration:
            notes.append(f'The flow "{flow.name}" goes on where "{label}" was, and its rows keep that label.')
        checkpoints[label] = before.model_copy(
            update={
                "declaration": flow.declaration,
                "fingerprint": flow.fingerprint,
                "source": _source(flow),
                "side_inputs": list(flow.side_inputs),
                "once": flow.once,
                "is_removed": False,
            }
        )
        declared.append(replace(flow, name=label))
    vanished = {label: one for label, one in gone.items() if one.has_run and not one.is_removed}
    notes += [f'The flow "{label}" is no longer declared. Its rows stay until a full refresh.' for label in vanished]
    conflict = _conflict(lineage, new, vanished, has_survivor=bool(labels))
    return Flows(declared, checkpoints, conflict, [] if is_refresh else notes)


def _labels(table: Table, stored: Mapping[str, FlowCheckpoint]) -> dict[str, str]:
    """By the name of each declared flow that has a checkpoint. A flow never changes its source."""

    def is_only(flow: Flow) -> bool:
        return [other for other in table.flows if _source(other) == _source(flow)] == [flow]

    signs: list[Callable[[Flow, FlowCheckpoint], bool]] = [
        lambda flow, one: (flow.declaration, flow.fingerprint) == (one.declaration, one.fingerprint),
        lambda flow, one: flow.fingerprint == one.fingerprint,
        lambda flow, one: flow.declaration == one.declaration,
        lambda flow, one: not one.declaration and (flow.declaration == table.name or is_only(flow)),
        lambda flow, one: len(table.flows) == len(stored) == 1,
    ]
    labels: dict[str, str] = {}
    for is_same, flow in product(signs, table.flows):
        for label, one in stored.items():
            is_free = flow.name not in labels and label not in labels.values()
            if is_free and one.source == _source(flow) and is_same(flow, one):
                labels[flow.name] = label
    return labels


def _conflict(
    lineage: Lineage, new: Sequence[Flow], vanished: Mapping[str, FlowCheckpoint], has_survivor: bool
) -> str | None:
    """A flow that comes as another goes may be that one, changed, and would then bring all its rows again."""

    def roots(source: str | None) -> set[str]:
        return set(lineage.roots(source)) if source else set()

    for flow, (label, one) in product(new, vanished.items()):
        if not has_survivor and len(new) == len(vanished) == 1:
            return f"was built with source {one.source}, and now has {_source(flow)}"
        is_alike = one.source == _source(flow) or roots(one.source) & roots(_source(flow))
        if is_alike or flow.declaration == one.declaration or not has_survivor:
            return (
                f'has lost the flow "{label}" and gained "{flow.name}", which may bring the same rows again. '
                "If it does not, run once with neither of them first"
            )
    return None


def _names_like(name: str) -> Iterator[str]:
    return chain([name], (f"{name}#{number}" for number in count(2)))


def _source(flow: Flow) -> str | None:
    return flow.stream.source if flow.stream else None
