import pytest

from dq_assets import ProjectError
from dq_assets.declare.loader import load_project


def job(*tasks, more=""):
    """The first task is on line 7."""
    return "jobs:\n  j:\n    tasks:\n" + "".join(f"      - {{task_key: {task}}}\n" for task in tasks) + more


def alert(keys):
    return f"alerts:\n  a: {{notify: ops, {keys}}}"


def mistake(shop):
    shop.silver('expect("known", "n > 0")')
    with pytest.raises(ProjectError) as raised:
        load_project(shop.root)
    return str(raised.value)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (job("a"), '7: The task "a" has nothing to do. Give it one of: update, replay,'),
        (job("a, update: silver.t, sql: SELECT 1"), '7: The task "a" has update and sql.'),
        (job("a, update: silver.x"), '7: There is no table "silver.x". Did you mean "silver.t"?'),
        (job("a, update: silver"), '7: "silver" is a schema. For its tables, write silver.*'),
        (job("a, update: silvr.*"), '7: There is no schema "silvr". Did you mean "silver"?'),
        (job("a, update: []"), '7: "update" must have at least 1 item, but is []'),
        (job("a, command: dbt test"), '7: "command" must be a list of the program and its arguments'),
        (job("a, command: [x, [y]]"), "7: \"command\" must be a valid string, but is ['y']"),
        (job("a, sql: DELETE FROM silver.t"), '7: The query of the task "a"'),
        (job("a, sql: FROM silver.x"), '7: The query of the task "a" reads "silver.x", which is not declared.'),
        (job("a, command: [x], max_retries: 1"), '7: The key "max_retries" is unknown. Did you mean "retries"?'),
        (job("a, command: [x], retries: -1"), '7: "retries" must be greater than or equal to 0'),
        (job("a, command: [x], timeout: soon"), '7: "timeout" must be a number and a unit'),
        (job("a, command: [x], timeout: 0"), '7: "timeout" must be more than 0, or left out'),
        (job("a, command: [x], timeout: 99999999999999w"), '7: "timeout" must be ten years at most'),
        (job("a, command: [x], run_if: ALWAYS"), "7: \"run_if\" must be 'ALL_SUCCESS', "),
        (job("a, command: [x], run_if: ALL_FAILED"), '7: The task "a" waits for a failure, but depends on no task.'),
        (job("a, command: [x], full_refresh: true"), '7: The task "a" is no update'),
        (job("a, command: [x], retries: 1, retries: 2"), '7: The key "retries" is given twice.'),
        (job("a, command: [x]", "a, command: [y]"), '8: The task "a" is given twice; the other is at dq.yaml:7.'),
        (job("a b, command: [x]", "a-b, command: [y]"), '8: The task "a-b" would have the name of "a b" in Dagster'),
        (
            job("load, command: [x]", "b, command: [x], depends_on: lod"),
            '8: The task "b" depends on "lod", which "j" does not have. Did you mean "load"?',
        ),
        (
            job("a, command: [x], depends_on: b", "b, command: [x], depends_on: a"),
            "7: There is a cycle: a depends on b depends on a.",
        ),
        (
            job("a, command: [x]", more="    notify: {on_failure: opps}"),
            '8: There is no destination "opps". Did you mean "ops"?',
        ),
        (
            job("a, command: [x]", more="    notify: {on_overrun: ops}"),
            '8: The job "j" has on_overrun, but does not say how long',
        ),
        (job("a, command: [x]", more="    notify: [ops]"), '8: "notify" must be keys and values (on_start, '),
        ("jobs:\n  j: {schedule: x}", '5: The key "tasks" is missing.'),
        (alert("on: gate_closed"), '5: The key "on" is unknown. Did you mean "when"?'),
        (alert("when: closed"), "5: \"when\" must be 'gate_closed', "),
        (alert("when: gate_closed, above: 1"), '5: The alert "a" has "above", which gate_closed does not take.'),
        (
            alert("when: failure_rate, above: 5"),
            '5: The alert "a" has above: 5, which should be a share from 0 to under 1',
        ),
        (
            alert("when: failure_rate, rules: knwon"),
            '5: The alert "a" names the rule "knwon", which its tables lack. Did you mean "known"?',
        ),
        (alert("when: quarantine_age"), '5: The alert "a" needs "above".'),
        (
            alert("when: quarantine_age, above: 24"),
            '5: The alert "a" has above: 24, which should be a number and a unit',
        ),
        (alert("when: quarantine_rows, above: 5%"), "5: The alert \"a\" has above: '5%', which should be a number."),
        (alert("when: file_refused, tables: silver.t"), '5: The alert "a" watches no table that reads files.'),
        (alert("when: query, query: SELECT 1, above: 1, below: 2"), '5: The alert "a" would always fire'),
        (
            "alerts:\n  a:\n    when: query\n    notify: ops\n    query: |\n      SELECT 1\n      FROM nowhere",
            "10: The query of",
        ),
        ("dagster_url: localhost", '4: "dagster_url" must be the address'),
        ("jobs: &a\n  j: *a", "1: An alias is inside its own anchor."),
    ],
)
def test_a_mistake_says_where_what_and_how_to_fix_it(shop, settings, expected):
    shop.configure(settings)
    assert mistake(shop).startswith(f"dq.yaml:{expected}")


