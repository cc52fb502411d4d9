"""`spark.conf`: the project's configuration, and the settings of Spark that dq-assets has a fixed answer to."""

from collections.abc import Mapping

from dq_assets.errors import suggest
from dq_assets.sql.dataframes.errors import FrameError, calling_line

TIME_ZONE = "spark.sql.session.timeZone"
_FIXED = {
    "spark.sql.ansi.enabled": "true",
    "spark.sql.ansi.doubleQuotedIdentifiers": "false",
    "spark.sql.caseSensitive": "false",
    "spark.sql.timestampType": "TIMESTAMP_LTZ",
    "spark.sql.storeAssignmentPolicy": "ANSI",
    "spark.sql.mapKeyDedupPolicy": "EXCEPTION",
    "spark.sql.decimalOperations.allowPrecisionLoss": "true",
    "spark.sql.parser.escapedStringLiterals": "false",
    "spark.sql.parser.quotedRegexColumnNames": "false",
    "spark.sql.groupByOrdinal": "true",
    "spark.sql.orderByOrdinal": "true",
    "spark.sql.retainGroupColumns": "true",
    "spark.sql.function.concatBinaryAsString": "false",
    "spark.sql.jsonGenerator.ignoreNullFields": "true",
    "spark.sql.legacy.timeParserPolicy": "CORRECTED",
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
}
"""Another value would change what a query means."""
_DEFAULTS = {
    "spark.sql.shuffle.partitions": "200",
    "spark.sql.execution.pythonUDF.arrow.enabled": "true",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
    "spark.sql.execution.pandas.convertToArrowArraySafely": "true",
    **{
        f"spark.sql.session.localRelation{limit}": str(2**62)
        for limit in ("CacheThreshold", "SizeLimit", "ChunkSizeRows", "ChunkSizeBytes", "BatchOfChunksSizeBytes")
    },
}
"""Those that PySpark itself asks for."""
_SAME_ZONES = {"UTC", "ETC/UTC", "GMT", "Z", "+00:00"}
_NO_DEFAULT = object()


class Settings:
    """It has the methods of PySpark's RuntimeConfig, under their names."""

    def __init__(self, configuration: Mapping[str, str], timezone: str) -> None:
        self._own, self._fixed = dict(configuration), {**_FIXED, TIME_ZONE: timezone}

    def get(self, key: str, default: object = _NO_DEFAULT) -> object:
        known = {**(_DEFAULTS if default is _NO_DEFAULT else {}), **self.getAll}
        if key not in known and default is _NO_DEFAULT:
            close = suggest(key, self._own, "keys")
            raise FrameError(
                f'spark.conf has no key "{key}".',
                calling_line(),
                fix=f"{close + ' If not, add' if close.endswith('?') else 'Add'} it under configuration: in dq.yaml.",
            )
        return known.get(key, default)

    def set(self, key: str, value: object) -> None:
        given = str(value).lower() if isinstance(value, bool) else str(value)
        is_legacy = key.startswith("spark.sql.legacy.") and given.lower() in ("true", "legacy")
        both = {given.upper(), self._fixed.get(key, "false" if is_legacy else given).upper()}
        if len(both) > 1 and not both <= _SAME_ZONES:
            fix = f"Set timezone: {given} in dq.yaml." if key == TIME_ZONE else "Remove that line."
            if key == "spark.sql.ansi.enabled":
                fix = "Remove that line, and use try_cast or try_divide where a bad value should give NULL."
            raise FrameError(
                f"{key} is set to {given}, which would change what queries mean. "
                f"In dq-assets it is {self._fixed.get(key, 'off')}.",
                calling_line(),
                fix=fix,
            )
        self._own[key] = given

    def unset(self, key: str) -> None:
        self._own.pop(key, None)

    def isModifiable(self, key: str) -> bool:
        return key not in self._fixed

    @property
    def getAll(self) -> dict[str, str]:
        return {**self._own, **self._fixed}

    def _set_all(self, configs: Mapping[str, object], silent: bool) -> None:
        """`SparkSession.builder` calls it with its options."""
        for key, value in configs.items():
            self.set(key, value)

    def get_config_dict(self, *keys: str) -> dict[str, str | None]:
        """As PySpark's client has it."""
        return {key: {**_DEFAULTS, **self._fixed}.get(key) for key in keys}
