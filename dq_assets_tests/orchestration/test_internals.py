"""One module uses what Dagster does not make public. These tests fail when another does, or when Dagster changes."""

import ast
import re
from pathlib import Path

import dagster as dg
import pytest
import sqlalchemy
from dagster._annotations import is_public

from dq_assets.orchestration import internals
from dq_assets.quarantine.masking import Secrets
from dq_assets_tests.projects import files_with

PACKAGE = Path(internals.__file__).parents[1]
ASSET = dg.AssetKey("a")
CHECK = dg.AssetCheckKey(ASSET, "c")


def private_uses(code):
    """Imports from within Dagster's packages, underscored attributes, and what the instance does not mark as public."""
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            inner = r"dagster\w*\.(_|\w+\.)" if start else r"dagster\w*\."
            yield from (start + one.name for one in node.names if re.match(inner, start + one.name))
        elif isinstance(node, ast.Attribute):
            owner = ast.unparse(node.value)
            is_hidden = owner.endswith("instance") and not is_public(getattr(dg.DagsterInstance, node.attr))
            if is_hidden or (re.match(r"_[a-z]", node.attr) and owner != "self"):
                yield f"{owner}.{node.attr}"


def test_no_other_module_uses_what_is_private():
    files = set((PACKAGE / "orchestration").rglob("*.py")) - {Path(internals.__file__)}
    assert {file.name: uses for file in files if (uses := list(private_uses(file.read_text())))} == {}


@pytest.mark.parametrize(
    "code",
    [
        "from dagster._core.storage import tags",
        "from dagster import _check",
        "import dagster_postgres.utils",
        "context.instance.run_storage",
        "instance.get_runs()",
        "storage._engine = engine",
    ],
)
def test_each_kind_of_private_use_is_noticed(code):
    assert len(list(private_uses(code))) == 1


def test_a_home_has_the_files_and_the_columns_that_are_named(instance):
    home, columns = internals.home_of(instance), set()
    assert {str(file.relative_to(home)) for file in home.rglob("*.db")} == set(internals.SHARED_FILES)
    for name in internals.SHARED_FILES:
        found = sqlalchemy.inspect(sqlalchemy.create_engine(f"sqlite:///{home / name}", poolclass=sqlalchemy.NullPool))
        columns |= {(table, one["name"]) for table in found.get_table_names() for one in found.get_columns(table)}
    assert {*internals.JSON_COLUMNS.items(), *((table, "id") for table in internals.JSON_COLUMNS)} <= columns
    found, expected = internals.schema_revisions(instance)
    assert found and found == expected


def test_the_tags_of_a_version_are_those_that_dagster_writes(instance):
    @dg.asset(deps=["source"], code_version="code")
    def a():
        return dg.MaterializeResult(data_version=dg.DataVersion("data"))

    [event] = dg.materialize([a, dg.AssetSpec("source")], instance=instance).get_asset_materialization_events()
    inputs = {dg.AssetKey("source"): internals.DEFAULT_DATA_VERSION}
    assert event.materialization.tags == internals.version_tags("data", "code", inputs)


def test_a_check_is_tied_to_a_materialization_and_read_back(instance):
    assert internals.last_evaluations(instance, [CHECK]) == [] and internals.latest_check_ids(instance, [CHECK]) == {}
    instance.report_runless_asset_event(dg.AssetMaterialization(ASSET))
    [record], ids = instance.fetch_materializations(ASSET, limit=1).records, set()
    for passed in (True, False):
        evaluation = dg.AssetCheckEvaluation(ASSET, CHECK.name, passed, {}, internals.check_target(instance, ASSET))
        instance.report_runless_asset_event(evaluation)
        ids.add(internals.latest_check_ids(instance, [CHECK])[CHECK])
    [last] = internals.last_evaluations(instance, [CHECK])
    assert (last.passed, last.target_materialization_data.storage_id, len(ids)) == (False, record.storage_id, 2)


