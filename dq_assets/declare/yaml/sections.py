"""The shape of the destinations, alerts, jobs, monitoring and maintenance in dq.yaml."""

import math
from datetime import timedelta
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from dq_assets.declare.yaml.variables import unquoted
from dq_assets.spec.alerts import When
from dq_assets.spec.durations import read_duration
from dq_assets.spec.jobs import RunIf
from dq_assets.spec.project import Maintenance

_LONGEST = timedelta(days=3650)


def length_of_time(value: object) -> timedelta:
    """A bare number is seconds."""
    value = unquoted(value)
    try:
        is_seconds = isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)
        length = read_duration(f"{value:f}s" if is_seconds else value)
    except OverflowError:
        length = timedelta.max
    if length > _LONGEST:
        raise ValueError("should be ten years at most")
    return length


def time_to_keep(value: object) -> timedelta:
    """A bare number is refused, but for 0: days that were taken for seconds would cost a table its history."""
    return timedelta() if str(value) == "0" else length_of_time(str(value))


def _not_zero(length: timedelta) -> timedelta:
    if not length:
        raise ValueError("should be more than 0, or left out")
    return length


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _task_keys(value: object) -> object:
    """Lakeflow writes each as `{task_key: NAME}`."""
    items = value if isinstance(value, list) else [value]
    keys = [item["task_key"] if isinstance(item, dict) and set(item) == {"task_key"} else item for item in items]
    return [str(key) if isinstance(key, int) else key for key in keys]


def _arguments(value: object) -> object:
    if isinstance(value, str):
        raise ValueError("should be a list of the program and its arguments, such as [dbt, test], as no shell runs it")
    return value


Text = Annotated[str, Field(min_length=1)]
Words = Annotated[list[Text], BeforeValidator(_listed)]
SomeWords = Annotated[list[Text], Field(min_length=1), BeforeValidator(_listed)]
Length = Annotated[timedelta, BeforeValidator(length_of_time), AfterValidator(_not_zero)]
Schedule = Annotated[Text | None, BeforeValidator(lambda value: None if unquoted(value) is False else value)]
Count = Annotated[int, BeforeValidator(unquoted)]
Flag = Annotated[bool, BeforeValidator(unquoted)]
Threshold = Annotated[Any, BeforeValidator(unquoted)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_is_absent(cls, values: Any) -> Any:
        """As when all that was under a key is commented out."""
        if not isinstance(values, dict):
            return values
        is_group = {name for name, field in cls.model_fields.items() if field.default_factory}
        return {name: value for name, value in values.items() if value is not None or name not in is_group}


class DestinationSection(Section):
    webhook: Text | None = None
    apprise: Text | None = None
    secret: Text | None = None
    headers: dict[str, Text] = Field(default_factory=dict)
    timeout: Length = timedelta(seconds=10)


class AlertSection(Section):
    when: When = Field(strict=False, examples=["gate_closed"])
    notify: SomeWords = Field(examples=["[ops]"])
    tables: SomeWords | None = None
    above: Threshold = None
    below: Threshold = None
    rules: SomeWords | None = None
    min_rows: Count = Field(default=1, ge=1)
    query: Text | None = None
    column: Text | None = None
    remind: Length | None = None


class MonitoringSection(Section):
    schedule: Schedule = "45 * * * *"
    exclude: Words = Field(default_factory=list)


class MaintenanceSection(Section):
    schedule: Schedule = "15 3 * * *"
    keep: Annotated[timedelta, BeforeValidator(time_to_keep)] = Maintenance.keep


class NotifySection(Section):
    on_start: Words = Field(default_factory=list)
    on_success: Words = Field(default_factory=list)
    on_failure: Words = Field(default_factory=list)
    on_overrun: Words = Field(default_factory=list)


class TaskSection(Section):
    task_key: Text = Field(examples=["validate"])
    update: SomeWords | None = None
    replay: SomeWords | None = None
    triage: SomeWords | None = None
    monitor: SomeWords | None = None
    sql: Text | None = None
    command: Annotated[list[str], Field(min_length=1), BeforeValidator(_arguments)] | None = None
    full_refresh: Flag = False
    depends_on: Annotated[list[Text], BeforeValidator(_task_keys)] = Field(default_factory=list)
    run_if: Annotated[RunIf, BeforeValidator(lambda value: value.upper() if isinstance(value, str) else value)] = Field(
        default=RunIf.ALL_SUCCESS, strict=False
    )
    retries: Count = Field(default=0, ge=0)
    retry_delay: Annotated[timedelta, BeforeValidator(length_of_time)] = timedelta()
    timeout: Length | None = None
    warn_after: Length | None = None
    notify: NotifySection = Field(default_factory=NotifySection)


class JobSection(Section):
    tasks: list[TaskSection] = Field(min_length=1, examples=["[{task_key: validate, update: [silver.orders]}]"])
    description: str | None = None
    schedule: str | None = None
    warn_after: Length | None = None
    notify: NotifySection = Field(default_factory=NotifySection)
