from html.parser import HTMLParser

import pytest

import clades as cl


class Page(HTMLParser):
    """A report as a browser would take it apart."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.pieces = [], []
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join(text for _, text in self.pieces)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        if data.strip():
            self.pieces.append((self.tags[-1][0], data.strip()))

    def within(self, tag):
        return [text for inside, text in self.pieces if inside == tag]

    @property
    def plots(self):
        return [name.removeprefix("cl.pl.") for name in self.within("code")]


@pytest.fixture(scope="session")
def read_page():
    return Page


@pytest.fixture(scope="session")
def _small():
    rates = {
        "quick": {("stem", "red"): 0.6, ("stem", "white"): 0.1, "stem": 0.9},
        "slow": {("stem", "red"): 0.1, ("stem", "white"): 0.4, "stem": 0.6},
    }
    return cl.datasets.simulate(rates=rates, n_clones=30, times=[2, 4], scale_factors={2: 1, 4: 2}, n_genes=20)


@pytest.fixture
def small(_small):
    """Three states and two types of clone, with columns, scale factors and graph set."""
    return _small.copy()
