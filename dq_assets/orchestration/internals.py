"""All that dq-assets needs of Dagster and that Dagster's public interface does not offer.

No other module imports a private module of Dagster, calls a method of its instance that is not marked as public, or
reads its storage. `test_internals.py` holds the others to that, and tries each of these on the installed Dagster.
Only `keep_log_handlers` replaces a part of Dagster, and only on one instance.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import dagster as dg
import sqlalchemy
from dagster._core.definitions import data_version
from dagster._core.definitions.asset_checks.asset_check_evaluation import AssetCheckEvaluationTargetMaterializationData
from dagster._core.events import StepMaterializationData
from dagster._core.execution.plan.objects import StepFailureData
from dagster._core.storage import tags as run_tags
from dagster._core.storage.noop_compute_log_manager import NoOpComputeLogManager
from dagster_shared.error import SerializableErrorInfo

from dq_assets.quarantine.masking import Secrets
from dq_assets.spec.sensitive import MASK

# The instance

NO_CAPTURE = {"module": NoOpComputeLogManager.__module__, "class": NoOpComputeLogManager.__name__}
"""The `compute_logs` setting under which a step's output stays on the terminal."""
SHARED_FILES = {
    "history/runs.db": "the list of past runs",
    "history/runs/index.db": "the history of assets and checks",
    "schedules/schedules.db": "the sensors' past ticks, and which schedules and sensors are on",
}
"""The SQLite files in a home, and what each has."""
RUN_FILES = "history/runs/*.db"
_MAY_WRITE = "SELECT has_table_privilege('runs', 'INSERT') AND current_setting('transaction_read_only') = 'off'"


def home_of(instance: dg.DagsterInstance) -> Path:
    return Path(instance.root_directory)


def create_storages(instance: dg.DagsterInstance) -> None:
    """Dagster would create each at its first use, when the lock on the home is no longer held."""
    _ = instance.run_storage, instance.event_log_storage, instance.schedule_storage


def keep_log_handlers(instance: dg.DagsterInstance) -> None:
    """Spares the process's logging, unless dagster.yaml declares log handlers.

    Even with none declared, Dagster calls `logging.config.dictConfig` at each step. That closes every handler of the
    process, a notebook's or a server's too, and deadlocks with a run in another thread that is logging an event.
    """
    if not instance.get_python_log_dagster_handler_config():
        vars(instance)["get_yaml_python_handlers"] = list


def create_storage_id(instance: dg.DagsterInstance) -> None:
    """The UI's first page would write this id, which a read-only role cannot."""
    storage: Any = instance.run_storage
    storage.get_run_storage_id()


def schema_revisions(instance: dg.DagsterInstance) -> tuple[object, object]:
    """Returns the revision of the database's schema, and the one that this Dagster expects."""
    return instance.run_storage.alembic_version() or (None, None)


def has_tables(session: sqlalchemy.Connection) -> bool:
    return sqlalchemy.inspect(session).has_table("runs")


def may_write(session: sqlalchemy.Connection) -> bool:
    return bool(session.scalar(sqlalchemy.text(_MAY_WRITE)))


def postgres_url(settings: Mapping[str, Any]) -> str:
    """Raises `ImportError` without dagster-postgres."""
    from dagster_postgres.utils import pg_url_from_config

    return pg_url_from_config(settings)


def postgres_engine(url: str, settings: Mapping[str, Any], **options: Any) -> sqlalchemy.Engine:
    """It logs in as Dagster does, with a cloud's short-lived passwords if the settings have an `auth_provider`."""
    from dagster_postgres.utils import create_pg_engine, get_token_provider_from_config

    return create_pg_engine(url, get_token_provider_from_config(settings), **options)


def postgres_errors() -> tuple[type[Exception], ...]:
    from dagster_postgres.utils import DagsterPostgresException

    return sqlalchemy.exc.SQLAlchemyError, DagsterPostgresException


def forget_ticks_after(instance: dg.DagsterInstance, timestamp: float) -> None:
    """Makes each sensor due whose last tick is dated later than that."""
    for state in instance.all_instigator_state():
        data: Any = state.instigator_data
        times = [getattr(data, name, None) or 0 for name in ("last_tick_timestamp", "last_tick_start_timestamp")]
        if max(times) > timestamp:
            untimed = data._replace(last_tick_timestamp=None, last_tick_start_timestamp=None)
            instance.update_instigator_state(state.with_data(untimed))


# Runs

