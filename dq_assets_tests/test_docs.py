"""The docs' examples, run as a reader would run them."""

import doctest
import json
import re
import runpy
import shlex
import textwrap
from contextlib import chdir

import dagster as dg
import pytest
import yaml

from dq_assets import load_definitions
from dq_assets.alerts.outbox import Outbox
from dq_assets.pipeline.queries import judge_check
from dq_assets_tests.projects import REPOSITORY, dq

BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


def sections(text):
    """The text under each heading, with that of its subheadings, by the anchor that GitHub gives the heading."""
    headings = [found for found in re.finditer(r"(?ms)^```.*?^```|^(#+) ([^\n]*)", text) if found[1]]
    by_anchor = {}
    for at, heading in enumerate(headings):
        end = next((later.start() for later in headings[at + 1 :] if len(later[1]) <= len(heading[1])), len(text))
        anchor = re.sub(r"[^\w -]", "", heading[2].lower()).replace(" ", "-")
        by_anchor.setdefault(anchor, text[heading.end() : end])
    return by_anchor


def read(page):
    """The text of a page or, for `path#anchor`, of one of its sections."""
    path, _, anchor = page.partition("#")
    text = (REPOSITORY / path).read_text()
    return sections(text)[anchor] if anchor else text


def blocks(page, kind=None):
    return [block for block in BLOCK.findall(read(page)) if kind in (None, block[0])]


def follow(shop, page):
    """Writes each titled block to its file, and runs each console block, in which `...` stands for any lines."""
    commands = 0
    for kind, title, text in blocks(page):
        if kind == "diff":
            old, new = (line[1:] for line in text.splitlines())
            shop.write(title, (shop.root / title).read_text().replace(old, new))
        elif title:
            shop.write(title, text)
        for command, shown in re.findall(r"^\$ dq (.*)\n((?:[^$].*\n|\n)*)", text if kind == "console" else "", re.M):
            pattern = "".join(r"(?:.*\n)*" if line == "...\n" else re.escape(line) for line in shown.splitlines(True))
            with chdir(shop.root):
                result = dq(*shlex.split(command))
            assert re.fullmatch(pattern, result.out), f"dq {command}\n{result.out}{result.err}"
            commands += 1
    return commands


def build(shop, page):
    """Writes a page's files and updates its tables, without the time that a run through Dagster takes."""
    for _, title, text in blocks(page):
        if title:
            shop.write(title, text)
    shop.update()


def test_the_readme_and_the_example_of_an_existing_project(shop, instance):
    assert follow(shop, "README.md") == 1
    [(_, _, code)] = blocks("docs/operations/deployment.md", "python")
    module = {}
    exec(code.replace('"path/to/project"', repr(str(shop.root))), module)
    result = (
        module["defs"]
        .resolve_implicit_global_asset_job_def()
        .execute_in_process(asset_selection=[dg.AssetKey("order_count")])
    )
    assert result.output_for_node("order_count") == 1


@pytest.mark.slow
def test_the_tutorial_and_the_queries_of_other_pages(shop, instance):
    assert follow(shop, "docs/start/tutorial.md") == 11
    [(_, _, rates)] = blocks("docs/reference/lake.md", "sql")
    assert shop.dq("sql", rates, "--json").json[0] == {
        "table_name": "silver.payments",
        "name": "known_currency",
        "failure_rate": 0.25,
    }


@pytest.mark.slow
def test_inferred_types(shop):
    page = "docs/reference/read-files.md"
    build(shop, page)
    assert (follow(shop, page), shop.rows("silver.items", "id city sku qty")) == (1, [(1, "Oslo", "a", 2)])


@pytest.mark.slow
def test_fixing_held_rows(shop, instance):
    page = "docs/guides/fix-held-rows.md"
    assert follow(shop, page) == 13
    [(_, _, config)] = BLOCK.findall(textwrap.dedent(read(page).split("config:\n\n")[1].split("\n\n")[0]))
    assert dg.validate_run_config(load_definitions(shop.root).resolve_job_def("shop_repair"), yaml.safe_load(config))


