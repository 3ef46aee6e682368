"""Public data sets, downloaded once."""

from __future__ import annotations

import gzip
import os
import time
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from .._checks import one_of
from .._files import replacing
from ..io._readers import read_larry, set_up_celltag

if TYPE_CHECKING:
    from anndata import AnnData

LARRY_URL = "https://kleintools.hms.harvard.edu/paper_websites/state_fate2020"
CELLTAG_URL = "https://ndownloader.figshare.com/files/25503773"
PAUSES = (1, 5)  # seconds before each new attempt at a download

_SIGNATURES = {".gz": b"\x1f\x8b", ".h5ad": b"\x89HDF"}
_LARRY_PREFIXES = {
    "in_vitro": "stateFate_inVitro",
    "in_vivo": "stateFate_inVivo",
    "cytokines": "stateFate_cytokinePerturbation",
}
_CELLTAG_SUBSETS = {"48k": "cluster", "85k": "timecourse"}  # the column that the cells of each subset have


def larry(
    experiment: Literal["in_vitro", "in_vivo", "cytokines"] = "in_vitro",
    *,
    genes: bool = True,
    cache_dir: str | os.PathLike[str] | None = None,
    url: str = LARRY_URL,
) -> AnnData:
    """Barcoded mouse blood progenitors (Weinreb et al. 2020, GSE140802), set up as by :func:`clades.io.read_larry`.

    Parameters
    ----------
    experiment
        In culture, after transplantation, or under several cytokines.
    genes
        Whether to fetch the expression. Clones, rates and fates need none.
    cache_dir
        Where the files are kept. By default ``$CLADES_CACHE``, or else the system's cache folder.
    url
        The address of the folder that holds the files. They have no published checksums, so none is checked.
    """
    one_of("experiment", experiment, _LARRY_PREFIXES)
    prefix, folder = _LARRY_PREFIXES[experiment], _cache(cache_dir)
    for part in ["metadata.txt", "clone_matrix.mtx", *(["gene_names.txt", "normed_counts.mtx"] if genes else [])]:
        name = f"{prefix}_{part}.gz"
        _fetch(f"{url.rstrip('/')}/{name}", folder / name)
    return read_larry(folder, prefix=prefix, genes=genes)


def celltag(
    subset: Literal["48k", "85k"] = "48k",
    *,
    state_key: str = "cluster",
    cache_dir: str | os.PathLike[str] | None = None,
    url: str = CELLTAG_URL,
) -> AnnData:
    """Fibroblasts reprogrammed to endoderm progenitors (Biddy et al. 2018, GSE99915), as CellRank hosts them.

    The file takes about 1.5 GB. ``obs["clone"]`` is the outermost clone, as in :func:`clades.io.read_celltag`.

    Parameters
    ----------
    subset
        The paper's set of about 48,000 or 85,000 cells. Each has its own clones.
    state_key
        The ``obs`` column of states. The default covers the smaller set.
    cache_dir
        Where the file is kept. By default ``$CLADES_CACHE``, or else the system's cache folder.
    url
        The address of the file. It has no published checksum, so none is checked.
    """
    from anndata import read_h5ad

    one_of("subset", subset, _CELLTAG_SUBSETS)
    path = _cache(cache_dir) / "reprogramming_morris.h5ad"
    _fetch(url, path)
    adata = read_h5ad(path)
    adata = adata[adata.obs[_CELLTAG_SUBSETS[subset]].notna()].copy()
    columns = {tag: f"CellTag{tag}_{subset}" for tag in ("D0", "D3", "D13")}
    set_up_celltag(adata, columns, ["D0", "D3"], "reprogramming_day", state_key, None)
    return adata


def _cache(folder: str | os.PathLike[str] | None) -> Path:
    import pooch

    return Path(folder or os.environ.get("CLADES_CACHE") or pooch.os_cache("clades")).expanduser()


def _fetch(url: str, path: Path) -> None:
    """Download a file unless it is there. Only a whole file of the right kind is kept."""
    import pooch
    import requests

    if path.exists():
        return
    passing = (requests.ConnectionError, requests.Timeout, requests.exceptions.ChunkedEncodingError, EOFError)
    for pause in (*PAUSES, None):
        try:
            with replacing(path) as draft:
                pooch.HTTPDownloader(progressbar=True, timeout=60)(url, str(draft), None)
                _check_whole(draft)
            return
        except (OSError, EOFError) as error:
            status = getattr(getattr(error, "response", None), "status_code", 0)
            if pause is None or not (isinstance(error, passing) or status == 429 or status >= 500):
                raise OSError(
                    f"Cannot download {url} ({error}). Try again, pass a mirror as `url=`, or save the file as "
                    f"{str(path)!r}."
                ) from None
            time.sleep(pause)


def _check_whole(path: Path) -> None:
    """Where the server gives no length, only the file itself can tell that the transfer was cut."""
    import h5py

    with path.open("rb") as file:
        if not _SIGNATURES[path.suffix].startswith(start := file.read(len(_SIGNATURES[path.suffix]))):
            raise OSError("the server sent another kind of file, perhaps a web page")
    if not start:
        raise EOFError("the server sent nothing")
    try:
        if path.suffix == ".gz":
            with gzip.open(path) as unpacked:
                unpacked.seek(0, os.SEEK_END)
        else:
            h5py.File(path).close()
    except (OSError, EOFError, zlib.error):
        raise EOFError("the file arrived cut short or damaged") from None
