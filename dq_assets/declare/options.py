"""Checking the arguments of a declaration."""

import codecs
import os
import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    InstanceOf,
    StrictBool,
    StrictInt,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from dq_assets.declare.declarations import Call
from dq_assets.errors import Location, ProjectError, suggest
from dq_assets.rules.date_patterns import read_pattern
from dq_assets.spec.durations import read_duration
from dq_assets.spec.engines import read_engine
from dq_assets.spec.files import Files, Format, OnChange, OnRepeat, SparkReading
from dq_assets.spec.monitors import Granularity, ProblemType
from dq_assets.spec.rules import Action
from dq_assets.spec.tables import OnNewColumns
from dq_assets.spec.value_formats import EVERY_COLUMN

_TUNING = ("spark_conf", "cluster_by", "cluster_by_auto")
_ELSEWHERE = {
    ("ingest", "schema"): "Bronze keeps values as written; give the schema to the table that reads it.",
    ("ingest", "header"): "For lines above the header pass skip_rows=, and for files with none, columns=[...].",
    ("ingest", "round_to_scale"): "Give it to the table that has the schema.",
    ("table", "null_values"): "Give it to dq.ingest, or use nullif in the query.",
    ("materialized_view", "keys"): "Keys belong to a streaming @dq.table; here, deduplicate in the query.",
    ("materialized_view", "apply_as_deletes"): "It belongs to a @dq.table with keys=; here, filter in the query.",
    ("materialized_view", "scd_type"): "A history is a streaming @dq.table with keys=.",
    ("table", "snapshot"): "Give it to dq.ingest, and give this table keys=.",
    ("table", "stored_as_scd_type"): "Write scd_type=.",
    ("table", "track_history_column_list"): "Write track_history=.",
    ("table", "track_history_except_column_list"): "Write track_history_except=.",
    **{
        ("append_flow", name): "Flows share it, so give it to the table."
        for name in ("schema", "keys", "sequence_by", "scd_type")
    },
    ("monitor", "name"): 'Give the name first: dq.monitor("schema.table", ...).',
    ("monitor", "enabled"): "To leave a table out, name it under monitoring: exclude: in dq.yaml.",
    ("temporary_view", "inputs"): "A temporary view is SQL; use @dq.materialized_view for a pandas body.",
}


def _by_column(value: object) -> object:
    if isinstance(value, Mapping):
        return {name.lower() if isinstance(name, str) else name: own for name, own in value.items()}
    return {EVERY_COLUMN: value}


def _for_columns(value: object) -> object:
    names = [value] if isinstance(value, str) else value
    return _by_column(dict.fromkeys(names, True) if isinstance(names, list | tuple) else value)


_ONE_OR_MORE = BeforeValidator(lambda names: (names,) if isinstance(names, str) else names)
Names = Annotated[tuple[str, ...], _ONE_OR_MORE]
Texts = Annotated[Names, AfterValidator(lambda texts: tuple(text.strip(" ") for text in texts))]
Text = Annotated[str, Field(min_length=1)]
PathText = Annotated[Text, BeforeValidator(lambda path: os.fspath(path) if isinstance(path, os.PathLike) else path)]
Patterns = Annotated[Names, AfterValidator(lambda patterns: tuple(map(read_pattern, patterns)))]


class _Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class ViewOptions(_Options):
    name: Text | None = None
    comment: str | None = None


class FormOptions(_Options):
    """Each takes one value for all columns, or a dict by column."""

    decimal: Annotated[dict[str, Literal[".", ","]], BeforeValidator(_by_column)] = {}
    day_first: Annotated[dict[str, StrictBool], BeforeValidator(_by_column)] = {}
    formats: Annotated[dict[str, Patterns], BeforeValidator(_by_column)] = {}