FAILURE_REASON_TAG = run_tags.RUN_FAILURE_REASON_TAG
CODE_SERVER_TAG = run_tags.GRPC_INFO_TAG
"""Has the address of the code server to which Dagster's default launcher gave a run, as JSON."""


def tag_run(instance: dg.DagsterInstance, run_id: str, tags: Mapping[str, str]) -> None:
    instance.add_run_tags(run_id, tags)


def report_run_failed(instance: dg.DagsterInstance, run: dg.DagsterRun, message: str) -> None:
    instance.report_run_failed(run, message)


def has_default_launcher(instance: dg.DagsterInstance) -> bool:
    return isinstance(instance.run_launcher, dg.DefaultRunLauncher)


def is_launched(run: dg.DagsterRun) -> bool:
    """Whether the daemon or the UI made the run, and not a command in its own process."""
    return run.remote_job_origin is not None


def was_queued(instance: dg.DagsterInstance, run_id: str) -> bool:
    return bool(instance.all_logs(run_id, of_type=dg.DagsterEventType.RUN_ENQUEUED))


def process_id(instance: dg.DagsterInstance, run_id: str) -> int | None:
    """Returns the id of the process that a code server started for the run, once it has."""
    for entry in instance.all_logs(run_id, of_type=dg.DagsterEventType.ENGINE_EVENT):
        if pid := entry.get_dagster_event().engine_event_data.metadata.get("pid"):
            return int(str(pid.value))
    return None


def step_statuses(instance: dg.DagsterInstance, run_id: str) -> dict[str, str]:
    """By the key of each step that has begun: SUCCESS, FAILURE, SKIPPED or IN_PROGRESS."""
    return {step.step_key: step.status.value for step in instance.get_run_step_stats(run_id) if step.status}


def show_step_as_failed(context: dg.HookContext, message: str, details: str) -> None:
    """Call it in a success hook. The UI goes by the failure that this adds to the log, and the executor does not."""
    succeeded = dg.DagsterEventType.STEP_SUCCESS
    [latest] = context.instance.get_records_for_run(context.run_id, None, succeeded, 1, ascending=False).records
    success = latest.event_log_entry.get_dagster_event()
    event = dg.DagsterEvent(
        dg.DagsterEventType.STEP_FAILURE.value,
        context.job_name,
        step_handle=success.step_handle,
        node_handle=success.node_handle,
        event_specific_data=StepFailureData(SerializableErrorInfo(details, [], "Failure"), None),  # type: ignore[no-untyped-call]
        message=message,
    )
    context.instance.report_dagster_event(event, context.run_id, "ERROR")


# Assets and checks

DATA_VERSION_TAG, CODE_VERSION_TAG = data_version.DATA_VERSION_TAG, data_version.CODE_VERSION_TAG
DEFAULT_DATA_VERSION = data_version.DEFAULT_DATA_VERSION.value
"""The version of an asset that is given none."""
input_version_tag = data_version.get_input_data_version_tag


def version_tags(version: str, code: str, inputs: Mapping[dg.AssetKey, str]) -> dict[str, str]:
    """The tags by which a materialization says which version of each input it has read."""
    tags = {DATA_VERSION_TAG: version, data_version.DATA_VERSION_IS_USER_PROVIDED_TAG: "true", CODE_VERSION_TAG: code}
    for key, read in inputs.items():
        tags[input_version_tag(key)] = read
        tags[data_version.get_input_event_pointer_tag(key)] = data_version.NULL_EVENT_POINTER
    return tags


def selected_assets(context: dg.AssetExecutionContext) -> set[dg.AssetKey]:
    """Those of the whole run, and not only of this step."""
    return set(context.run.asset_selection or context.job_def.asset_layer.executable_asset_keys)


def report_materialization(context: dg.OpExecutionContext, materialization: dg.AssetMaterialization) -> None:
    """Records it as the step's, at once. A run in this process keeps all that a step yields in memory."""
    event = dg.DagsterEvent(
        dg.DagsterEventType.ASSET_MATERIALIZATION.value,
        context.job_name,
        step_key=context.op.name,
        event_specific_data=StepMaterializationData(materialization),
        message=f"Materialized {materialization.asset_key.to_user_string()}.",
    )
    context.instance.report_dagster_event(event, context.run.run_id)


