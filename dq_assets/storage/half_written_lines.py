"""The half-written last lines of a sensitive table's files, which are kept beside its quarantine and in no log."""

from collections.abc import Callable, Collection

from dq_assets.spec.places import Place
from dq_assets.spec.sensitive import MASK
from dq_assets.spec.tables import Table
from dq_assets.storage.files import remove_files, write_durably


class WaitingLines:
    """Each goes by the checksum of its file. Hold the table's lock to change them."""

    def __init__(self, root: Place, table: Table) -> None:
        schema, name = table.quarantine_name.split(".")
        self._folder = root / schema / f"{name}.waiting"

    def __bool__(self) -> bool:
        return bool(self._files())

    def keep(self, sha256: str, text: str) -> None:
        write_durably(self._folder / sha256, text.encode())

    def text_of(self, sha256: str) -> str:
        """If it is lost, the line is still held and counted."""
        try:
            return (self._folder / sha256).read_bytes().decode(errors="replace")
        except FileNotFoundError:
            return MASK

    def remove_all_but(self, checksums: Collection[str]) -> None:
        remove_files(file for file in self._files() if file.name not in checksums)

    def mask(self, masked: Callable[[str], str]) -> None:
        for file in self._files():
            if (text := masked(before := self.text_of(file.name))) != before:
                self.keep(file.name, text)

    def _files(self) -> list[Place]:
        return list(self._folder.iterdir()) if self._folder.is_dir() else []
