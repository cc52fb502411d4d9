"""Which loads belong to each landed file, and which of the loaded files are still there."""

from collections import Counter

from dq_assets.sources.files.content import Content, Prefix
from dq_assets.sources.files.layout.folder_columns import are_of_one_partition
from dq_assets.sources.files.listing import LandedFile
from dq_assets.sources.history import History, Record
from dq_assets.sources.recalled_growth import has_brought_rows_back
from dq_assets.spec.files import Files
from dq_assets.storage.s3.paths import S3Path


class KnownFiles:
    def __init__(self, history: History, options: Files) -> None:
        self._history, self._options = history, options
        self._in_place: Counter[str] = Counter()
        """By checksum, how many loaded files are still there."""
        self.present: set[tuple[str, int]] = set()
        """The origins of the loaded files that are still there, under any name and at any length."""
        self.names = {
            sha256: [one.path for one in loads] for sha256, loads in history.loads.items() if loads[0].gave_rows
        }
        """By checksum, those under which that content was loaded."""
        self.follows_moves = options.on_changed_file == "replace" and not options.growing
        """Whether a file that is moved takes its rows along, and leaves its name free."""
        self.homes = dict(history.homes)
        self._last_by_name: dict[str, list[Record]] = {}
        for load in history.last_loads.values():
            name = self.homes[load.origin] if self.follows_moves else load.path
            self._last_by_name.setdefault(name, []).append(load)

    def load_at(self, file: LandedFile) -> Record | None:
        load = self._history.load_at(file)
        if not (load and self.follows_moves):
            return load
        return next((one for one in reversed(self._history.loads[load.sha256]) if self._is_at(one, file)), None)

    def _is_at(self, load: Record, file: LandedFile) -> bool:
        return not self.follows_moves or self.homes[load.origin] == file.name

    def own_loads(self, file: LandedFile) -> list[Record]:
        """The last load of each file that has had its name, the latest last. A copy that was skipped has none."""
        history, before = self._history, self.load_at(file)
        named = [load for load in self._last_by_name.get(file.name, ()) if load.gave_rows and self._is_at(load, file)]
        is_a_copy = history.was_skipped(file) and history.latest[file.name].facts.get("arrival") == "duplicate"
        if before and before.gave_rows and not is_a_copy:
            named = [*(load for load in named if load.origin != before.origin), history.last_loads[before.origin]]
        # The earlier files of a log's name have been rotated.
        return named[-1:] if self._options.growing else named

    def own_prefix(self, file: LandedFile, content: Content) -> Prefix | None:
        """What it was when it was last loaded. A copy that was skipped goes on from as far as its twin has got."""
        before = self.load_at(file)
        ends = {load.sha256 for load in self._open_ends(before)} if before else set()
        own = next((prefix for prefix in content.prefixes if prefix.sha256 in ends), None)
        return content.prefixes[0] if own and self._history.was_skipped(file) else own

    def _open_ends(self, load: Record) -> list[Record]:
        """The loads that a file may go on from: this one and, if that is a recalled part, the one before."""
        if not self._history.is_recalled(load):
            return [load]
        if standing := self.standing(load):
            return [load, standing[-1]]
        # A view shows what the file had before a recalled rewrite.
        is_rewound = self._options.view and self._history.version_with(load)[0].facts.get("arrival") == "changed"
        is_rewound = is_rewound or has_brought_rows_back(self._history, load)
        return [] if is_rewound and not self._options.growing else [load]

    def standing(self, load: Record) -> list[Record]:
        return [one for one in self._history.version_with(load) if not self._history.is_recalled(one)]

    def is_replaced(self, file: LandedFile) -> bool:
        """Where all that it has given is recalled, there is nothing to replace."""
        lasts = self.own_loads(file) if self._options.on_changed_file == "replace" else []
        return not all(self._history.is_recalled(one) for last in lasts for one in self._history.loads_of(last.origin))

    def twin(self, sha256: str, file: LandedFile) -> str | None:
        return next((name for name in self.names.get(sha256, ()) if are_of_one_partition(name, file.name)), None)

    def found(self, load: Record) -> None:
        self._in_place[load.sha256] += 1
        if self._history.last_loads[load.origin].sha256 == load.sha256:
            self.present.add(load.origin)

    def is_moved(self, file: LandedFile, content: Content) -> bool:
        """If so, it notes where. While every loaded file of this content is still there, one more is a copy."""
        loads = self._history.loads.get(content.sha256, [])
        was_seen = self._history.has_seen(file, content.sha256)
        if self.is_replaced(file) and any(load.origin == one.origin for load in loads for one in self.own_loads(file)):
            # It has been put back as it once was.
            return False
        if isinstance(file.path, S3Path):
            # A move gives an object a new time. Where copies are wanted, one with another name may be a new delivery.
            names = {load.path.rpartition("/")[2] for load in loads if load.path != file.name}
            is_wanted = file.path.name not in names and self._options.on_duplicate_file == "load"
            was_seen |= not is_wanted and any(are_of_one_partition(load.path, file.name) for load in loads)
        if not was_seen or self._in_place[content.sha256] >= len(loads):
            return False
        moved = self._history.moved_to(file.name, content.sha256, file.modified_ns) if self.follows_moves else None
        if moved:
            if moved.origin in self.present:
                return False
            self.homes[moved.origin] = file.name
        self.found(moved or loads[-1])
        return True