def check_target(
    instance: dg.DagsterInstance, key: dg.AssetKey
) -> AssetCheckEvaluationTargetMaterializationData | None:
    """Ties a check's evaluation to the asset's latest materialization, if it has one."""
    for record in instance.fetch_materializations(key, limit=1).records:
        return AssetCheckEvaluationTargetMaterializationData(
            storage_id=record.storage_id, run_id=record.run_id, timestamp=record.timestamp
        )
    return None


def last_evaluations(instance: dg.DagsterInstance, keys: Sequence[dg.AssetCheckKey]) -> list[dg.AssetCheckEvaluation]:
    """Of the checks that were ever evaluated. A run that only planned one does not count."""
    summaries = instance.event_log_storage.get_asset_check_summary_records(keys).values()
    records = filter(None, (summary.last_completed_check_execution_record for summary in summaries))
    return [record.evaluation for record in records if record.evaluation]


def latest_check_ids(instance: dg.DagsterInstance, keys: Sequence[dg.AssetCheckKey]) -> dict[dg.AssetCheckKey, int]:
    """A check gets another id whenever it is planned or evaluated anew."""
    records = instance.event_log_storage.get_latest_asset_check_execution_by_key(keys)
    return {key: record.id for key, record in records.items()}


# Editing what is recorded. Dagster can delete a whole run, but cannot edit one, and keeps copies of its events.

JSON_COLUMNS = {
    "event_logs": "event",
    "runs": "run_body",
    "asset_keys": "last_materialization",
    "asset_check_executions": "evaluation_event",
    "job_ticks": "tick_body",
    "bulk_actions": "body",
    "daemon_heartbeats": "body",
}
"""By table, the column whose JSON has text for people. A Postgres may have other tables, which are not Dagster's."""
_TEXT_KEYS = frozenset({"message", "user_message", "description", "text", "md_str", "where", "set", "reason"})
_PAGE_ROWS = 2000


def mask_column(session: sqlalchemy.Connection, table: str, column: str, secrets: Secrets) -> int:
    """Masks the secrets in messages, samples and configs. Returns the number of rows that had any."""

    def whole_sample(item: dict[str, Any]) -> dict[str, Any]:
        if item.get("__class__") != "TableRecord":
            return item
        texts = [value for value in item["data"].values() if isinstance(value, str)]
        is_theirs = any(text in secrets.values or secrets.mask(text) != text for text in texts)
        return {**item, "data": dict.fromkeys(item["data"], MASK)} if is_theirs else item

    def masked(cell: str) -> Any:
        return secrets.mask_json(json.loads(cell, object_hook=whole_sample), _TEXT_KEYS)

    return _edit_json(session, table, column, masked)


def edit_run_configs(
    instance: dg.DagsterInstance, run_ids: Sequence[str], edit: Callable[[Mapping[str, Any]], Mapping[str, Any]]
) -> None:
    def edited(cell: str) -> Any:
        body = json.loads(cell)
        return {**body, "run_config": edit(body["run_config"])} if body.get("run_config") else body

    storage: Any = instance.run_storage
    with storage.connect() as session:
        changed = _edit_json(session, "runs", "run_body", edited, sqlalchemy.column("run_id").in_(run_ids))
    # Free pages and the write-ahead log have the earlier form. If another process is in the way, they keep it a while.
    with suppress(sqlalchemy.exc.OperationalError), storage.connect() as session:
        if changed and session.dialect.name == "sqlite":
            session.exec_driver_sql("VACUUM")
            session.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")


def _edit_json(session: sqlalchemy.Connection, name: str, column: str, edit: Callable[[str], Any], *only: Any) -> int:
    """Goes a page at a time. A row that a run changes meanwhile is not overwritten, but read again."""

    def edited(cell: object) -> str | None:
        with suppress(json.JSONDecodeError):
            if isinstance(cell, str) and cell.startswith("{"):
                return text if (text := json.dumps(edit(cell))) != json.dumps(json.loads(cell)) else None
        return None

    key = sqlalchemy.column("rowid" if session.dialect.name == "sqlite" else "id", sqlalchemy.BigInteger)
    table = sqlalchemy.table(name, key, body := sqlalchemy.column(column, sqlalchemy.Text))
    page, after, changed = sqlalchemy.select(key, body).where(*only).order_by(key).limit(_PAGE_ROWS), 0, 0
    cell: object
    while rows := session.execute(page.where(key > after)).all():
        for after, cell in rows:
            while text := edited(cell):
                if session.execute(table.update().where(key == after, body == cell).values({column: text})).rowcount:
                    changed += 1
                    break
                cell = session.scalar(sqlalchemy.select(body).where(key == after))
    return changed