def test_a_step_knows_the_assets_of_its_whole_run():
    seen = []
    assets = [dg.asset(name=name)(lambda context: seen.append(internals.selected_assets(context))) for name in "abc"]
    dg.materialize_to_memory(assets, selection=["a", "b"])
    assert seen == [{ASSET, dg.AssetKey("b")}] * 2


def test_a_materialization_is_recorded_as_a_steps_own_and_not_kept_in_memory(instance):
    @dg.op
    def work(context):
        internals.report_materialization(context, dg.AssetMaterialization(ASSET))

    result = dg.GraphDefinition(name="g", node_defs=[work]).to_job().execute_in_process(instance=instance)
    event = instance.get_latest_materialization_event(ASSET)
    assert (event.run_id, event.step_key, result.get_asset_materialization_events()) == (result.run_id, "work", [])


def test_a_step_is_shown_as_failed_and_the_next_one_runs(instance):
    @dg.success_hook
    def hook(context):
        internals.show_step_as_failed(context, "It failed.", "This is why.")

    @dg.op
    def first():
        return 1

    @dg.op
    def second(number):
        return number

    @dg.job
    def both():
        second(first.with_hooks({hook})())

    run_id = both.execute_in_process(instance=instance).run_id
    assert internals.step_statuses(instance, run_id) == {"first": "FAILURE", "second": "SUCCESS"}
    assert len(list(internals.home_of(instance).glob(internals.RUN_FILES))) == 2


def test_a_run_is_tagged_and_failed_and_dagster_tags_a_failure_with_its_reason(instance):
    @dg.op
    def fail():
        raise dg.Failure

    @dg.job
    def failing():
        fail()

    run = instance.get_run_by_id(failing.execute_in_process(instance=instance, raise_on_error=False).run_id)
    assert run.tags[internals.FAILURE_REASON_TAG] == "STEP_FAILURE"
    assert not internals.is_launched(run) and not internals.was_queued(instance, run.run_id)
    run = instance.add_run(dg.DagsterRun("j", status=dg.DagsterRunStatus.STARTED))
    internals.tag_run(instance, run.run_id, {"a": "b"})
    internals.report_run_failed(instance, run, "Gone.")
    run = instance.get_run_by_id(run.run_id)
    assert (run.status, run.tags["a"]) == (dg.DagsterRunStatus.FAILURE, "b")


def test_an_edited_config_is_read_back_and_its_earlier_form_is_in_no_file(instance):
    edited, other = (instance.add_run(dg.DagsterRun("j", run_config={"where": text})) for text in ("hush", "loud"))
    internals.edit_run_configs(instance, [edited.run_id], lambda config: {"where": "masked"})
    assert [instance.get_run_by_id(run.run_id).run_config["where"] for run in (edited, other)] == ["masked", "loud"]
    assert files_with(internals.home_of(instance), "hush") == []


def test_a_masked_event_is_read_back(instance):
    rows = [dg.TableRecord({"email": "ann@hush.org", "town": "Ely"}), dg.TableRecord({"email": "ben", "town": "Rye"})]
    metadata = {"sample": dg.MetadataValue.table(rows), "note": "About ann@hush.org"}
    instance.report_runless_asset_event(dg.AssetMaterialization(ASSET, metadata=metadata))
    file = internals.home_of(instance) / "history/runs/index.db"
    with sqlalchemy.create_engine(f"sqlite:///{file}", poolclass=sqlalchemy.NullPool).begin() as session:
        for table in ("event_logs", "asset_keys"):
            assert internals.mask_column(session, table, internals.JSON_COLUMNS[table], Secrets(["ann@hush.org"])) == 1
    shown = instance.get_latest_materialization_event(ASSET).asset_materialization.metadata
    assert [list(row.data.values()) for row in shown["sample"].records] == [["***", "***"], ["ben", "Rye"]]
    assert shown["note"].value == "About ***"