@pytest.mark.slow
def test_values(shop, instance):
    page = "docs/guides/load-files.md#read-local-numbers-and-dates"
    assert follow(shop, page) == 3
    [(_, _, query)] = blocks(page, "sql")
    shop.write("landing/payments/may.csv", "id;amount\n3;EUR 7,5\n4;n/a\n")
    code = (shop.root / "pipelines/payments.py").read_text()
    shop.write("pipelines/payments.py", code.replace('"SELECT * FROM bronze.payments"', repr(query)))
    shop.update()
    assert shop.rows("silver.payments", "id amount")[2:] == [(3, 7.5), (4, None)]


def test_pyspark(shop):
    build(shop, "docs/reference/pyspark.md")
    assert shop.rows("gold.largest_orders", "order_id initials") == [("2", "AL")]


def test_nested_json(shop):
    page = "docs/guides/load-files.md#unpack-nested-json"
    follow(shop, page)
    [(_, _, query)] = blocks(page, "sql")
    shop.silver(query=query.replace("bronze.orders", "bronze.t"))
    shop.update()
    assert shop.rows("silver.t", "buyer sku price") == [("Ann", "A1", "19.99"), ("Ann", "B2", "5.00")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "commands"),
    [
        ("load-files.md#start-a-project-from-your-files", 1),
        ("load-files.md#read-a-file-with-titles-totals-or-stray-quotes", 3),
        ("declare-tables.md#keep-the-latest-row-for-each-key", 2),
        ("correct-data.md", 11),
        ("run-lakeflow-pipelines.md", 5),
        ("declare-tables.md#keep-the-history-of-each-key", 4),
        ("declare-tables.md#follow-a-list-that-is-sent-whole", 2),
        ("declare-tables.md#fill-one-table-from-several-feeds", 1),
        ("declare-tables.md#summarize-in-a-materialized-view", 2),
        ("write-rules.md#require-unique-values-and-known-parents", 1),
        ("write-rules.md#enforce-a-rule-on-other-writers", 4),
        ("write-rules.md#change-a-rule-without-a-deployment", 8),
        ("write-rules.md#import-or-export-a-data-contract", 2),
    ],
)
def test_a_section_with_a_project_of_its_own(shop, instance, page, commands):
    assert follow(shop, f"docs/guides/{page}") == commands


@pytest.mark.slow
def test_kafka_and_sinks(shop, instance, kafka):
    page = "docs/guides/stream-with-kafka.md"
    kafka.create("clicks")
    kafka.create("slow-pages")
    sent = read(page).split("```json\n")[1].split("\n```")[0].splitlines()
    kafka.send("clicks", *sent)
    assert follow(shop, page) == 3
    assert [message.value() for message in kafka.messages("slow-pages")] == [b'{"page":"/cart","ms":2300}']
    assert (shop.root / "exports/batch-0.csv").read_text() == "page,ms\n/home,120\n/cart,2300\n"


def test_streams(shop):
    build(shop, "docs/reference/streams.md")
    assert shop.rows("gold.hourly", "hour clicks") == [(9, 2), (10, 1)]
    assert ("tea", 3, 2024, 2025) in shop.rows("silver.prices", "item price __START_AT __END_AT")


def test_the_rules_of_each_action(shop):
    [(_, _, code)] = blocks("docs/guides/write-rules.md#judge-each-row")
    shop.declare(code, prelude='import dq_assets as dq\ndq.ingest("bronze.orders", "landing")\n')
    shop.land("order_id,amount,email / 1,5,nobody / 0,5, / 2,-5,")
    shop.update()
    assert shop.rows("silver.orders", "order_id") == [1]
    assert shop.rows("quarantine.silver_orders", "order_id") == [2]


@pytest.mark.slow
def test_the_python_interface(shop, instance):
    page = "docs/reference/python.md"
    follow(shop, page)
    [(_, _, session)] = blocks(page, "pycon")
    with chdir(shop.root):
        assert doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(session, {}, page, page, 0)) == (0, 7)


