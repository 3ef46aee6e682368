import gzip
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import mmwrite

import clades as cl

EXPRESSION = np.arange(8.0).reshape(4, 2)
CLONES = np.array([[1, 0, 0], [0, 0, 0], [0, 0, 1], [1, 0, 0]])
PREFIXES = {"in_vitro": "inVitro", "in_vivo": "inVivo", "cytokines": "cytokinePerturbation"}


def write_larry(folder, prefix="stateFate_inVitro", clones=CLONES):
    metadata = {"Library": "d2_1", "Cell barcode": list("ACGT"), "Time point": [2.0, 2.0, 4.0, 16.0]}
    metadata |= {"Cell type annotation": ["undiff", "undiff", "Meg", "Baso"], "Well": [0, 0, 1, 2]}
    metadata |= {"SPRING-x": [0.5, 1, 2, 3], "SPRING-y": -1.0}
    pd.DataFrame(metadata).to_csv(folder / f"{prefix}_metadata.txt.gz", sep="\t", index=False)
    (folder / f"{prefix}_gene_names.txt.gz").write_bytes(gzip.compress(b"Gata1\nElane\n"))
    for name, matrix in (("normed_counts", EXPRESSION), ("clone_matrix", clones)):
        with gzip.open(folder / f"{prefix}_{name}.mtx.gz", "wb") as file:
            mmwrite(file, sparse.coo_array(matrix))


@pytest.mark.parametrize("clones", [CLONES, CLONES.T])
def test_larry_files_match_by_order(tmp_path, reopen, clones):
    write_larry(tmp_path, clones=clones)
    adata = reopen(cl.io.read_larry(tmp_path))
    assert adata.obs["clone"].astype(str).fillna("nan").tolist() == ["clone_0", "nan", "clone_2", "clone_0"]
    assert adata.obs_names[0] == "d2_1:A"
    assert adata.obsm["X_spring"][0].tolist() == [0.5, -1]
    np.testing.assert_array_equal(adata[:, ["Gata1", "Elane"]].X.toarray(), EXPRESSION)
    assert cl.get.clone_sizes(adata)["time"].tolist() == [2, 4, 16]


def test_larry_files_of_different_lengths_are_refused(tmp_path):
    write_larry(tmp_path, clones=CLONES[:3])
    with pytest.raises(ValueError, match="list 4 cells"):
        cl.io.read_larry(tmp_path)


