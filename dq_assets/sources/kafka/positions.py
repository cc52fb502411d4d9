"""How far a table has read each partition, and whether the brokers still go on from there."""

import re
import zlib
from dataclasses import dataclass

from pydantic import BaseModel

from dq_assets.sources.base import Listed
from dq_assets.sources.history import CHECKPOINT, History
from dq_assets.sources.kafka.client import Extent, Message, Partition

_NAME = re.compile(r"kafka:([^:]+):(\d+):\d+-(\d+)")


class Position(BaseModel):
    """The checkpoint of one partition. Each delivery has only its own, as a topic may have hundreds."""

    topic: str
    partition: int
    offset: int
    """The next to read."""
    cluster: str | None = None
    topic_id: str | None = None
    last: tuple[int, int] | None = None
    """The offset and the `mark_of` the last message that was read."""
    is_gone: bool = False
    """Whether it is on record that the brokers no longer have the partition."""

    @classmethod
    def at(cls, partition: Partition, offset: int, extent: Extent, last: tuple[int, int] | None = None) -> "Position":
        topic, number = partition
        return cls(
            topic=topic, partition=number, offset=offset, cluster=extent.cluster, topic_id=extent.topic_id, last=last
        )

    def has_other_ids(self, extent: Extent) -> bool:
        pairs = (self.cluster, extent.cluster), (self.topic_id, extent.topic_id)
        return any(before and now and before != now for before, now in pairs)


Positions = dict[Partition, Position]


@dataclass(frozen=True)
class Gap:
    """The brokers do not go on where a table has left off."""

    place: Listed
    problem: str
    then: Position
    """Where the table goes on, once someone has accepted the loss."""


def positions_in(history: History) -> Positions:
    found = {}
    for load in history.in_order:
        if CHECKPOINT in load.facts:
            found[load.facts[CHECKPOINT]["topic"], load.facts[CHECKPOINT]["partition"]] = load.facts[CHECKPOINT]
        elif name := _NAME.fullmatch(load.path):
            # A recovery has worked this load out from its rows.
            found[name[1], int(name[2])] = {"topic": name[1], "partition": int(name[2]), "offset": int(name[3]) + 1}
    return {Partition(*partition): Position.model_validate(stored) for partition, stored in found.items()}


def name_of(partition: Partition, offsets: range) -> str:
    """That of a delivery."""
    span = f"{offsets.start}-{offsets.stop - 1}" if offsets else f"from-{offsets.start}"
    return f"kafka:{partition.topic}:{partition.number}:{span}"


def mark_of(message: Message) -> int:
    """Tells it from another message at the same offset, and is too short to give its content away."""
    return zlib.crc32(repr((message.timestamp()[1], message.key(), message.value())).encode())


def gap_place(position: Position, was_read: bool = False) -> Listed:
    """It keeps its key while a gap widens, so that opening the gate holds. `was_read` if a message shows it."""
    offsets = range(position.offset, position.offset)
    return Listed(name_of(Partition(position.topic, position.partition), offsets), size=int(was_read))


def find_gap(position: Position, extent: Extent | None, has_last: bool | None = None) -> Gap | None:
    """`has_last` is whether the brokers have the same last message at its offset, or None if they have none there.

    That outweighs the ids, since a topic keeps its offsets when it is mirrored to another cluster.
    """
    partition, offset = Partition(position.topic, position.partition), position.offset
    place = gap_place(position, was_read=has_last is False)
    if extent is None:
        then = Position(topic=partition.topic, partition=partition.number, offset=0, is_gone=True)
        return Gap(place, f"the brokers no longer have this partition, nor any message from offset {offset} on", then)
    is_another = position.has_other_ids(extent) and not has_last
    if not (is_another or has_last is False or extent.high < offset):
        lost = f"the brokers have deleted the offsets {offset} to {extent.low - 1}, which were never read"
        return Gap(place, lost, Position.at(partition, extent.low, extent)) if extent.low > offset else None
    if position.last and position.topic_id and position.topic_id == extent.topic_id:
        start = max(min(position.last[0], extent.high), extent.low)
        problem = "the brokers have cut the partition short, and may have put other messages in the place of some"
        return Gap(place, f"{problem} that were read", Position.at(partition, start, extent))
    if not (position.last or is_another):
        problem = f"the partition ends at offset {extent.high}, before the one at which it was to be read"
    else:
        problem = "this is not the partition that was read so far, as when a topic is deleted and created again"
    return Gap(place, problem, Position.at(partition, extent.low, extent))
