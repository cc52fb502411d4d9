"""What dq makes of a dagster.yaml before it connects to anything."""

import sys

import dagster as dg
import pytest
import sqlalchemy

from dq_assets.orchestration.instance.abandoned_runs import fail_abandoned_commands, marked
from dq_assets.orchestration.instance.home import home_database

SCHEME = "postgresql+psycopg2"
KEYS = f"hostname: 127.0.0.1, username: dq, db_name: d, scheme: {SCHEME}"


def postgres(keys):
    return f"storage:\n  postgres: {{{keys}}}\n"


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        (postgres(f"postgres_db: {{{KEYS}, password: {{env: DQ_UNSET}}}}"), "the variable DQ_UNSET, which is not set"),
        (postgres("postgres_url: {env: DQ_UNSET}"), "the variable DQ_UNSET, which is not set"),
        (postgres(f"postgres_db: {{{KEYS}, pasword: s3cret}}"), 'Did you mean "password"?'),
        (postgres(f"postgres_db: {{{KEYS}, password:s3cret, port: 1}}"), 'Put a space after "password:"'),
        (postgres(f"postgres_db: {{{KEYS}, password: a,s3cret}}"), "Put quotes around"),
        (postgres("postgres_db: {hostname: 127.0.0.1, password: s3cret}"), "lacks username, db_name"),
        (postgres(f"postgres_db: {{{KEYS}, password: s3cret, port: high}}"), "Check its hostname and port"),
        (postgres(f"postgres_db: {{{KEYS}, password: [s3cret]}}"), '"password" must be text or {env: NAME}'),
        (postgres(f"postgres_db: {{{KEYS}, password: {{from: s3cret}}}}"), '"password" must be text or {env: NAME}'),
        (postgres(f"postgres_db: {{{KEYS}, params: s3cret}}"), '"params" must have keys and values'),
        (postgres(""), 'either "postgres_db" or "postgres_url"'),
        (postgres("postgres_url: s3cret"), "cannot be read"),
        (postgres(f"postgres_url: '{SCHEME}://dq:a@s3cret@127.0.0.1/d'"), "%40"),
        (postgres("postgres_url: 'postgres://dq:s3cret@127.0.0.1/d'"), f"with {SCHEME}://"),
        (postgres("postgres_url: 'postgresql+psycopg://dq:s3cret@127.0.0.1/d'"), f"with {SCHEME}://"),
        ("storage:\n  postgres:\n    postgres_url: s3cret: x\n", "dagster.yaml:3: This is not YAML"),
        ("- s3cret\n", "must have keys and values"),
        ("telemetry: {enabled: s3cret}\n", "root:telemetry:enabled"),
        ("storage: {postgress: {postgres_url: s3cret}}\n", "postgress"),
    ],
)
def test_a_mistake_is_named_before_any_work_and_no_password_is_shown(shop, settings, said):
    shop.silver()
    shop.land("n / 1")
    shop.write("dagster_home/dagster.yaml", settings)
    plain, debugged = shop.dq("run"), shop.dq("run", "--debug")
    assert plain.status == 2 and "dagster.yaml" in plain.err and said in plain.err
    assert "s3cret" not in plain.err + debugged.err and not (shop.root / "lake/bronze").exists()


def test_a_missing_extra_is_named(shop, monkeypatch):
    shop.silver()
    shop.write("dagster_home/dagster.yaml", postgres(f"postgres_db: {{{KEYS}}}"))
    monkeypatch.setitem(sys.modules, "dagster_postgres.utils", None)
    result = shop.dq("run")
    assert result.status == 2 and ".[postgres]" in result.err


@pytest.mark.skipif(sqlalchemy.make_url("postgresql://").get_driver_name() == "psycopg2", reason="SQLAlchemy 2.0")
def test_dagsters_default_scheme_is_refused_where_it_means_psycopg_3(shop):
    shop.silver()
    shop.write("dagster_home/dagster.yaml", postgres("postgres_db: {hostname: 127.0.0.1, username: dq, db_name: d}"))
    result = shop.dq("run")
    assert result.status == 2 and f'"scheme: {SCHEME}"' in result.err


@pytest.mark.parametrize(
    ("keys", "is_written"),
    [
        (f"postgres_db: {{{KEYS}, password: s3cret}}", True),
        (f"postgres_url: '{SCHEME}://dq:s3cret@127.0.0.1/d'", True),
        (f"postgres_url: '{SCHEME}://dq@127.0.0.1/d?password=s3cret'", True),
        (f"postgres_db: {{{KEYS}, password: {{env: DQ_PASSWORD}}, params: {{password: s3cret}}}}", True),
        (f"postgres_db: {{{KEYS}, password: {{env: DQ_PASSWORD}}}}", False),
        ("postgres_url: {env: DQ_URL}", False),
        (f"postgres_url: '{SCHEME}://dq@127.0.0.1/d'", False),
    ],
)
def test_a_password_in_the_file_is_noticed_and_never_printed(shop, monkeypatch, keys, is_written):
    monkeypatch.setenv("DQ_PASSWORD", "s3cret")
    monkeypatch.setenv("DQ_URL", f"{SCHEME}://dq:s3cret@127.0.0.1/d")
    database = home_database(shop.write("dagster_home/dagster.yaml", postgres(keys)).parent)
    assert database.has_written_password == is_written and "s3cret" not in repr(database)
    assert str(database) == 'Dagster\'s database "d" at 127.0.0.1:5432'


def test_a_commands_run_is_failed_once_its_process_has_let_go_of_it(shop, instance):
    home = shop.root / "dagster_home"
    run = instance.add_run(dg.DagsterRun("j", tags={"dq/result": "RUNNING"}, status=dg.DagsterRunStatus.STARTED))
    with pytest.raises(KeyboardInterrupt), marked(home, run.run_id):
        fail_abandoned_commands(instance, home)
        assert not instance.get_run_by_id(run.run_id).is_finished
        raise KeyboardInterrupt
    fail_abandoned_commands(instance, home)
    failed = instance.get_run_by_id(run.run_id)
    assert (failed.is_failure, failed.tags["dq/result"], list(home.glob("under_way/*"))) == (True, "FAILED", [])
