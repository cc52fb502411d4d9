from html.parser import HTMLParser

from dq_assets_tests.monitoring.histories import day, look, orders

EVIL = '<img src=x onerror=alert(1)>"</style></title><script>'


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(file.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags |= {tag, *(name for name, _ in attributes)}
        self.links += [value for name, value in attributes if name == "href"]

    def handle_data(self, data):
        self.text += f" {data}"


def test_it_has_everything_needs_nothing_and_keeps_data_as_text(shop):
    rule = f"expect_or_quarantine({EVIL!r}, \"country <> 'UK'\")"
    watch = f"monitor(timestamp='at', slices='country', metrics={{{EVIL!r}: 'count(*)'}})"
    shop.silver(rule, watch, "quarantine(max_rate=0.01)", comment=EVIL, sensitive="email")
    for rows in (
        orders(range(20), country=lambda names: [name.replace("DE", EVIL) for name in names]),
        orders([20], size=9),
    ):
        shop.land_parquet(**rows.to_pydict(), **{EVIL: rows["country"]})
    shop.update()
    look(shop, day(21))
    assert shop.dq("report").status == 0
    page = Page(shop.root / "report.html")
    assert not page.tags & {"script", "img", "src", "onerror"} and {link[0] for link in page.links} == {"#", "d"}
    assert page.text.count(EVIL) > 6 and "@example.com" not in page.text
    order = ["Lineage", "What needs action", "has a closed gate", "It is thin", "Flow of rows", "Rule failure rates"]
    order += ["By reason", "By age", "Volume", "Profile and drift", "Cost in the last 30 days"]
    assert sorted(order, key=page.text.index) == order


def test_before_any_run_and_with_a_file_in_the_way(shop):
    shop.silver()
    own = shop.write("report.html", "mine")
    assert [shop.dq("report", *out).status for out in ([], ["--out", shop.root / "dq.yaml"], ["--out", shop.root])] == [
        2
    ] * 3
    assert shop.dq("report", "--out", shop.root / "new/r.html", "--json").json == {
        "file": str(shop.root / "new/r.html")
    }
    assert "It has not been built yet." in Page(shop.root / "new/r.html").text
    assert own.read_text() == "mine" and not (shop.lake / "system/table_results").exists()
