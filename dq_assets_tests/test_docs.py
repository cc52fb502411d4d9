"""The docs' examples, run as a reader would run them."""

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


def blocks(page, kind=None):
    return [block for block in BLOCK.findall((REPOSITORY / page).read_text()) if kind in (None, block[0])]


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
    [(_, _, code)] = blocks("docs/dagster.md", "python")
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
    assert follow(shop, "docs/tutorial.md") == 11
    [(_, _, rates)] = blocks("docs/lake.md", "sql")
    assert shop.dq("sql", rates, "--json").json[0] == {
        "table_name": "silver.payments",
        "name": "known_currency",
        "failure_rate": 0.25,
    }


@pytest.mark.slow
def test_the_runbook_in_the_terminal(shop, instance):
    assert follow(shop, "docs/runbook.md") == 13
    [(_, _, config)] = BLOCK.findall(
        textwrap.dedent((REPOSITORY / "docs/runbook.md").read_text().split("config:\n\n")[1].split("\n\n")[0])
    )
    assert dg.validate_run_config(load_definitions(shop.root).resolve_job_def("shop_repair"), yaml.safe_load(config))


@pytest.mark.slow
def test_values(shop, instance):
    assert follow(shop, "docs/values.md") == 3
    [(_, _, query)] = blocks("docs/values.md", "sql")
    shop.write("landing/payments/may.csv", "id;amount\n3;EUR 7,5\n4;n/a\n")
    code = (shop.root / "pipelines/payments.py").read_text()
    shop.write("pipelines/payments.py", code.replace('"SELECT * FROM bronze.payments"', repr(query)))
    shop.update()
    assert shop.rows("silver.payments", "id amount")[2:] == [(3, 7.5), (4, None)]


def test_nested_json(shop):
    follow(shop, "docs/sql.md")
    [(_, _, query)] = blocks("docs/sql.md", "sql")
    shop.silver(query=query.replace("bronze.orders", "bronze.t"))
    shop.update()
    assert shop.rows("silver.t", "buyer sku price") == [("Ann", "A1", "19.99"), ("Ann", "B2", "5.00")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "commands"),
    [("files", 3), ("constraints", 4), ("across-rows", 1), ("rules", 8), ("suggestions", 1), ("contracts", 2)],
)
def test_a_page_with_a_project_of_its_own(shop, instance, page, commands):
    assert follow(shop, f"docs/{page}.md") == commands


def test_a_users_own_test(shop):
    follow(shop, "docs/testing.md")
    runpy.run_path(str(shop.root / "tests/test_orders.py"))["test_orders"]()
    assert not (shop.root / "lake").exists()


@pytest.mark.slow
def test_sql_pipelines(shop):
    build(shop, "docs/sql-pipelines.md")
    assert follow(shop, "docs/sql-pipelines.md") == 2


@pytest.mark.slow
def test_jobs_and_alerts(shop, instance, hook, monkeypatch):
    assert follow(shop, "docs/jobs.md") == 1
    for name, value in {"OPS_WEBHOOK_URL": hook.url, "OPS_WEBHOOK_SECRET": "a secret"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("SLACK_URL", raising=False)
    assert follow(shop, "docs/alerts.md") == 1
    shop.dq("job", "run", "nightly")
    [(_, _, text)], [(_, _, body)], [(_, _, code)] = (
        blocks("docs/alerts.md", kind) for kind in ("text", "json", "python")
    )
    [notice] = {
        one.notice.subject: one.notice for one in Outbox(shop.start().project).state() if one.notice.alert == "gates"
    }.values()
    assert f"{notice.subject}\n\n{notice.text()}".startswith(text.removesuffix("...\n"))
    varying = dict.fromkeys(["id", "time", "run", "url"])
    request, module = hook.requests[-1], {}
    assert request.body | varying == json.loads(body) | varying
    exec(code, module)
    assert [module["is_genuine"](request.headers, request.content, key) for key in ("a secret", "x")] == [True, False]


@pytest.mark.slow
def test_monitoring_and_profiles(shop, instance):
    assert follow(shop, "docs/monitoring.md") == 4
    [(_, _, costs)], [(_, _, days)] = (blocks(f"docs/{page}.md", "sql") for page in ("monitoring", "profiles"))
    assert [row["kind"] for row in shop.dq("sql", costs, "--json").json] == ["monitor", "profile", "update"]
    assert shop.dq("sql", days, "--json").json[0] == {"day": "2025-03-30T00:00:00+00:00", "count": 96, "revenue": 432}


@pytest.mark.slow
def test_large_tables(shop, instance):
    assert follow(shop, "docs/large-tables.md") == 2


@pytest.mark.slow
def test_each_recipe_fails_as_shown(shop):
    def shown(row):
        return " ".join(f"{name}={round(v, 1) if isinstance(v, float) else v}" for name, v in row.items())

    build(shop, "docs/recipes.md")
    assert follow(shop, "docs/recipes.md") == 1
    run, page = shop.start(), (REPOSITORY / "docs/recipes.md").read_text()
    assert len(run.project.checks) == 4
    for check in run.project.checks:
        rows = sorted(f"`{shown(row)}`" for row in judge_check(run, check, None).sample)
        assert f"| `{check.name}` | {', '.join(rows)} |" in page


@pytest.mark.parametrize(
    "page", [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
