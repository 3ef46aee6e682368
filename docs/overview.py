"""Draws the README's figure from the built-in data: ``python docs/overview.py``."""

from pathlib import Path

import matplotlib.pyplot as plt

import clades as cl

adata = cl.datasets.simulate()
cl.tl.fit_rates(adata, groupby="clone_type")
cl.tl.bootstrap(adata)
cl.tl.simulate(adata)

figure = plt.figure(figsize=(12.5, 3.1), layout="constrained")
counts, rates, fates = (
    part.subplots() for part in figure.subfigures(1, 3, width_ratios=[1.1, 1.15, 0.85], wspace=0.04)
)
cl.pl.trajectories(adata, groups="erythroid", ax=counts)
cl.pl.rate_graph(adata, groups="erythroid", ax=rates)
cl.pl.fate_probabilities(adata, states="Ery", ax=fates)
counts.set_title("Counts of one group of clones", size=12)
rates.set_title("Its rates of growth and differentiation", size=12)
fates.set_title("Each cell's chance of yielding Ery", size=12)
figure.savefig(Path(__file__).parent / "_static" / "overview.png", dpi=100)