class IngestOptions(FormOptions):
    name: Text
    path: PathText
    format: Format | None = None
    delimiter: str | None = None
    encoding: str | None = None
    quote: Literal['"', "'", ""] | None = None
    escape: Literal['"', "\\"] | None = None
    trust_quotes: StrictBool = False
    trailing_delimiter: StrictBool = False
    skip_rows: StrictInt | None = Field(default=None, ge=0)
    header_rows: StrictInt | None = Field(default=None, ge=1, le=10)
    columns: tuple[Text, ...] = ()
    widths: tuple[Annotated[StrictInt, Field(ge=1, le=1 << 20)], ...] = Field(default=(), validate_default=True)
    sheet: Text | None = None
    member: Text | None = None
    records: str | None = None
    null_values: Annotated[dict[str, Texts], BeforeValidator(_by_column)] = {}
    hold_totals: StrictBool = True
    growing: StrictBool | None = None
    snapshot: StrictBool = False
    on_bad_file: Literal["fail", "warn"] = "fail"
    on_changed_file: OnChange = "refuse"
    on_duplicate_file: OnRepeat = "skip"
    on_new_columns: OnNewColumns = "add"
    sensitive: Names = ()
    safe: Names = ()
    comment: str | None = None
    table_properties: dict[str, str] = {}

    @property
    def files(self) -> Files:
        return Files(**{name: value for name, value in self if name in Files.__dataclass_fields__})

    @model_validator(mode="before")
    @classmethod
    def _names_of_widths(cls, given: dict[str, Any]) -> dict[str, Any]:
        if isinstance(widths := given.get("widths"), Mapping):
            return {"columns": tuple(widths), **given, "widths": tuple(widths.values())}
        return given

    @field_validator("widths")
    @classmethod
    def _fit_the_columns(cls, widths: tuple[int, ...], known: ValidationInfo) -> tuple[int, ...]:
        kind, columns = known.data.get("format"), known.data.get("columns")
        if kind and (kind == "fixed") != bool(widths):
            raise ValueError(
                'should be given with format="fixed", as in widths={"id": 4, "name": 20}, and with no other'
            )
        if widths and columns and len(widths) != len(columns):
            raise ValueError(f"should have a width for each of the {len(columns)} in columns=")
        return widths

    @field_validator("snapshot")
    @classmethod
    def _is_whole(cls, snapshot: bool, known: ValidationInfo) -> bool:
        if snapshot and known.data.get("growing"):
            raise ValueError("should be left out with growing=True, since a file that grows is not yet the whole data")
        return snapshot

    @field_validator("on_changed_file")
    @classmethod
    def _fits_snapshots(cls, action: OnChange, known: ValidationInfo) -> OnChange:
        if known.data.get("snapshot") and action != "replace":
            raise ValueError("should be left out with snapshot=True, where a file that changes is the next snapshot")
        return action

    @field_validator("delimiter")
    @classmethod
    def _is_one_character(cls, delimiter: str) -> str:
        if len(delimiter) != 1 or not delimiter.isascii() or delimiter in "\"'\r\n\0":
            raise ValueError("should be one ASCII character other than a quote or a line end")
        return delimiter

    @field_validator("encoding")
    @classmethod
    def _is_an_encoding(cls, encoding: str) -> str:
        try:
            "".encode(codecs.lookup(encoding).name)
        except LookupError as error:
            raise ValueError('should be the name of an encoding, such as "cp1252"') from error
        return encoding


class SqlIngestOptions(IngestOptions):
    private: StrictBool = False
    view: str | None = None
    spark: InstanceOf[SparkReading] = SparkReading()
    format: Format | Literal["text"] | None = None  # type: ignore[assignment]


class MaterializedOptions(ViewOptions, FormOptions):
    schema_: Any = Field(default=None, alias="schema")
    inputs: dict[str, str] = {}
    partition_cols: Names = ()
    on_new_columns: OnNewColumns | None = None
    on_schema_violation: Action = Action.QUARANTINE
    round_to_scale: Annotated[dict[str, StrictBool], BeforeValidator(_for_columns)] = {}
    table_properties: dict[str, str] = {}
    sensitive: Names = ()
    safe: Names = ()
    engine: Annotated[str, AfterValidator(read_engine)] | None = None
    private: StrictBool = False
    temporary: StrictBool = False