def test_a_cell_takes_its_outermost_clone():
    rows = [
        (1, 5, None, "D0_1"),
        (None, 5, 8, "D0_1"),  # through its D3 clone
        (None, None, 8, "D0_1"),  # through its D13 clone, and that one's D3 clone
        (None, 6, None, "D3_6"),
        (2, 7, None, "D0_2"),
        (3, 7, None, "D0_3"),
        (None, 7, None, "none"),  # its D3 clone spans two
        (None, None, 9, "none"),  # tagged after the first sample
    ]
    table = pd.DataFrame(rows, columns=["CellTag.D0", "CellTag.D3", "CellTag.D13", "expected"])
    table = table.assign(Day=[6] + [15] * 7, state="iEP")
    obs = cl.io.read_celltag(table).obs
    assert obs["clone"].cat.add_categories("none").fillna("none").tolist() == table["expected"].tolist()
    assert cl.io.read_celltag(table, tags=["D0", "D3", "D13"]).obs["clone"].iloc[-1] == "D13_9"


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A folder, its address on the loopback interface, and the paths that were asked for."""
    folder, asked = tmp_path / "served", []
    folder.mkdir()
    monkeypatch.setenv("CLADES_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("clades.datasets._public.PAUSES", (0, 0))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

        def do_GET(self):
            mishap = next(iter(sorted(folder.glob("*.mishap"))), None)
            if mishap is None:
                return super().do_GET()
            mishap.unlink()
            self.send_response(503 if "busy" in mishap.name else 200)
            self.end_headers()  # with no length
            whole = (folder / self.path[1:]).read_bytes()
            self.wfile.write(whole[: len(whole) * 3 // 4])

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as http:
        thread = threading.Thread(target=http.serve_forever, args=(0.01,))
        thread.start()
        yield folder, f"http://127.0.0.1:{http.server_port}", asked
        http.shutdown()
        thread.join()


def test_larry_is_downloaded_once(server):
    folder, url, asked = server
    for experiment, name in PREFIXES.items():
        write_larry(folder, f"stateFate_{name}")
        assert cl.datasets.larry(experiment, genes=False, url=url).shape == (4, 0)
    assert len(asked) == 6
    for _ in range(2):
        assert cl.datasets.larry(url=url).shape == (4, 2)
    assert len(asked) == 8


def test_a_failed_download_is_not_kept(server, tmp_path):
    folder, url, _ = server
    with pytest.raises(OSError, match="404"):
        cl.datasets.larry(url=url)
    (folder / "stateFate_inVitro_metadata.txt.gz").write_text("<html>Please sign in</html>")
    with pytest.raises(OSError, match="web page"):
        cl.datasets.larry(url=url)
    assert not list((tmp_path / "cache").iterdir())


def test_a_passing_failure_is_tried_again_and_others_can_read_the_file(server, tmp_path):
    folder, url, _ = server
    write_larry(folder)
    for name in ("busy", "cut"):
        (folder / f"{name}.mishap").touch()
    assert cl.datasets.larry(url=url).shape == (4, 2)
    assert {path.stat().st_mode for path in (tmp_path / "cache").iterdir()} == {next(folder.iterdir()).stat().st_mode}


def test_a_transfer_that_is_always_cut_is_not_kept(server, tmp_path):
    folder, url, _ = server
    write_larry(folder)
    ad.AnnData(np.ones((3, 2))).write_h5ad(folder / "file")
    for download, address in ((cl.datasets.larry, url), (cl.datasets.celltag, f"{url}/file")):
        for attempt in range(3):
            (folder / f"{attempt}.mishap").touch()
        with pytest.raises(OSError, match="cut short"):
            download(url=address)
    assert not list((tmp_path / "cache").iterdir())


def test_celltag_is_downloaded_and_set_up(server):
    folder, url, _ = server
    obs = {"reprogramming_day": ["6", "28", "28"], "cluster": ["1", "2", None], "CellTagD0_48k": [4.0, np.nan, 9.0]}
    obs |= {"CellTagD3_48k": [7.0, 7.0, np.nan], "CellTagD13_48k": np.nan}
    ad.AnnData(np.ones((3, 2)), obs=pd.DataFrame(obs, index=list("abc"))).write_h5ad(folder / "file")
    sizes = cl.get.clone_sizes(cl.datasets.celltag(url=f"{url}/file"))
    assert sizes.to_numpy().tolist() == [[6, "D0_4", 1], [28, "D0_4", 1]]


def test_quoted_thousands_do_not_make_commas_the_separator(tmp_path):
    lines = ['"genes" "umis" "state" "day" "CellTagD0"', '"x" "2,310" "8,114" "A" 3 5', '"y" "1,907" "5,260" "B" 9 NA']
    (tmp_path / "cells.txt").write_text("\n".join(lines))
    obs = cl.io.read_celltag(tmp_path / "cells.txt").obs
    assert obs["day"].to_dict() == {"x": 3, "y": 9}
    assert obs["clone"].dropna().to_dict() == {"x": "D0_5"}


def test_a_state_in_two_spellings_is_refused_and_coordinates_may_be_missing():
    table = pd.DataFrame({"CellTag.D0": 1, "day": 3, "state": ["Fib", "FIB"], "tSNE.1": ["NA", "2"], "tSNE.2": 1})
    with pytest.raises(ValueError, match="look like one cell type"):
        cl.io.read_celltag(table)
    np.testing.assert_array_equal(cl.io.read_celltag(table.assign(state="Fib")).obsm["X_tsne"], [[np.nan, 1], [2, 1]])
