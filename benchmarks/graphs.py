"""Graphs chosen by the clones, with no embedding: ``python graphs.py [graphs] [first seed]``.

Defaults were tuned on seeds under 100.
"""

import sys

import common
import numpy as np

import clades as cl


def random_truth(seed):
    """A tree of 7 to 12 states with one shortcut past a state, and 3,000 founders."""
    rng = np.random.default_rng(seed)
    n, parent = int(rng.integers(7, 13)), {1: 0, 2: 0}
    for state in range(3, n):
        open_ = [s for s in range(state) if list(parent.values()).count(s) < 3 and parent.get(parent.get(s, 0), 0) == 0]
        parent[state] = int(rng.choice(open_[1:]))
    edges = [(source, target) for target, source in parent.items()]
    skipping = int(rng.integers(3, n))
    name = {state: f"s{label}" for state, label in enumerate(rng.permutation(n))}
    rates = {(name[a], name[b]): rng.uniform(0.15, 0.4) for a, b in edges}
    rates[name[parent[parent[skipping]]], name[skipping]] = rng.uniform(0.08, 0.15)
    rates |= {name[s]: rng.uniform(0.8, 1.1) if s in parent.values() else -rng.uniform(0, 0.1) for s in range(n)}
    options = {"scale_factors": {2: 4, 4: 8, 6: 16}, "death": 0.1, "n_genes": 0, "unbarcoded": 0, "rng": seed}
    adata = cl.datasets.simulate(rates={"all": rates}, n_clones=3000, root=name[0], **options)
    adata.obsm.clear()
    return adata, name[0]


def edges(adata):
    return set(cl.get.state_graph(adata).itertuples(index=False, name=None))


if __name__ == "__main__":
    n_graphs, first = map(int, [*sys.argv[1:], *["12", "2000"][len(sys.argv) - 1 :]])
    tally = np.zeros((2, 3))
    for seed in range(first, first + n_graphs):
        adata, root = random_truth(seed)
        truth = edges(adata)
        for refine in (False, True):
            cl.pp.state_graph(adata, root=root, refine=refine)
            tally[int(refine)] += len(edges(adata) & truth), len(truth), len(edges(adata))
    for name, (right, true, proposed) in zip(("Order of appearance", "Refined"), tally, strict=True):
        print(f"{name}: {right:.0f} of {true:.0f} true edges, and {proposed - right:.0f} false ones")
    for name, adata, root in (("Cord blood", common.cord_blood(), "HSC/MPP 1"), ("LARRY", common.larry(), "undiff")):
        seconds = common.timed(lambda: cl.pp.state_graph(adata, root=root))[0]  # noqa: B023
        print(
            f"{name}: {seconds:.1f} s",
            cl.get.edge_evidence(adata).query("proposed")[["source", "target", "gain"]],
            sep="\n",
        )
