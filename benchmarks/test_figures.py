from benchmarks.__main__ import PAGE, PARTS, as_markdown, with_figures
from benchmarks.timing import Figures, Timed


def test_each_part_replaces_its_own_figures_in_the_docs_and_shows_a_miss():
    figures, page = Figures({"A side": Timed(2, 1000, work=1.5)}), PAGE.read_text()
    figures.at_most("A new ratio", 1.51, 1.5)
    for count, part in enumerate(PARTS, 1):
        page = with_figures(page, part, as_markdown(figures))
        assert page.count("| A new ratio | 1.51× | at most 1.5× | **missed** |") == count
    assert page.count("| Measure |") == page.count("| A side | 2.00 | 1.50 | 1,000 |") == len(PARTS)
