"""Finding the checkpoint of each declared flow, so that none starts again because it was renamed, moved or edited."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count, product

from dq_assets.errors import ProjectError
from dq_assets.pipeline.lineage import Lineage
from dq_assets.sources.paths import source_of
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Flow, Kind, Table
from dq_assets.storage.state import Checkpoint, FlowCheckpoint


@dataclass(frozen=True)
class Flows:
    """A streaming table's flows, each under the label that its rows have."""

    declared: Sequence[Flow]
    checkpoints: dict[str, FlowCheckpoint]
    """With those of the flows that are new, and of those that were removed."""
    conflict: ProjectError | None
    """Why the table cannot go on as it is."""
    notes: list[str]

    @property
    def removed(self) -> list[str]:
        """Those whose rows the table still has."""
        return [label for label, one in self.checkpoints.items() if one.is_removed and one.has_run]


def follow_flows(lineage: Lineage, table: Table, checkpoint: Checkpoint, is_refresh: bool = False) -> Flows:
    stored = checkpoint.flows
    now = {flow.name: _as_stored(lineage, flow) for flow in table.flows}
    labels = _labels(lineage, table, now, stored, is_refresh)
    gone = {label: one for label, one in stored.items() if label not in labels.values() and one.has_run}
    checkpoints = {label: one.model_copy(update={"is_removed": True}) for label, one in stored.items()}
    declared, notes = [], []
    for flow in table.flows:
        label = labels.get(flow.name) or next(name for name in _names_like(flow.name) if name not in checkpoints)
        before = checkpoints.get(label, FlowCheckpoint())
        is_unrecorded = not before.declaration or (is_refresh and not checkpoint.unlabelled)
        if label in stored and is_unrecorded and (label == flow.name or flow.name not in checkpoints):
            # A migration could not know its name, or a refresh leaves nothing under another.
            checkpoints = {flow.name if name == label else name: one for name, one in checkpoints.items()}
            label = flow.name
        elif label in stored and before.declaration != flow.declaration:
            notes.append(f'The flow "{flow.name}" goes on where "{label}" was, and its rows keep that label.')
        is_edited = before.is_edited or (before.has_run and before.fingerprint not in ("", flow.fingerprint))
        own = now[flow.name].model_dump(exclude_unset=True)
        checkpoints[label] = before.model_copy(update=own | {"is_edited": is_edited})
        declared.append(replace(flow, name=label))
    notes += [
        f'The flow "{label}" is no longer declared. Its rows stay until a full refresh.'
        for label, one in gone.items()
        if not one.is_removed
    ]
    new = {name: one for name, one in now.items() if name not in labels}
    edited = {label: one for label, one in checkpoints.items() if one.is_edited}
    return Flows(declared, checkpoints, _conflict(lineage, table, new, gone, edited), [] if is_refresh else notes)


def needs_full_refresh(table: Table, cause: str, other_way: str = "Undo that") -> ProjectError:
    fix = f"{other_way}, or rebuild it from its source: dq run {table.name} --full-refresh"
    return ProjectError(f"{table.name} {cause}.", table.location, fix=fix, code="needs_full_refresh")


def naming_advice(table: Table) -> str | None:
    """The tables for the files that a flow reads in SQL are named after it, unless it has its table's name."""
    named = [flow for flow in table.flows if flow.location.is_sql and flow.declaration != table.name]
    reads_files = any(flow.stream and flow.stream.source.startswith(f"{table.name}_") for flow in named)
    advice = f"Give the flow that has read its files so far the table's name (CREATE FLOW {table.name} AS ...)"
    return advice if reads_files else None


def _as_stored(lineage: Lineage, flow: Flow) -> FlowCheckpoint:
    project = lineage.project
    above = project.gated([flow.stream.source] if flow.stream else flow.reads, with_parents=False)
    roots = [name for name in lineage.roots(flow.stream.source) if name in project.tables] if flow.stream else None
    bronze = above if roots is None else map(project.tables.__getitem__, roots)
    return FlowCheckpoint(
        declaration=flow.declaration,
        fingerprint=flow.fingerprint,
        source=flow.stream.source if flow.stream else None,
        side_inputs=project.inputs(flow.side_inputs),
        feeds=[digest(source_of(one).address) for one in bronze if one.kind is Kind.INGESTED],
        once=flow.once,
        is_removed=False,
    )


