"""The ready-made conditions, against the standard library's parsers where it has one."""

import ipaddress
import json
import random
import subprocess
import sys
import uuid
from datetime import UTC, datetime, timedelta
from itertools import product
from string import ascii_uppercase
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
import pytz
from sqlglot import exp

import dq_assets as dq
from dq_assets.engines.catalog import Catalog, Rows
from dq_assets.engines.duckdb.session import Session
from dq_assets.errors import ProjectError
from dq_assets.rules.conditions import parse_condition
from dq_assets.spec.project import Project
from dq_assets.spec.rules import Action, Condition, Rule
from dq_assets.sql.duckdb.quoting import ident
from dq_assets.sql.parse.parser import DqSpark, Subject
from dq_assets.sql.ready_made_rules import READY_MADE
from dq_assets_tests.projects import REPOSITORY

SUBJECT = Subject("The test", None)


@pytest.fixture(scope="module")
def session():
    with Session("UTC") as opened:
        yield opened


def passing(session, condition, values, column="x"):
    rows = pa.table({column: values})
    rule = Rule("r", Action.WARN, Condition(str(condition)), "", None)
    sql = Catalog(session, None, {}).condition(rule, "t", rows.schema)
    source = f"(SELECT c0 AS {ident(column.lower())} FROM {session.register_table(rows)})"
    verdicts = session.read(f"SELECT {sql} FROM {source}", SUBJECT)[0].to_pylist()
    return [value for value, passes in zip(values, verdicts, strict=True) if passes]


def accepted_by(parse, values):
    def parses(value):
        try:
            return parse(value) is not False
        except ValueError:
            return False

    accepted = list(filter(parses, values))
    assert 20 < len(accepted) < len(values) - 20
    return accepted


def with_slips(seeds, pieces):
    """The seeds, and many texts that are an edit or two away from one."""
    draw, texts = random.Random(0), list(seeds)
    for _ in range(4000):
        text = draw.choice(seeds)
        for _ in range(draw.randint(1, 2)):
            at = draw.randint(0, len(text))
            text = text[:at] + draw.choice([*pieces, "", "\n", " ", "\u00a0", "١"]) + text[at + draw.randint(0, 2) :]
        texts.append(text)
    return texts


@pytest.mark.parametrize(
    ("version", "parse"), [(None, ipaddress.ip_address), (4, ipaddress.IPv4Address), (6, ipaddress.IPv6Address)]
)
def test_ip_addresses(session, version, parse):
    shapes = [
        ":".join(["a"] * before) + gap + ":".join(["0b1"] * after + end)
        for before, after, gap, end in product(range(10), range(10), (":", "::"), ([], ["192.0.2.1"]))
    ]
    seeds = ["192.0.2.1", "255.249.0.100", "::", "2001:DB8::1", "1:2:3:4:5:6:7:8", "::ffff:192.0.2.1"]
    values = shapes + with_slips(seeds, "0569fg:./")
    assert passing(session, dq.is_ip_address("x", version=version), values) == accepted_by(parse, values)


def test_uuids(session):
    seeds = [str(uuid.UUID(int=0)), str(uuid.uuid5(uuid.NAMESPACE_DNS, "a")).upper()]
    values = with_slips(seeds, "09afgF-{}")
    canonical = accepted_by(lambda text: str(uuid.UUID(text)) == text.lower(), values)
    assert passing(session, dq.is_uuid("x"), values) == canonical


def test_json(session):
    def refuse(constant):
        raise ValueError(constant)

    seeds = ['{"a": [1, -2.5e3, true], "a": {"b": null}}', r'"it\'s"', r'"\u00e9 \" nan ,]"', "[[], {}]", "12", "null"]
    values = with_slips(seeds, [*"[]{},:\"'\\0.e-\t\x00", "NaN", "-Infinity", "/**/", "\ufeff"])
    assert passing(session, dq.is_json("x"), values) == accepted_by(
        lambda text: [json.loads(text, parse_constant=refuse)], values
    )


def test_blank_text(session):
    characters = [chr(point) for point in range(1, 0xFFFF) if not 0xD800 <= point < 0xE000]
    blank = set(characters) - set(passing(session, dq.not_blank("x"), characters))
    assert blank == set(filter(str.isspace, characters)) | set("\u200b\u200c\u200d\u2060\ufeff")
    assert passing(session, dq.not_blank("x"), ["", " \n\u3000", " a "]) == [" a "]


def test_two_letter_country_codes(session):
    pairs = list(map("".join, product(ascii_uppercase, repeat=2)))
    assert set(passing(session, dq.is_country_code("x"), [*pairs, "de", "DE\n", "DEU"])) == set(pytz.country_names)


