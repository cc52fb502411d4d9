"""The source that `dq.ingest` makes of Kafka topics. A delivery is a range of one partition's offsets."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import pyarrow as pa

from dq_assets.sources.base import Context, Deliveries, Delivery, Listed, Source, Waiting
from dq_assets.sources.history import History
from dq_assets.sources.kafka.client import Cluster, Extent, Message, Moved, Partition, matches, verify_installed
from dq_assets.sources.kafka.messages import BLOCK, as_rows, read_messages
from dq_assets.sources.kafka.positions import (
    Gap,
    Position,
    Positions,
    find_gap,
    gap_place,
    mark_of,
    name_of,
    positions_in,
)
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.kafka import EARLIEST, LATEST, Topics

BATCH_BYTES = 32 << 20
"""A batch is read into memory, and ends once its messages are this large, or a sixteenth of the memory limit."""
_OVERHEAD = 100
"""Bytes that a message takes beside its key and its value."""


@dataclass
class _Range:
    """What has been read of one partition for a batch."""

    start: Position
    stop: int
    blocks: list[pa.RecordBatch] = field(default_factory=list)
    pending: list[Message] = field(default_factory=list)
    last: tuple[int, int] | None = None

    def flush(self, topics: Topics) -> None:
        if self.pending:
            self.blocks.append(as_rows(self.pending, topics))
            self.last = self.pending[-1].offset(), mark_of(self.pending[-1])
            self.stop, self.pending = self.last[0] + 1, []


@dataclass(frozen=True)
class KafkaSource(Source[Positions]):
    topics: Topics
    until: Mapping[Partition, int] | None = None
    """In the later batches of an update, where each partition ended at its first. So a busy topic cannot prolong it."""

    @property
    def address(self) -> str:
        return f"kafka {self.topics.brokers.servers} {self.topics.title} {dict(self.topics.partitions)}"

    @property
    def checkpoint_address(self) -> str:
        """A position names its own cluster and topic, so brokers may move, and topics may be added."""
        return f"kafka {self.topics.format}"

    def checkpoint(self, history: History) -> Positions:
        return positions_in(history)

    def preview(self, context: Context) -> Deliveries:
        verify_installed(context.table.location)
        self._verify_address(context)
        return Deliveries([Delivery(Listed(self.topics.title), read_messages([], self.topics, ()))])

    def waiting(self, context: Context, refused: Collection[str]) -> Waiting:
        """It asks the brokers for their offsets, and reads no message."""
        since, extents, keys = self.checkpoint(context.history), self._cluster(context).extents(self.topics), set[str]()
        positions = self._positions(since, extents)
        if set(refused) - {gap_place(one, was_read).key for one in positions.values() for was_read in (False, True)}:
            # A range was refused for its columns, and holds up all the others until the table's options change.
            return Waiting([])
        if context.lake and (failure := context.lake.state(context.table.name).failure):
            # The brokers answer, so an update may open the gate that closed while they did not.
            keys.add(failure.key)
        for partition, position in positions.items():
            extent, shown_by_a_message = extents.get(partition), gap_place(position, was_read=True).key
            if shown_by_a_message in refused:
                keys.add(shown_by_a_message)
            elif gap := find_gap(position, extent):
                keys.add(gap.place.key)
            elif extent and (extent.high > position.offset or partition not in since):
                keys.add(digest(partition, position.offset, extent.high))
        return Waiting(sorted(keys.symmetric_difference(refused)))

    def deliveries(self, since: Positions, context: Context) -> Deliveries:
        cluster = self._cluster(context)
        with suppress(Moved):
            return self._deliveries(cluster, since, context)
        return self._deliveries(cluster, since, context)

    def _deliveries(self, cluster: Cluster, since: Positions, context: Context) -> Deliveries:
        extents, found = cluster.extents(self.topics), Deliveries()
        positions, ranges = self._positions(since, extents), dict[Partition, _Range]()
        has_last = _compare_last_messages(cluster, positions, extents)
        for partition, position in positions.items():
            if gap := find_gap(position, extents.get(partition), has_last.get(partition)):
                if not self._pass(gap, found, context):
                    continue
                position = gap.then
            if partition in extents:
                ranges[partition] = _Range(position, position.offset)
        until = self.until or {partition: extent.high for partition, extent in extents.items()}
        ends = {partition: min(until.get(partition, 0), extents[partition].high) for partition in ranges}
        limit = context.project.memory_limit
        if not self._read(cluster, ranges, ends, min(BATCH_BYTES, limit // 16) if limit else BATCH_BYTES):
            found.rest = partial(KafkaSource.poll, replace(self, until=until))
        known = {name.lower() for name in (context.stored.schema.names if context.stored else ())}
        for partition, read in ranges.items():
            offsets = range(read.start.offset, read.stop)
            # Where a partition is to be read from is recorded at once, or its next messages could be missed.
            if offsets or partition not in since or read.start.has_other_ids(extents[partition]):
                then = Position.at(partition, read.stop, extents[partition], read.last or read.start.last)
                place = Listed(name_of(partition, offsets), sum(block.nbytes for block in read.blocks))
                found.new.append(self._delivery(place, read.blocks, then, known))
                known.update(map(str.lower, found.new[-1].reader.schema.names))
        if not extents:
            found.notes.append(f'No topic matches "{self.topics.pattern}" yet.')
        return found

    def _positions(self, since: Positions, extents: Mapping[Partition, Extent]) -> Positions:
        """Of the partitions to read, and of those that were read and have gone."""
        topics, known = self.topics, {partition.topic for partition, one in since.items() if not one.is_gone}
        found = {}
        for partition, extent in extents.items():
            # A partition that is added to a topic begins at 0, and any offset that it lacks by now is a loss.
            is_added = partition.topic in known and not topics.partitions
            start = 0 if is_added else EARLIEST if since else topics.start
            start = topics.starts.get(partition.topic, {}).get(partition.number, start)
            first = Position.at(partition, {EARLIEST: extent.low, LATEST: extent.high}.get(start, start), extent)
            found[partition] = since.get(partition, first)
        for partition, position in since.items():
            is_read = matches(topics.pattern, partition.topic) if topics.pattern else partition.topic in topics.names
            if is_read and not (position.is_gone or topics.partitions):
                found.setdefault(partition, position)
        return found

    def _pass(self, gap: Gap, found: Deliveries, context: Context) -> bool:
        """Puts the gap on record, or else refuses to go on in its partition."""
        then = "" if gap.then.is_gone else f" at offset {gap.then.offset}"
        if self.topics.on_lost_messages == "warn" or gap.place.key in context.overridden:
            loss = f"{gap.place.name} is a gap: {gap.problem}. The table goes on{then}."
            found.new.append(replace(self._delivery(gap.place, [], gap.then, ()), loss=loss))
            return True
        found.overridable.add(gap.place)
        found.refused[gap.place] = (
            f"{gap.problem}. If those messages are lost for good, open the gate, and the next run records the gap and "
            f'goes on{then}: dq gate open {context.table.name} --reason "..."'
        )
        return False

    def _read(
        self, cluster: Cluster, ranges: Mapping[Partition, _Range], ends: Mapping[Partition, int], room: int
    ) -> bool:
        """Gives whether all of it has fitted into one batch."""
        wanted = {partition: range(read.stop, ends[partition]) for partition, read in ranges.items()}
        size = 0
        for partition, message in cluster.read(
            {partition: offsets for partition, offsets in wanted.items() if offsets}
        ):
            read = ranges[partition]
            if message is None:
                read.flush(self.topics)
                read.stop = ends[partition]
                continue
            read.pending.append(message)
            if len(read.pending) == BLOCK:
                read.flush(self.topics)
            headers = message.headers() if self.topics.headers else None
            size += _OVERHEAD + len(message) + len(message.key() or b"") + (len(repr(headers)) if headers else 0)
            if size >= room:
                break
        for read in ranges.values():
            read.flush(self.topics)
        return size < room

    def _delivery(
        self, place: Listed, blocks: list[pa.RecordBatch], then: Position, known: Collection[str]
    ) -> Delivery:
        reader, sha256 = read_messages(blocks, self.topics, known), digest(place.name, then.model_dump())
        return Delivery(place, reader, sha256, checkpoint=then, is_sparse=True)

    def _cluster(self, context: Context) -> Cluster:
        return Cluster(self.topics.brokers, context.project.root, context.table.name, context.table.location)


def _compare_last_messages(
    cluster: Cluster, positions: Positions, extents: Mapping[Partition, Extent]
) -> dict[Partition, bool]:
    """For each partition that has news, whether its last message that was read is the same, if it is still there."""
    marks = {}
    for partition, position in positions.items():
        if not ((extent := extents.get(partition)) and position.last and extent.low <= position.last[0] < extent.high):
            continue
        if extent.high != position.offset or position.has_other_ids(extent):
            marks[partition] = position.last
    found = cluster.read({partition: range(offset, offset + 1) for partition, (offset, _) in marks.items()})
    return {partition: mark_of(message) == marks[partition][1] for partition, message in found if message is not None}