@pytest.mark.parametrize(
    ("ops", "expected"),
    [
        ("http://s3cr3t", '"ops" must be keys and values (webhook, apprise, '),
        ("{webhook: [http://s3cr3t]}", '"webhook" must be a valid string.'),
        ("{webhook: ${s3cr3t}}", "This is not valid YAML"),
        ('{webhook: "$s3cr3t"}', 'The destination "ops" names a variable wrongly in "webhook".'),
        ("{webhook: x, headers: {A: s3cr3t $TOKEN}}", 'The destination "ops" names a variable wrongly in "headers".'),
        ("{webhook: x, secret: s3cr3t}", 'The destination "ops" has its secret in dq.yaml.'),
        ("{webhook: s3cr3t, apprise: s3cr3t}", 'The destination "ops" must have one of "webhook" and "apprise"'),
        ('{apprise: s3cr3t, secret: "${A}"}', 'The destination "ops" has "secret", which is for a webhook.'),
        ("{webhook: x, headers: {Webhook-Id: s3cr3t}}", 'The destination "ops" cannot set the header "Webhook-Id".'),
        ("{webhook: x, timeout: 1m}", 'The destination "ops" may have a timeout of 30s at most'),
    ],
)
def test_a_mistake_in_a_destination_quotes_no_value(shop, ops, expected):
    shop.configure(ops=ops)
    assert mistake(shop).startswith(f"dq.yaml:3: {expected}")
    assert "s3cr3t" not in shop.dq("validate", "--debug").err


def test_tasks_keep_their_order_unless_one_waits_and_anchors_and_empty_sections_are_read(shop):
    shop.silver()
    shop.configure("""
        alerts:
        jobs:
          2am:
            tasks:
              - &patient {task_key: c, update: "*", depends_on: 1, retries: 2}
              - {task_key: 1, update: [silver.t, bronze.*]}
              - {<<: *patient, task_key: b, depends_on: []}
        """)
    tasks = load_project(shop.root).jobs["2am"].tasks
    assert [(key, task.retries) for key, task in tasks.items()] == [("1", 0), ("c", 2), ("b", 2)]
    assert tasks["1"].tables == ("bronze.t", "silver.t")
    assert [task["task_key"] for task in shop.dq("job", "list", "--json").json["jobs"][0]["tasks"]] == ["1", "c", "b"]
    assert 'There is no job "2pm". The jobs are: 2am.' in shop.dq("job", "run", "2pm").err


def test_validate_finds_a_bad_schedule_a_wrong_column_and_a_missing_program(shop):
    shop.silver(schema="n BIGINT")
    shop.configure(job("a, sql: SELECT m FROM silver.t", "b, command: [no-such-program]"))
    found = shop.dq("validate", "--json").json
    assert found["errors"][0].startswith('dq.yaml:7: The query of the task "a"')
    assert 'dq.yaml:8: the task "b" runs "no-such-program", which is no program on this machine.' in found["warnings"]
    shop.configure(job("a, command: [true]", more="    schedule: often"))
    assert shop.dq("validate").err.startswith('dq.yaml:8: "schedule" must be five cron fields')
