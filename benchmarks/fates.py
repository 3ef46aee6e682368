"""Check each cell's fate probabilities, and commitment, against simulated truth and against cells that no fit saw.

Run with no arguments for everything, or name some of: hidden assignment truth sisters.
"""

import sys

import common
import numpy as np
import pandas as pd

import clades as cl

N_EXPERIMENTS = 10
RATES = {
    "unipotent": {"A": 1.0, ("A", "B"): 0.6},
    "bipotent": {"A": 1.0, ("A", "C"): 0.2, ("A", "D"): 0.2},
    "multipotent": {"A": 1.0, ("A", "B"): 0.07, ("A", "C"): 0.07, ("A", "D"): 0.07},
}


def fitted_larry(adata, scale):
    cl.pp.setup(adata, clone_key="clone", time_key="day", state_key="cell_type")
    cl.pp.scale_factors(adata, scale)
    cl.pp.state_graph(adata, edges={"undiff": list(adata.obs["cell_type"].cat.categories.drop("undiff"))})
    cl.tl.fit_rates(adata)
    return adata


def hidden():
    """Day-2 progenitors of a third of LARRY's clones, hidden from the fit, against their clones on day 6."""
    adata = common.larry()
    obs = adata.obs.copy()
    adata.obs["clone"] = obs["clone"].mask(obs["clone"].cat.codes % 3 == 0)
    cl.tl.simulate(fitted_larry(adata, common.SCALE["mouse"]), n_trials=1)
    last = obs[obs["day"] == 6]
    shown = pd.crosstab(last["clone"], last["cell_type"], normalize="index")
    early = obs[adata.obs["clone"].isna() & obs["clone"].isin(shown.index)].query("day == 2 and cell_type == 'undiff'")
    shown, fates = shown.loc[early["clone"]], cl.get.fate_probabilities(adata).loc[early.index]
    print(f"{len(early)} cells; a guess that is the same for all has r = 0")
    for state in shown.mean().nlargest(5).index:
        slope, r = np.polyfit(fates[state], shown[state], 1)[0], np.corrcoef(fates[state], shown[state])[0, 1]
        print(
            f"{state}: given {fates[state].mean():.3f}, shown {shown[state].mean():.3f}, slope {slope:.2f}, r {r:.2f}"
        )


def assignment():
    """Assigned meta-clones of held-out clones, beside state and time alone; also with features that are noise."""
    shallow = {"n_clones": 2000, "scale_factors": {2: 4, 4: 12, 6: 40}, "priming": 0.7}
    for name, adata in (("LARRY", common.larry()), ("simulated", cl.datasets.simulate(**shallow, rng=11))):
        adata.obsm["noise"] = np.random.default_rng(0).normal(size=(adata.n_obs, 5))
        for method in ("mixture", "leiden"):
            cl.tl.meta_clones(adata, method=method)
            for use_rep in (None, "noise"):
                cl.tl.assign_meta_clones(adata, use_rep=use_rep)
                table = cl.get.assignment_accuracy(adata).round(3)
                print(f"{name}, {method}, {use_rep or 'embedding'}\n{table.to_string(index=False)}")


def truth():
    """Three types of progenitor, with one, two and three fates. The baseline counts the fates that each clone shows."""
    growth = np.array([rates["A"] - (sum(rates.values()) - rates["A"]) for rates in RATES.values()])
    cells = np.exp(np.outer([2, 4, 6], growth))
    true, errors, naive, covered = (cells / cells.sum(axis=1, keepdims=True)).ravel(), [], [], []
    for seed in range(1, N_EXPERIMENTS + 1):
        adata = cl.datasets.simulate(rates=RATES, n_clones=1000, n_genes=0, scale_factors={2: 4, 4: 6, 6: 12}, rng=seed)
        cl.tl.fit_rates(adata)
        cl.tl.bootstrap(adata, n_boot=100)
        table = cl.get.commitment(adata).query("group == 'background'")
        errors.append(abs(table["share"] - true))
        covered.append((table["ci_low"] <= true) & (true <= table["ci_high"]))
        obs = adata.obs.dropna(subset="clone")
        n_fates = obs[obs["cell_type"] != "A"].groupby("clone", observed=True)["cell_type"].nunique()
        roots = obs[obs["cell_type"] == "A"]
        counted = pd.crosstab(roots["day"], n_fates.reindex(roots["clone"]).to_numpy(), normalize="index")
        naive.append(abs(counted.reindex(columns=[1, 2, 3], fill_value=0).to_numpy().ravel() - true))
        print(f"  {adata.obs['meta_clone'].nunique()} types, error {errors[-1].mean():.3f}", flush=True)
    print(f"mean error {np.mean(errors):.3f}, by counting fates {np.mean(naive):.3f}; {np.mean(covered):.0%} covered")


def sisters():
    """LARRY's clones were split between two wells after day 2. The fit sees day 2 and the first well."""
    whole = common.larry()
    obs = whole.obs
    seen = (obs["well"] != 2).groupby(obs["day"]).mean()
    scale = {day: factor / seen[day] for day, factor in common.SCALE["mouse"].items()}
    adata = whole[obs["well"] != 2].copy()
    adata.uns.clear()
    cl.tl.bootstrap(fitted_larry(adata, scale), n_boot=100)
    table = cl.get.commitment(adata, 2, by_fate=True)
    print(cl.get.commitment(adata, 2).query("group == 'background'").round(2).to_string(index=False))
    called = table.loc[table.groupby("group")["share"].idxmax()].set_index("group")
    calls = called.loc[cl.get.memberships(adata).idxmax(axis=1)].set_axis(cl.get.memberships(adata).index)
    mature = obs[(obs["cell_type"] != "undiff") & obs["clone"].isin(calls.index)]
    first, second = (
        pd.crosstab(well["clone"], well["cell_type"], normalize="index")
        for well in (mature[mature["well"] == n] for n in (1, 2))
    )
    both = first.index.intersection(second.index)
    first, second, calls = first.loc[both], second.loc[both], calls.loc[both]
    named = np.array([second.columns.isin(fates.split(", ")) for fates in calls["fates"]])
    calls["same main fate"] = first.idxmax(axis=1).to_numpy() == second.idxmax(axis=1).to_numpy()
    calls["sisters in the named fates"] = (second.to_numpy() * named).sum(axis=1)
    calls["unrelated cells in them"] = named @ second.mean().to_numpy()
    print(
        calls.groupby("potency")[list(calls.columns[-3:])]
        .mean()
        .round(2)
        .assign(clones=calls["potency"].value_counts())
        .to_string()
    )
    print(f"all {len(calls)} clones: the same main fate in {calls['same main fate'].mean():.0%}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (hidden, assignment, truth, sisters)}
    for name in sys.argv[1:] or parts:
        parts[name]()