class StreamingOptions(MaterializedOptions):
    keys: Names = ()
    sequence_by: Annotated[tuple[Text, ...], _ONE_OR_MORE] = ()
    apply_as_deletes: Text | None = None
    apply_as_truncates: Text | None = None
    ignore_null_updates: StrictBool = False
    from_snapshots: StrictBool = False
    scd_type: Annotated[Literal[1, 2], BeforeValidator(lambda given: {"1": 1, "2": 2}.get(str(given), str(given)))] = 1
    track_history: Names | None = None
    track_history_except: Names = ()
    track_sequence: StrictBool = False
    except_column_list: Names = ()
    on_missing_columns: Literal["hold", "null"] = "hold"


class FlowOptions(ViewOptions):
    target: Text
    once: StrictBool = False
    updates: StrictBool = False
    inputs: dict[str, str] = {}


class QuarantineOptions(_Options):
    max_rate: float | None = Field(default=None, ge=0, le=1)
    replay_at_rows: int | None = Field(default=None, ge=1)
    replay_at_age: Annotated[timedelta, BeforeValidator(read_duration)] | None = None
    expire_after: Annotated[timedelta, BeforeValidator(read_duration)] | None = None
    close_superseded: StrictBool = True


def _granularity(given: object) -> object:
    word = re.sub(r"^1 ?", "", given.lower().strip()) if isinstance(given, str) else None
    units = ("hour", "day", "week", "month", "year")
    return next((f"1 {unit}" for unit in units if word in (unit, "mo" if unit == "month" else unit[0])), given)


class MonitorOptions(_Options):
    table: Text | None = None
    path: PathText | None = None
    timestamp: Text | None = None
    slices: Annotated[tuple[Text, ...], _ONE_OR_MORE] = ()
    deadline: Any = None
    profile: StrictBool = True
    granularity: Annotated[tuple[Annotated[Granularity, BeforeValidator(_granularity)], ...], _ONE_OR_MORE] = ()
    metrics: dict[Text, Text] = {}
    baseline: Text | None = None
    prediction: Text | None = None
    label: Text | None = None
    model_id: Text | None = None
    problem_type: ProblemType | None = None
    sensitive: Names = ()


class CheckOptions(_Options):
    name: Text
    on: Text
    query: Text
    blocking: StrictBool


Options = TypeVar("Options", bound=_Options)


def what_is_wanted(error: ValidationError) -> str:
    return re.sub(r"^(Value error, |Input |String )", "", error.errors()[0]["msg"])


def read_options(model: type[Options], call: Call, location: Location, warnings: list[str]) -> Options:
    given: Mapping[str, Any] = {**call.arguments, **call.unknown}
    warnings += [f"{location}: {name}= tunes Spark, and has no effect here." for name in _TUNING if name in given]
    try:
        return model.model_validate({k: value for k, value in given.items() if value is not None and k not in _TUNING})
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0])
        if first["type"] == "extra_forbidden":
            known = [field.alias or key for key, field in model.model_fields.items()]
            hint = _ELSEWHERE.get((call.name, name)) or suggest(name, known, "arguments")
            raise ProjectError(f'dq.{call.name} has no argument "{name}".', location, fix=hint) from error
        written = call.written.get(name)
        # An engine's address may have a token.
        shown = "" if name == "engine" else f", but is {first['input'] if written else given.get(name)!r}"
        label, where = (written.label, written.location) if written else (f"{name}= of dq.{call.name}", location)
        raise ProjectError(f"{label} {what_is_wanted(error)}{shown}.", where, fix="Correct the value.") from error