@pytest.mark.slow
def test_the_event_log(shop, instance):
    follow(shop, page := "docs/reference/event-log.md")
    [(_, _, query)] = blocks(page, "sql")
    assert shop.dq("run").err == ""
    assert shop.dq("sql", query, "--json").json == [{"name": "positive", "passed": 1, "failed": 1}]


def test_a_users_own_test(shop):
    follow(shop, "docs/guides/declare-tables.md#test-a-table")
    runpy.run_path(str(shop.root / "tests/test_orders.py"))["test_orders"]()
    assert not (shop.root / "lake").exists()


@pytest.mark.slow
def test_sql_pipelines(shop):
    page = "docs/guides/declare-tables.md#declare-tables-in-sql"
    build(shop, page)
    assert follow(shop, page) == 2


@pytest.mark.slow
def test_jobs_and_alerts(shop, instance, hook, monkeypatch):
    jobs, alerts = (f"docs/operations/jobs-and-alerts.md#{part}" for part in ("jobs", "alerts"))
    assert follow(shop, jobs) == 1
    for name, value in {"OPS_WEBHOOK_URL": hook.url, "OPS_WEBHOOK_SECRET": "a secret"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("SLACK_URL", raising=False)
    assert follow(shop, alerts) == 1
    shop.dq("job", "run", "nightly")
    [(_, _, text)], [(_, _, body)], [(_, _, code)] = (blocks(alerts, kind) for kind in ("text", "json", "python"))
    [notice] = {
        one.notice.subject: one.notice for one in Outbox(shop.start().project).standing() if one.notice.alert == "gates"
    }.values()
    assert f"{notice.subject}\n\n{notice.text()}".startswith(text.removesuffix("...\n"))
    varying = dict.fromkeys(["id", "time", "run", "url"])
    request, module = hook.requests[-1], {}
    assert request.body | varying == json.loads(body) | varying
    exec(code, module)
    assert [module["is_genuine"](request.headers, request.content, key) for key in ("a secret", "x")] == [True, False]


@pytest.mark.slow
def test_monitoring_and_profiles(shop, instance):
    page = "docs/guides/monitor-tables.md"
    assert follow(shop, page) == 4
    [(_, _, days), (_, _, costs)] = blocks(page, "sql")
    assert [row["kind"] for row in shop.dq("sql", costs, "--json").json] == ["monitor", "profile", "update"]
    assert shop.dq("sql", days, "--json").json[0] == {"day": "2025-03-30T00:00:00+00:00", "count": 96, "revenue": 432}


@pytest.mark.slow
def test_each_check_fails_as_shown(shop):
    def shown(row):
        return " ".join(f"{name}={round(v, 1) if isinstance(v, float) else v}" for name, v in row.items())

    page = "docs/guides/write-rules.md#check-whole-tables"
    build(shop, page)
    assert follow(shop, page) == 1
    run = shop.start()
    assert len(run.project.checks) == 4
    for check in run.project.checks:
        rows = sorted(f"`{shown(row)}`" for row in judge_check(run, check, None).sample)
        assert f"| `{check.name}` | {', '.join(rows)} |" in read(page)


@pytest.mark.parametrize(
    "page",
    sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/**/*.md")]),
    ids=lambda page: str(page.relative_to(REPOSITORY)),
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in sections(target.read_text()), f"{path}#{anchor}"


@pytest.mark.parametrize("index", ["README.md", "docs/README.md"])
def test_an_index_lists_every_page(index):
    listed = {(REPOSITORY / index).parent / path for path in re.findall(r"\]\(([^)#]+)\)", read(index))}
    assert set(REPOSITORY.glob("docs/*/*.md")) <= listed


def test_the_reference_of_configuration_and_paths(shop):
    shop.write("landing/trips/1.csv", "zone,fare\nz1,2.25\nz1,2.75\n")
    shop.write("reference/zones/1.csv", "zone,borough\nz1,Queens\n")
    build(shop, "docs/reference/project.md#configuration")
    assert shop.rows("main.fares", "borough trips") == [("Queens", 1)]