@pytest.mark.parametrize(
    ("condition", "good", "bad"),
    [
        (dq.is_country_code("x", letters=3), ["DEU", "GBR", "SSD"], ["DE", "GER", "YUG", "deu", "DEU\n", ""]),
        (dq.is_currency_code("x"), ["EUR", "USD", "XCG", "ZWG", "XAU"], ["DEM", "HRK", "BTC", "eur", "EUR\n", " EUR"]),
        (
            dq.is_email("x"),
            ["a@b.co", "o'neil+x@mail.example.com", "A.B@xn--bcher-kva.xn--p1ai", f"{'a' * 64}@b.co"],
            [
                *("a@b", "a@b.c", "a@b.co\n", " a@b.co", "a b@c.de", "a..b@c.de", ".a@b.co", "a@-b.co", "a@b..co"),
                *("a@@b.co", "Ann <a@b.co>", "é@b.co", "a@192.0.2.10", f"{'a' * 65}@b.co", f"a@{'b.' * 126}co", ""),
            ],
        ),
        (
            dq.is_url("x"),
            [
                *("https://example.com", "HTTP://example.com/", "http://intranet:8080?a[]=1", "http://192.0.2.1/a%20b"),
                *("https://u:p@example.com:65535/a/b?x=1&y=2#top", "http://[2001:db8::1]/"),
            ],
            [
                *("example.com", "http://", "http:/example.com", "ftp://example.com", "http://example.com/a b"),
                *("http://example.com\n", "http://example.com:65536", "http://192.0.2.256", "http://example.com/%zz"),
                *("http://exa_mple.com", "http://[1::2::3]/", "http://example.com/é", "javascript:alert(1)"),
            ],
        ),
    ],
)
def test_examples(session, condition, good, bad):
    assert passing(session, condition, [*good, *bad]) == good


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "Pacific/Pago_Pago"])
def test_the_future_begins_in_the_projects_time_zone(zone):
    now, hour = datetime.now(ZoneInfo(zone)), timedelta(hours=1)
    days = [now.date(), (now + timedelta(days=1, minutes=5)).date()]
    instants = [(now - hour).astimezone(UTC), (now + hour).astimezone(UTC)]
    wall_times = [f"{now + shift:%Y-%m-%d %H:%M:%S}" for shift in (-hour, hour)]
    with Session(zone) as session:
        for values in (days, instants, [*wall_times, "soon"], list(map(str, days)), list(map(str, instants))):
            assert passing(session, dq.not_in_future("x"), values) == values[:1]


@pytest.mark.parametrize("name", READY_MADE)
def test_null_fails_unless_it_is_allowed_whatever_the_column_is_called(session, name):
    column, nothing = "E `mail`') OR true --", pa.array([None], pa.string())
    assert not passing(session, getattr(dq, name)(column), nothing, column)
    assert not passing(session, f"NOT {getattr(dq, name)(column)}", nothing, column)
    assert passing(session, getattr(dq, name)(column, allow_null=True), nothing, column)


@pytest.mark.parametrize("name", READY_MADE)
def test_an_expansion_is_plain_spark_sql(name):
    tree = parse_condition(f"{name}(x)", SUBJECT)
    assert {call.name for call in tree.find_all(exp.Anonymous)} <= {
        "json_array_length",
        "length",
        "concat",
        "current_timestamp",
    }
    assert parse_condition(tree.sql(DqSpark), SUBJECT).sql(DqSpark) == tree.sql(DqSpark)


def test_a_query_may_call_them(session):
    project = Project("p", REPOSITORY, REPOSITORY, "UTC", "main", None, 30, {})
    catalog = Catalog(session, project, {"main.t": Rows.in_memory(pa.table({"x": ["DE", "de", None, " "]}))})
    output = catalog.query("SELECT is_country_code(x) FROM t WHERE x IS NULL OR not_blank(x)", SUBJECT)
    assert output.schema.names == ["is_country_code(x)"]
    assert session.read(output.sql, SUBJECT)[0].to_pylist() == [True, False, None]


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: parse_condition("is_ip_address(x, 5)", SUBJECT), "takes one value, and optionally 4 or 6"),
        (lambda: parse_condition("is_email()", SUBJECT), "is_email takes one value"),
        (lambda: parse_condition("is_emial(x)", SUBJECT), 'Did you mean "is_email"'),
        (lambda: dq.is_ip_address("x", version=5), "Give 4 or 6"),
        (lambda: dq.is_country_code("x", letters=4), "Give 2 or 3"),
        (lambda: dq.is_url(["a", "b"]), "takes the name of a column"),
    ],
)
def test_a_mistake_says_how_to_mend_it(mistake, advice):
    with pytest.raises(ProjectError, match=advice):
        mistake()


def test_a_held_row_shows_the_short_condition(shop):
    shop.write("landing/t/a.csv", "id,e mail\n1,a@b.co\n2,nobody\n3,\n")
    condition = dq.is_email("e mail", allow_null=True)
    shop.silver(f"expect_or_quarantine('email', {condition!r})")
    shop.update()
    [(held, reason)] = shop.rows("quarantine.silver_t", "id _reason")
    assert held == "2" and condition in reason


def test_they_serve_as_rules_constraints_and_deletes(shop):
    shop.land("id,email,country,gone / 1,a@b.co,DE, / 2,nobody,DE, / 3,c@d.co,UK, / 4,d@e.co,FR, / 4,d@e.co,FR,yes")
    shop.declare("""
        @dq.table(name="silver.t", keys="id", apply_as_deletes=dq.not_blank("gone"))
        @dq.expect_all_or_quarantine({"email": dq.is_email("email")})
        @dq.constraint("country", dq.is_country_code("country"))
        def t(): return "SELECT * FROM bronze.t"
    """)
    shop.update()
    assert shop.rows("silver.t", "id") == ["1"]
    assert shop.held("id _failed_rules") == [("2", ["email"]), ("3", ["country"])]


def test_they_are_light_to_import():
    code = f"import sys, {dq.__name__}; print(sorted({{'sqlglot', 'pyarrow'}} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=REPOSITORY).stdout == "[]\n"
