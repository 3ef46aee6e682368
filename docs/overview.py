"""Draws the README's figure from the built-in data: ``python docs/overview.py``."""

import io
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import clades as cl

adata = cl.datasets.simulate(n_clones=1000)
cl.tl.fit_rates(adata)

pictures = []
for figure in (cl.pl.clone_types(adata), cl.pl.model_check(adata)):
    figure.set_figwidth(7.2)
    figure.savefig(file := io.BytesIO(), dpi=125)
    pictures.append(plt.imread(io.BytesIO(file.getvalue())))
plt.imsave(Path(__file__).parent / "_static" / "overview.png", np.vstack(pictures))
