"""`${NAME}` in dq.yaml, and paths that look as if they had a variable."""

from datetime import timedelta

import pytest

from dq_assets.declare.loader import load_project, load_settings
from dq_assets.declare.yaml.config import read_config
from dq_assets.errors import ProjectError
from dq_assets_tests.projects import dq


def loaded(shop, settings):
    shop.ingest()
    shop.write("dq.yaml", f"name: shop\n{settings}\n")
    return load_project(shop.root)


def test_the_lake_is_where_its_variable_says(shop, monkeypatch):
    monkeypatch.setenv("LAKE", f"{shop.root}/elsewhere\n")
    loaded(shop, "storage: ${LAKE}")
    shop.land("id / 1")
    shop.update()
    assert (shop.root / "elsewhere/bronze/t/_delta_log").is_dir()
    assert not list(shop.root.glob("*LAKE*"))


@pytest.mark.parametrize("value", [None, "", " "])
def test_a_variable_with_no_value_stops_the_run_and_makes_no_folder(shop, monkeypatch, value):
    monkeypatch.delenv("LAKE", raising=False) if value is None else monkeypatch.setenv("LAKE", value)
    shop.ingest()
    shop.write("dq.yaml", "name: shop\nstorage: ${LAKE}/shop\n")
    result = dq("run", "--project", shop.root)
    assert result.status == 2
    assert 'dq.yaml:2: "storage" uses ${LAKE}, but the environment variable LAKE is not set' in result.err
    assert {path.name for path in shop.root.iterdir()} == {"dq.yaml", "pipelines"}


def test_any_value_may_have_variables_but_a_command_and_a_destination_keep_theirs(shop, monkeypatch):
    for name, value in {"N": "010", "SEVEN": "7", "YES": "true", "OFF": "off", "ODD": "a: [${N}] # b"}.items():
        monkeypatch.setenv(name, value)
    settings = """
        name: ${N}
        sensor_interval: "${SEVEN}"
        memory_limit: ${SEVEN}GB
        monitoring: {schedule: "${OFF}"}
        destinations: {ops: {webhook: "${ODD}", secret: "${UNSET}", headers: {A: "${N}"}, timeout: "${SEVEN}"}}
        alerts: {a: {when: quarantine_rows, notify: ops, above: "${SEVEN}"}}
        jobs:
          j:
            description: ${ODD} costs $5, $${N} and ${not.one}
            tasks:
              - {task_key: "t${N}", update: ["a.b${SEVEN}"], full_refresh: "${YES}", retries: "${SEVEN}"}
              - {task_key: c, command: [sh, -c, "echo ${UNSET} ${N} $${N}"]}
    """
    shop.write("dq.yaml", settings)
    config, _ = read_config(shop.root)
    (update, command), ops = config.jobs["j"].tasks, config.destinations["ops"]
    assert (config.name, config.sensor_interval, config.memory_limit) == ("010", 7, 7 * 10**9)
    assert (config.monitoring.schedule, config.alerts["a"].above) == (None, 7)
    assert config.jobs["j"].description == "a: [${N}] # b costs $5, ${N} and ${not.one}"
    assert (update.task_key, update.update, update.full_refresh, update.retries) == ("t010", ["a.b7"], True, 7)
    assert command.command == ["sh", "-c", "echo ${UNSET} ${N} $${N}"]
    assert (ops.webhook, ops.secret, ops.headers) == ("${ODD}", "${UNSET}", {"A": "${N}"})
    assert ops.timeout == timedelta(seconds=7)
    assert type(config.name) is str


@pytest.mark.parametrize("key", ["dagster_url", "engine", "storage", "sensor_interval", "jobs"])
def test_an_error_does_not_show_a_variables_value(shop, monkeypatch, key):
    monkeypatch.setenv("V", "ftp://ann:hunter2@127.0.0.1")
    with pytest.raises(ProjectError, match=f'"{key}" must') as raised:
        loaded(shop, f"{key}: ${{V}}")
    assert "hunter2" not in str(raised.value)


def test_whom_to_tell_is_known_although_another_variable_is_unset(shop, monkeypatch):
    monkeypatch.setenv("LAKE", "here")
    shop.configure("storage: ${LAKE}\ntimezone: ${UNSET}\njobs:\n  j:\n    schedule: ${UNSET}")
    settings = load_settings(shop.root)
    assert (settings.storage, list(settings.destinations)) == (shop.root / "here", ["ops"])


@pytest.mark.parametrize("path", ["$LAKE", "$lake/a", "a/b_$ENV", "${LAKE:-a}", "$(pwd)/a", "%LAKE%", "~nobody-here/a"])
def test_a_path_with_what_is_not_filled_in_is_refused(shop, path):
    with pytest.raises(ProjectError, match=r'dq\.yaml:2: "storage" (has|begins with) "[$%~]'):
        loaded(shop, f"storage: '{path}'")
    shop.write("dq.yaml", "name: shop\n")
    shop.declare(f'dq.ingest("bronze.t", "{path}")')
    with pytest.raises(ProjectError, match=r"p\.py:\d: The path of bronze\.t (has|begins with)"):
        load_project(shop.root)


def test_a_landing_path_is_told_how_to_use_a_variable(shop):
    shop.declare('dq.ingest("bronze.t", "${LANDING}/a")')
    with pytest.raises(ProjectError, match=r'os\.environ\["LANDING"\]'):
        load_project(shop.root)


def test_a_home_folder_and_a_folder_that_has_such_a_name_are_used(shop, monkeypatch):
    monkeypatch.setenv("HOME", str(shop.root / "home"))
    monkeypatch.setenv("LAKE", "~/lake")
    (shop.root / "$web").mkdir()
    places = {"~/lake": "home/lake", "${LAKE}": "home/lake", "$web/lake": "$web/lake", "c$/lake": "c$/lake"}
    for written, place in places.items():
        assert loaded(shop, f"storage: {written}").storage == shop.root / place


def test_a_lake_under_the_variables_own_name_is_not_left_behind(shop, monkeypatch):
    monkeypatch.setenv("LAKE", "moved")
    shop.write("${LAKE}/bronze/t/_delta_log/00000000000000000000.json", "{}")
    with pytest.raises(ProjectError, match=r'Move that folder to .*moved, or keep it by writing storage: "\$\$\{LAKE'):
        loaded(shop, "storage: ${LAKE}")
    assert loaded(shop, "storage: $${LAKE}").storage == shop.root / "${LAKE}"
    (shop.root / "${LAKE}").rename(shop.root / "moved")
    assert loaded(shop, "storage: ${LAKE}").storage == shop.root / "moved"
