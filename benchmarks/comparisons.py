"""How often a real difference is called, and a false one: ``python comparisons.py [experiments] [seed]``.

Two groups of 300 seen clones, with death and a spread of pace. Defaults were tuned on seeds under 100.
"""

import sys

import numpy as np
import pandas as pd
import truths

import clades as cl

RARE = ("HSC", "Ly")


def experiment(seed, effect, likelihood):
    """Whether the changed rate is called at any time and over all times, and the share of the others that are."""
    rates = truths.random_rates(np.random.default_rng(seed), 1)["0"] | {RARE: 0.06, "Ly": 0}
    edge = RARE if effect == "lost lineage" else max(truths.EDGES[:2], key=rates.get)
    changed = rates | {edge: {"twofold": 2 * rates[edge], "lost lineage": 0.001, "none": rates[edge]}[effect]}
    options = {"scale_factors": truths.SCALE, "death": 0.1, "pace": 0.15, "n_genes": 0, "unbarcoded": 0, "rng": seed}
    adata = cl.datasets.simulate(rates={"control": rates, "treated": changed}, n_clones=380, **options)
    cl.tl.fit_rates(adata, groupby="clone_type", likelihood=likelihood)
    cl.tl.compare_rates(adata, n_null=19)
    each, overall = (
        cl.get.comparisons(adata, over_time=o).set_index(["source", "target"])["called"] for o in (False, True)
    )
    others = each[each.index != edge] if effect != "none" else each
    return {
        "at any time": each[each.index == edge].any(),
        "over time": overall[edge],
        "false": others.mean(),
        "any false": others.any(),
    }


if __name__ == "__main__":
    n, first = map(int, [*sys.argv[1:], *["10", "1000"][len(sys.argv) - 1 :]])
    for likelihood in ("clones", "totals"):
        for effect in ("twofold", "lost lineage", "none"):
            rows = pd.DataFrame([experiment(seed, effect, likelihood) for seed in range(first, first + n)])
            print(f"{likelihood}, {effect}:", rows.mean().round(3).to_dict(), flush=True)
