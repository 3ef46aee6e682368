"""``tl.power`` against whole simulated experiments: ``python benchmarks/power.py [experiments] [case ...]``.

Each case has a pilot of 300 founders. The experiments have the founders that this pilot says give a power of 80%.
"""

import sys
import time
from dataclasses import dataclass, field

import numpy as np
from scipy.stats import binomtest

import clades as cl

SCALE = {2: 8, 4: 15, 6: 40}
PILOT_FOUNDERS = 300
STEM = {"stem": 0.9, ("stem", "red"): 0.25, ("stem", "white"): 0.06, "red": 0.0, "white": -0.1}
TYPES = {
    "red": STEM | {"stem": 1.1, ("stem", "red"): 0.4, ("stem", "white"): 0.03},
    "white": STEM | {("stem", "red"): 0.05, ("stem", "white"): 0.35},
}
BLOOD = {
    **{("HSC", "MEP"): 0.3, ("HSC", "GMP"): 0.25, ("MEP", "Ery"): 0.5, ("MEP", "Meg"): 0.2},
    **{("GMP", "Neu"): 0.45, ("GMP", "Mono"): 0.3, "HSC": 0.9, "MEP": 0.9, "GMP": 0.9, "Neu": -0.1},
}


@dataclass(frozen=True)
class Case:
    types: dict
    rate: tuple[str, ...]
    size: float  # a ratio for an edge, and a difference for a state
    depth: float = 1
    culture: dict = field(default_factory=dict)

    def simulate(self, rates, founders, depth, rng):
        scale = {day: factor / depth for day, factor in SCALE.items()}
        each = round(founders / len(self.types))
        return cl.datasets.simulate(
            rates=rates, n_clones=each, scale_factors=scale, n_genes=0, unbarcoded=0, **self.culture, rng=rng
        )

    def changed(self, rates):
        if len(self.rate) == 2:
            return rates | {self.rate: rates[self.rate] * self.size}
        return rates | {self.rate[0]: rates[self.rate[0]] + self.size}


CASES = {
    "Differentiation × 1.5": Case({"one": STEM}, ("stem", "red"), 1.5),
    "The same, a quarter as deep": Case({"one": STEM}, ("stem", "red"), 1.5, depth=0.25),
    "Growth − 0.15 a day": Case({"one": STEM}, ("stem",), -0.15),
    "A rare lineage is lost": Case({"one": STEM}, ("stem", "white"), 0.02),
    "Two types, regular cycles, × 0.5": Case(TYPES, ("stem", "red"), 0.5, culture={"pace": 0.2, "cycle_stages": 5}),
    "Seven states, × 2": Case({"one": BLOOD}, ("GMP", "Neu"), 2),
}


def planned(case, rng):
    """The row of ``get.clones_needed``, and the seconds that it took."""
    pilot = case.simulate(case.types, PILOT_FOUNDERS, 1, rng)
    cl.tl.fit_rates(pilot, n_jobs=1)
    start, effect = time.process_time(), {"ratio" if len(case.rate) == 2 else "difference": case.size}
    cl.tl.power(pilot, *case.rate, **effect, depths=case.depth, n_jobs=1)
    return cl.get.clones_needed(pilot).iloc[0], time.process_time() - start


def is_called(case, founders, rng):
    rates = {f"control {name}": one for name, one in case.types.items()}
    rates |= {f"changed {name}": case.changed(one) for name, one in case.types.items()}
    adata = case.simulate(rates, founders, case.depth, rng)
    adata.obs["group"] = adata.obs["clone_type"].str.split().str[0]
    cl.tl.fit_rates(adata, groupby="group", n_jobs=1)
    cl.tl.compare_rates(adata, n_null=19, n_jobs=1)
    return cl.get.comparisons(adata, over_time=True).set_index(["source", "target"])["called"][(case.rate * 2)[:2]]


if __name__ == "__main__":
    n = int(sys.argv[1]) if len(sys.argv) > 1 else 20
    print("| Change | Clones asked for | Called | 95% interval | Seconds |\n|---|---|---|---|---|")
    for number in map(int, sys.argv[2:] or range(len(CASES))):
        (name, case), rng = list(CASES.items())[number], np.random.default_rng(number)
        needed, seconds = planned(case, rng)
        called = sum(bool(is_called(case, needed["founders"], rng)) for _ in range(n))
        low, high = binomtest(called, n).proportion_ci()
        print(
            f"| {name} | {needed['n_clones']:.0f} | {called} of {n} | {low:.0%}–{high:.0%} | {seconds:.1f} |",
            flush=True,
        )
