"""Which of a table's declared properties are set on its Delta table, for Python and SQL alike."""

import re
from collections.abc import Iterable

from dq_assets.errors import Location, ProjectError

_FLAG, _TEXT = ("true|false", "'true' or 'false'"), (r"(?s).*", "text")
_COUNT = (r"[1-9]\d{0,8}", "a whole number above 0")
# Any other of Delta's could raise the protocol past what every reader opens, forbid the writes that an update makes,
# drop the statistics by which new rows are found, or let the app transactions expire by which a batch is written once.
_HARMLESS = {
    "delta.autoOptimize.autoCompact": _TEXT,
    "delta.autoOptimize.optimizeWrite": _FLAG,
    "delta.checkpoint.writeStatsAsStruct": _FLAG,
    "delta.checkpointInterval": _COUNT,
    "delta.checkpointRetentionDuration": _TEXT,
    "delta.compatibility.symlinkFormatManifest.enabled": _FLAG,
    "delta.dataSkippingNumIndexedCols": (r"-1|\d{1,9}", "a whole number, or -1 for all"),
    "delta.dataSkippingStatsColumns": _TEXT,
    "delta.deletedFileRetentionDuration": _TEXT,
    "delta.enableChangeDataFeed": _FLAG,
    "delta.enableExpiredLogCleanup": _FLAG,
    "delta.logRetentionDuration": _TEXT,
    "delta.parquet.compression.codec": _TEXT,
    "delta.targetFileSize": _TEXT,
    "delta.tuneFileSizesForRewrites": _FLAG,
}
_SPELLINGS = {name.lower(): name for name in _HARMLESS}
_NOT_SET = ("delta.", "pipelines.", "spark.")


def screen_properties(given: Iterable[tuple[str, str, Location]], warnings: list[str]) -> dict[str, str]:
    """Those to set, from each key with its value and its place. Each of the others gets a warning."""
    stored, seen = {}, set()
    for key, value, location in given:
        if (lowered := key.lower()) in seen:
            raise ProjectError(f"The property '{key}' is given twice.", location, fix="Keep one.")
        seen.add(lowered)
        if lowered.startswith("delta.constraints."):
            way = "Write CONSTRAINT name CHECK (...) in the list" if location.is_sql else "Use @dq.constraint"
            raise ProjectError(f"'{key}' cannot be set here.", location, fix=f"{way}.")
        if lowered.startswith("dq."):
            fix = "In Python, give such an option as an argument of its own. Remove the property, or rename it."
            raise ProjectError(f"The property '{key}' is named like an option of dq-assets.", location, fix=fix)
        if name := _SPELLINGS.get(lowered):
            pattern, expected = form = _HARMLESS[name]
            if not re.fullmatch(pattern, value, re.IGNORECASE):
                raise ProjectError(f"The property '{key}' is '{value}'.", location, fix=f"Give {expected}.")
            stored[name] = value.lower() if form is _FLAG else value
        elif lowered.startswith(_NOT_SET):
            warnings.append(not_set(key, location))
        else:
            stored[key] = value
    return stored


def not_set(key: str, location: Location) -> str:
    return f"{location}: the property '{key}' has no effect here, and is not set."
