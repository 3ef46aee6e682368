"""Reading the input, and writing output that can never take its place."""

from __future__ import annotations

import multiprocessing
import os
import re
import sys
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import anndata as ad
import mudata

from .. import _store
from .._files import replacing
from .._types import Data

READERS = {".h5ad": ad.read_h5ad, ".h5mu": mudata.read_h5mu, ".zarr": mudata.read_zarr}


def read(path: Path) -> Data:
    if not path.exists():
        raise ValueError(f"There is no file {str(path)!r}.")
    suffix = path.suffix.lower()
    if suffix not in READERS:
        raise ValueError(f"{str(path)!r} must be an .h5ad, an .h5mu or a .zarr. `cl.io` reads tables into one.")
    try:
        return READERS[suffix](str(path))
    except Exception as error:
        raise ValueError(f"{str(path)!r} cannot be read as {suffix}; is it complete? ({error})") from error


def suffix_for(adata: Data) -> str:
    return ".h5mu" if _store.modalities(adata) else ".h5ad"


def check_output(path: Path, source: Path, *, overwrite: bool, folder: bool = False) -> None:
    """Refuse, before the work starts, a place that cannot or must not be written."""
    if source.resolve() in path.resolve().parents or (path.exists() and source.exists() and path.samefile(source)):
        raise ValueError(f"{str(path)!r} is the input, or lies in it, and is never written to. Choose another name.")
    if path.exists() and path.is_dir() != folder:
        raise ValueError(f"{str(path)!r} is {'not ' if folder else ''}a folder. Choose another name.")
    if not overwrite and (any(path.glob("*.png")) if folder else path.exists()):
        taken = "already holds figures" if folder else "exists"
        raise ValueError(f"{str(path)!r} {taken}. Choose another name, or pass --overwrite.")
    places = [path.resolve(), *path.resolve().parents] if folder else path.resolve().parents
    nearest = next(place for place in places if place.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise ValueError(f"{str(path)!r} cannot be written: {str(nearest)!r} is not a folder that you may write to.")


def write(adata: Data, path: Path) -> None:
    """Write from a child process: once a write has failed, as on a full disk, HDF5 crashes the process it is in."""
    context: Any = multiprocessing.get_context("spawn" if os.name == "nt" else "fork")  # a fork copies no data
    outcome, report = context.Pipe(duplex=False)
    with replacing(path) as draft, outcome:
        with report:
            writer = context.Process(target=_write, args=(adata, draft, report))
            writer.start()
        try:
            error = outcome.recv()
        except EOFError:
            error = OSError("the writing process was ended, perhaps for lack of memory")
        finally:
            writer.kill()
            writer.join()
        if isinstance(error, OSError | RuntimeError):
            number = re.search(r"(?i)errno\D+(\d+)", str(error))  # HDF5 buries it in a paragraph
            reason = os.strerror(int(number[1])) if number else error
            raise OSError(f"{str(path)!r} could not be written: {reason}. Free some space, or choose another --output.")
        if error is not None:
            raise error


def _write(adata: Data, path: Path, report: Connection) -> None:
    def leave(error: BaseException | None) -> None:
        while error is not None and error.__context__ is not None:  # closing the file fails too, but is not the cause
            error = error.__context__
        report.send(error)
        os._exit(0)

    # What fails as h5py closes a dataset is only printed, through one of these.
    sys.excepthook = lambda _, error, __: leave(error)
    sys.unraisablehook = lambda failure: leave(failure.exc_value)
    try:
        # A file from pandas 3 may hold nullable text, which anndata 0.12 writes only when told to.
        with ad.settings.override(allow_write_nullable_strings=True):
            adata.write(path)
    except BaseException as error:
        leave(error)
    leave(None)