def _labels(
    lineage: Lineage,
    table: Table,
    now: Mapping[str, FlowCheckpoint],
    stored: Mapping[str, FlowCheckpoint],
    is_refresh: bool,
) -> dict[str, str]:
    """By the name of each declared flow that has a checkpoint. A sign counts only where it fits one pair alone."""
    Sign = Callable[[FlowCheckpoint, FlowCheckpoint], bool]
    labels: dict[str, str] = {}

    def pair(is_same: Sign, is_certain: bool = False) -> None:
        free = product(
            (name for name in now if name not in labels), [one for one in stored if one not in labels.values()]
        )
        pairs = [(name, label) for name, label in free if is_same(now[name], stored[label])]
        for name, label in pairs:
            is_only = sum(name == other or label == its for other, its in pairs) == 1
            if is_only or (is_certain and name not in labels and label not in labels.values()):
                labels[name] = label

    def on_one_source(sign: Sign) -> Sign:
        return lambda flow, one: flow.source == one.source and sign(flow, one)

    def has_files_of(flow: FlowCheckpoint, one: FlowCheckpoint) -> bool:
        return _has_files_of(lineage.project, flow.source, one.source)

    is_alone = len(now) == len(stored) == 1
    pair(on_one_source(lambda a, b: (a.declaration, a.fingerprint) == (b.declaration, b.fingerprint)), True)
    pair(on_one_source(lambda flow, one: flow.fingerprint == one.fingerprint))
    pair(on_one_source(lambda flow, one: flow.declaration == (one.declaration or table.name)))
    pair(on_one_source(lambda flow, one: is_alone or not one.declaration))
    # Such a flow starts again by itself, as its source is another than it has read.
    pair(lambda flow, one: has_files_of(flow, one) and flow.declaration == (one.declaration or table.name), True)
    pair(has_files_of)
    if is_refresh:
        # All flows start again, and one that takes another's place is to meet that one's held rows.
        pair(lambda flow, one: flow.declaration == one.declaration and _are_alike(lineage, flow, one))
        pair(lambda flow, one: is_alone or _are_alike(lineage, flow, one))
    return labels


def _has_files_of(project: Project, source: str | None, earlier: str | None) -> bool:
    """Whether a table has come between the flow and the ingested one that it read, for the same read of files."""
    now, files = project.tables.get(source or ""), project.tables.get(earlier or "")
    return bool(now and files and now.location == files.location and project.roots(now) == [files] != [now])


def _conflict(
    lineage: Lineage,
    table: Table,
    new: Mapping[str, FlowCheckpoint],
    gone: Mapping[str, FlowCheckpoint],
    edited: Mapping[str, FlowCheckpoint],
) -> ProjectError | None:
    """A new flow may take over rows that a removed or an edited one has brought, and would bring them again."""
    has_survivor, advice = len(new) < len(table.flows), naming_advice(table)
    for (name, flow), (label, one) in product(new.items(), gone.items()):
        undo = advice if advice and label == table.name else "Undo that"
        if not has_survivor and len(new) == len(gone) == 1:
            before, now = (read.source or "a query that reads its inputs whole" for read in (one, flow))
            return needs_full_refresh(
                table, f"was built {'with source' if one.source else 'by'} {before}, and now has {now}", undo
            )
        is_swapped = not one.is_removed and (flow.declaration == one.declaration or not has_survivor)
        if is_swapped or _are_alike(lineage, flow, one):
            if name == label:
                cause = f'has changed what its flow "{name}" streams from, which may bring the same rows again'
                return needs_full_refresh(table, cause, undo)
            cause = f'has lost the flow "{label}" and gained "{name}", which may bring the same rows again'
            keep = f'{undo}, or keep "{label}" as a flow that runs once if the two have other rows'
            return needs_full_refresh(table, cause, keep)
    for (name, flow), (label, one) in product(new.items(), edited.items()):
        if _are_alike(lineage, flow, one):
            cause = (
                f'has gained the flow "{name}", which may bring the same rows again as "{label}" did before its edit'
            )
            return needs_full_refresh(table, cause)
    return None


def _are_alike(lineage: Lineage, first: FlowCheckpoint, second: FlowCheckpoint) -> bool:
    """Whether their rows may come from the same bronze table, or from the same place through another."""
    roots = [set(lineage.roots(one.source)) if one.source else set() for one in (first, second)]
    return bool(roots[0] & roots[1] or set(first.feeds) & set(second.feeds))


def _names_like(name: str) -> Iterator[str]:
    return chain([name], (f"{name}#{number}" for number in count(2)))
