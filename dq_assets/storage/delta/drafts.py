"""Commits on a disk that survive a power cut.

delta-rs writes its data files and then its log entry in one call, and flushes none of them. So it is given a draft of
the table: a folder of links to the real one. What it writes there is flushed, and only then moved into the table, the
data before the entry that names it. At every moment the table is whole, for any reader.
"""

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from dq_assets.errors import StorageError
from dq_assets.storage.delta.damage import LAST_CHECKPOINT, LOG
from dq_assets.storage.delta.log import read_actions
from dq_assets.storage.files import flush, make_folder

DRAFT = "_dq_draft."
"""Starts the name of a draft in its table's folder. Delta readers and VACUUM pass over a name with an underscore."""
_CHECKPOINT = re.compile(r"\d{20}\.checkpoint\.parquet")


@dataclass
class Draft:
    table: Path
    folder: Path
    has_checkpoint: bool = False
    """Whether one was written in it."""
    _linked: set[str] = field(default_factory=set)

    def link_log(self, version: int) -> None:
        """Links what is needed to open that version, and all later entries, by which delta-rs finds a conflict."""
        # Each commit does this twice, and pathlib would take longer than the calls.
        real, own = f"{self.table}/{LOG}", f"{self.folder}/{LOG}"
        names = os.listdir(real)  # noqa: PTH208
        checkpoints = (name[:20] for name in names if _CHECKPOINT.fullmatch(name) and int(name[:20]) <= version)
        first = max(checkpoints, default="")
        wanted = {name for name in names if name[:20].isdigit() and name[:20] >= first and "#" not in name}
        for name in (wanted | {"_sidecars"}.intersection(names)) - self._linked:
            os.symlink(f"{real}/{name}", f"{own}/{name}")  # noqa: PTH211
            self._linked.add(name)

    def link_data(self) -> None:
        for entry in self.table.iterdir():
            if entry.name != LOG and not entry.name.startswith(DRAFT):
                (self.folder / entry.name).symlink_to(entry)

    def _publish(self) -> None:
        written = [self.folder / LOG / name for name in sorted({*os.listdir(self.folder / LOG)} - self._linked)]  # noqa: PTH208
        for entry in (file for file in written if file.suffix == ".json"):
            self._publish_data(entry)
            try:
                self._publish_log_file(entry)
            except FileExistsError:
                raise StorageError(
                    f"Another writer has just committed to {self.table}, so nothing was written.", fix="Run again."
                ) from None
        for checkpoint in (file for file in written if _CHECKPOINT.fullmatch(file.name)):
            with suppress(FileExistsError):
                self._publish_log_file(checkpoint)
            flush(pointer := self.folder / LOG / LAST_CHECKPOINT)
            pointer.replace(self.table / LOG / LAST_CHECKPOINT)
            flush(self.table / LOG)
            self.has_checkpoint = True

    def _publish_data(self, entry: Path) -> None:
        """A file is in the table already if it was written through a link to its partition, or put there."""
        actions = read_actions(entry)
        names = [unquote(action[kind]["path"]) for action in actions for kind in ("add", "cdc") if kind in action]
        folders = set[Path]()
        for name in names:
            if not (file := self.table / name).exists():
                file.parent.mkdir(parents=True, exist_ok=True)
                (self.folder / name).rename(file)
            flush(file)
            folders.update(self.table / parent for parent in Path(name).parents)
        for folder in folders:
            flush(folder)

    def _publish_log_file(self, file: Path) -> None:
        """A link fails where a rename would replace another writer's file."""
        flush(file)
        make_folder(self.table / LOG)
        (self.table / LOG / file.name).hardlink_to(file)
        flush(self.table / LOG)


@contextmanager
def drafting(table: Path) -> Iterator[Draft]:
    """Publishes what delta-rs writes in the draft, unless that raises. Hold the table's lock."""
    make_folder(table)
    remove_drafts(table)
    draft = Draft(table, table / f"{DRAFT}{secrets.token_hex(4)}")
    try:
        (draft.folder / LOG).mkdir(parents=True)
        yield draft
        draft._publish()
    finally:
        shutil.rmtree(draft.folder, ignore_errors=True)


def remove_drafts(table: Path) -> None:
    """Those that a killed process left."""
    for name in os.listdir(table):  # noqa: PTH208
        if name.startswith(DRAFT):
            shutil.rmtree(table / name, ignore_errors=True)
