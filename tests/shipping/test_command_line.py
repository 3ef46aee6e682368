import subprocess
import sys
import warnings
from pathlib import Path

import anndata as ad
import drug_experiments
import mudata
import pandas as pd
import pytest

import clades as cl
from clades._cli import main
from clades.pl._report import page

GRAPH = ["--edge", "stem", "red", "--edge", "stem", "white"]
QUICK = ["--n-boot", "10", "--n-null", "40", "--n-trials", "20", "--n-jobs", "1", "--mode", "constant"]


@pytest.fixture(autouse=True)
def _in_a_new_folder_without_pictures(tmp_path, monkeypatch):
    """Drawing is most of the time of a run; the report's tests and the demo's cover it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(page.Picture, "draw", lambda picture: None)


@pytest.fixture
def raw(small):
    """Cells as a user brings them, without genes, in cells.h5ad."""
    obs = small.obs.rename(columns={"clone": "barcode"}).assign(day="D" + small.obs["day"].astype(str))
    adata = ad.AnnData(obs=obs)
    adata.write_h5ad("cells.h5ad")
    return adata


def folder_contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_the_demo_leaves_data_report_and_figures(read_page):
    done = subprocess.run([sys.executable, "-m", "clades", "demo"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "warning" not in done.stderr.lower()
    assert {path.name for path in Path().iterdir()} == {"clades_demo.h5ad", "clades_demo.html", "clades_demo_figures"}
    adata, report = ad.read_h5ad("clades_demo.h5ad"), read_page(Path("clades_demo.html"))
    assert "ci_low" in cl.get.rates(adata)
    assert "ci_low" in cl.get.fates(adata)
    assert "clones" in set(cl.get.heterogeneity(adata)["question"])
    assert {"Quality", "Meta-clones", "Fit", "Rates", "What the data cannot support", "Fates", "Methods"} <= set(
        report.within("h2")
    )
    assert "Not drawn" not in report.text
    assert len(list(Path("clades_demo_figures").glob("*.png"))) == len(report.plots) > 15


def test_run_gives_what_python_gives_and_leaves_the_input(raw):
    before = Path("cells.h5ad").read_bytes()
    options = ["--clone-key", "barcode", "--scale-factors", "D2=1,D4=2", "--terminal", "red", "white", "--seed", "3"]
    assert main(["run", "cells.h5ad", *GRAPH, *QUICK, *options]) == 0
    cl.pp.setup(raw, clone_key="barcode")
    cl.pp.scale_factors(raw, {2: 1, 4: 2})
    cl.pp.state_graph(raw, edges=[("stem", "red"), ("stem", "white")], terminal=["red", "white"])
    cl.tl.fit_rates(raw, mode="constant", rng=3)
    cl.tl.bootstrap(raw, n_boot=10, n_jobs=1, rng=3)
    written = ad.read_h5ad("cells_clades.h5ad")
    pd.testing.assert_frame_equal(cl.get.rates(written), cl.get.rates(raw))
    assert cl.get.params(written, "simulate")["n_trials"] == 20
    assert Path("cells.h5ad").read_bytes() == before
    assert {path.name for path in Path().iterdir()} == {"cells.h5ad", "cells_clades.h5ad", "cells_clades.html"}


@pytest.mark.parametrize(("name", "suffix"), [("one.zarr", "h5ad"), ("two.h5mu", "h5mu"), ("two.zarr", "h5mu")])
def test_zarr_and_mudata_run_without_scale_factors(small, name, suffix, capsys, read_page):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the libraries announce changes of their defaults
        data = ad.AnnData(small.X, obs=small.obs, var=small.var)
        data = mudata.MuData({"rna": data}) if suffix == "h5mu" else data
        data.write_zarr(name) if name.endswith("zarr") else data.write(name)
        assert main(["run", name, "--root", "stem", *QUICK, "-o", f"out/done.{suffix}"]) == 0
        written = mudata.read(f"out/done.{suffix}")
    assert written.shape == small.shape
    assert cl.get.rates(written)["relative"].any()
    assert "growth is relative" in capsys.readouterr().out
    assert "Growth is relative." in read_page(Path("out/done.html")).within("strong")


def test_what_a_file_holds_stays_unless_an_option_replaces_it(small, read_page):
    small.obs["well"] = "A"
    small.write_h5ad("set.h5ad")
    Path("dish.csv").write_text("day,scale_factor\n2,1.5\n4,3\n")
    options = ["--groupby", "clone_type", "--scale-factors", "dish.csv", "--terminal", "red", "--sample", "well"]
    assert main(["run", "set.h5ad", *QUICK, *options]) == 0
    written = ad.read_h5ad("set_clades.h5ad")
    assert list(cl.get.scale_factors(written)["scale_factor"]) == [1.5, 3]
    assert cl.get.params(written, "state_graph")["terminal"] == ["red"]
    assert cl.get.params(written, "setup")["sample_key"] == "well"
    pd.testing.assert_frame_equal(cl.get.state_graph(written), cl.get.state_graph(small))

    assert main(["report", "set_clades.h5ad", "-o", "again.html", "--title", "Again"]) == 0
    assert read_page(Path("again.html")).within("td") == read_page(Path("set_clades.html")).within("td")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.h5ad", "There is no file 'absent.h5ad'"),
        ("cut.h5ad", "cannot be read as .h5ad"),
        ("old.html", "must be an .h5ad"),
        ("cells.h5ad", "Pass --clone-key"),
        ("cells.h5ad --clone barcod", "Did you mean 'barcode'"),
        ("cells.h5ad --clone barcode", "Pass --edges, or --root"),
        ("cells.h5ad --clone barcode --edge stem blue", "'blue'"),
        ("cells.h5ad --clone barcode --scale-factors 2=1 4=0", "--scale-factors must be a positive number"),
        ("cells.h5ad --clone barcode --scale-factors 2=1,5 4=2", "cannot read '2=1,5'"),
        ("cells.h5ad --clone barcode --scale-factors 2=1 2=3", "more than once"),
        ("cells.h5ad --clone barcode --scale-factors 1 2", "Give pairs such as"),
        ("cells.h5ad -o ./cells.h5ad --overwrite", "is the input"),
        ("cells.h5ad -o link.h5ad --overwrite", "is the input"),
        ("cells.h5ad -o cut.h5ad", "--overwrite"),
        ("cells.h5ad --report old.html", "--overwrite"),
        ("cells.h5ad --report cut.h5ad --overwrite", "ends in .html"),
        ("cells.h5ad -o out.csv", "ends in .h5ad"),
        ("cells.h5ad -o old.html/out.h5ad", "cannot be written"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(raw, arguments, message, capsys):
    Path("cut.h5ad").write_bytes(Path("cells.h5ad").read_bytes()[:3000])
    Path("link.h5ad").symlink_to("cells.h5ad")
    Path("old.html").write_text("earlier")
    before = folder_contents()
    assert main(["run", *arguments.split()]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("clades: error: ")
    assert message in line
    assert folder_contents() == before


def test_a_bad_option_gets_one_line(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["run", "cells.h5ad", "--n-boot", "many"])
    [line] = capsys.readouterr().err.splitlines()
    assert "--n-boot: must be a whole number" in line


@pytest.mark.parametrize(("failure", "status"), [(OSError("No space left on device"), 1), (KeyboardInterrupt(), 130)])
def test_a_write_that_fails_halfway_leaves_the_earlier_output(raw, monkeypatch, failure, status):
    def write_half(_, path):
        path.write_text("half")
        raise failure

    Path("cells_clades.h5ad").write_text("earlier")
    before = folder_contents()
    monkeypatch.setattr(ad.AnnData, "write", write_half)
    assert main(["run", "cells.h5ad", "--clone", "barcode", *GRAPH, *QUICK, "--overwrite"]) == status
    assert folder_contents() == before
    assert len(list(Path().iterdir())) == len(before)


@pytest.mark.skipif(sys.platform == "win32", reason="no limits on file size, and no signals")
@pytest.mark.parametrize(
    ("mishap", "status", "message"),
    [
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))", 1, "could not be written: File too large"),
        ("anndata.AnnData.write = lambda *_: (os.kill(command, signal.SIGTERM), time.sleep(60))", 143, ""),
    ],
)
def test_a_full_disk_or_a_kill_leaves_nothing_behind(raw, mishap, status, message):
    script = (
        "import anndata, os, resource, signal, sys, time; from clades._cli import commands, main; "
        f"commands.analyse = lambda *_: None; command = os.getpid(); {mishap}; sys.exit(main())"
    )
    arguments = ["run", "cells.h5ad", "--clone", "barcode", *GRAPH]
    command = [sys.executable, "-B", "-Wignore::DeprecationWarning", "-c", script, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=50)
    assert done.returncode == status
    assert message in done.stderr
    assert len(done.stderr.splitlines()) == bool(message)
    assert [path.name for path in Path().iterdir()] == ["cells.h5ad"]


def test_a_drug_experiment_needs_no_graph(capsys):
    adata, counted = drug_experiments.cells(0, n_founders=500)
    adata.write_h5ad("cells.h5ad")
    arms = ["--arm-key", "arm", "--split-time", "4", "--shares", "control=0.5", "drug=0.5", "--n-types", "2"]
    dishes = [f"{arm}:{day}={cells}" for arm, days in counted.items() for day, cells in days.items()]
    command = ["run", "cells.h5ad", *QUICK, *arms, "--total-cells", *dishes, "--n-founders", "500"]
    assert main([*command, "--against", "contrl"]) == 1
    assert "Did you mean 'control'" in capsys.readouterr().err
    assert main([*command, "--against", "control"]) == 0
    assert "skipped" not in capsys.readouterr().out
    written = ad.read_h5ad("cells_clades.h5ad")
    assert cl.get.rates(written, 10).query("arm == 'drug'")["rate"][:2].tolist() == pytest.approx([-0.1, 0.6], abs=0.15)
    assert set(cl.get.comparisons(written)["arm2"]) == {"control"}
    assert (cl.get.clone_enrichment(written)["pval_adj"] < 0.05).sum() > 20


def test_labels_of_no_clone_outlast_a_column_option(raw):
    raw.obs["barcode"] = raw.obs["barcode"].cat.add_categories("0").fillna("0")
    raw.obs["kind"] = raw.obs["cell_type"]
    raw.write_h5ad("cells.h5ad")
    options = [*GRAPH, *QUICK, "--likelihood", "totals"]
    assert main(["run", "cells.h5ad", "--clone-key", "barcode", "--no-clone", "0", *options, "-o", "a.h5ad"]) == 0
    assert main(["run", "a.h5ad", "--state-key", "kind", *options, "-o", "b.h5ad"]) == 0
    written = ad.read_h5ad("b.h5ad")
    assert cl.get.params(written, "setup")["no_clone"] == ["0"]
    assert cl.get.params(written, "fit_rates")["likelihood"] == "totals"
