"""The tutorials and the README's workflow run as they are written."""

import ast
import json
import re
import warnings
from pathlib import Path

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pytest

import clades as cl

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted((ROOT / "tutorials").glob("*.ipynb"))


def cells(notebook, kind):
    return [cell for cell in json.loads(notebook.read_text("utf-8"))["cells"] if cell["cell_type"] == kind]


def python_blocks(markdown):
    return re.findall(r"```python\n(.*?)```", markdown, flags=re.S)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(name):
    """The variables that a notebook ends with."""
    variables = {}
    with warnings.catch_warnings():
        # scanpy shows its figures, which a test has no screen for.
        warnings.filterwarnings("ignore", message=".*non-interactive, and thus cannot be shown")
        for cell in cells(ROOT / "tutorials" / f"{name}.ipynb", "code"):
            exec(compile("".join(cell["source"]), f"{name}, {cell['id']}", "exec"), variables)
            plt.close("all")
    return variables


def test_rates_and_fates():
    made = run("1_rates_and_fates")
    assert made["fitted"]["rate"].corr(made["fitted"]["truth"]) > 0.9
    assert "ci_low" in cl.get.rates(made["shared"])
    assert Path("report.html").is_file()
    assert Path("tables/fates.csv").is_file()


def test_cellrank():
    made = run("2_cellrank")
    chances = made["early"][[f"to_{state}" for state in made["mature"]]]
    np.testing.assert_allclose(chances.sum(axis=1), 1, atol=1e-3)
    assert made["adata"].var.loc[made["drivers"].index[0], "primed_fate"] == "erythroid"


def test_fate_prediction():
    pytest.importorskip("torch")
    made = run("3_fate_prediction")
    assert cl.get.fate_metrics(made["adata"]).query("model == 'final' and metric == 'accuracy'")["value"].item() > 0.8
    assert cl.get.perturbation_tests(made["adata"]).set_index("fate").loc["Neu", "shift"] < 0
    assert made["new"].obs["predicted_fate_applied"].notna().all()


def test_barcodes_to_clones():
    scores = run("4_barcodes_to_clones")["scores"]
    assert scores["min_umis=2"]["in a wrong one"] < scores["min_umis=1"]["in a wrong one"] / 10
    assert scores["min_umis=2"]["cells with a clone"] > 0.9 * scores["truth"]["cells with a clone"]


def test_drug_experiment():
    made = run("5_drug_experiment")
    treated = made["turnover"].query("arm == 'drug' and group == '0'")
    assert treated[["division", "death"]].to_numpy() == pytest.approx(np.array([[0.8, 0.9]]), abs=0.25)
    assert (made["adata"].var["primed_fate"][made["genes"]["gene"]] == "resistant").all()


@pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_is_small_and_has_the_outputs_of_one_run(notebook):
    code = cells(notebook, "code")
    assert [cell["execution_count"] for cell in code] == list(range(1, len(code) + 1)), "Run `make tutorials`."
    assert any("image/png" in output.get("data", {}) for cell in code for output in cell["outputs"])
    assert notebook.stat().st_size < 700_000


@pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_shows_the_public_data(notebook):
    (switch,) = python_blocks("\n".join("".join(cell["source"]) for cell in cells(notebook, "markdown")))
    assert ast.unparse(ast.parse(switch)).startswith("adata = cl.datasets.larry(")


def test_readme_workflow():
    (workflow,) = python_blocks((ROOT / "README.md").read_text("utf-8"))
    assert len([line for line in workflow.splitlines() if line]) <= 11  # the import and ten lines
    exec(workflow, {})
    saved = ad.read_h5ad("annotated.h5ad")
    assert cl.get.rates(saved)["ci_low"].notna().all()
    assert cl.get.fates(saved)["probability"].max() > 0


def test_example_of_a_design():
    (example,) = python_blocks((ROOT / "docs" / "designing_an_experiment.md").read_text("utf-8"))
    exec(example, variables := {})
    assert cl.get.clones_needed(variables["pilot"])["n_clones"].between(30, 1000).all()
