"""Runs notebooks and saves them with their outputs: ``python docs/run_tutorials.py tutorials/*.ipynb``."""

import sys
from base64 import b64decode, b64encode
from io import BytesIO
from tempfile import TemporaryDirectory

import nbformat
from nbclient import NotebookClient
from PIL import Image


def smaller(picture):
    """A palette of 256 colours takes about a third of the space."""
    Image.open(BytesIO(b64decode(picture))).convert("RGB").quantize().save(file := BytesIO(), "png", optimize=True)
    return b64encode(file.getvalue()).decode()


for path in sys.argv[1:]:
    notebook = nbformat.read(path, as_version=4)
    with TemporaryDirectory() as folder:  # for the files that a tutorial writes
        NotebookClient(notebook, timeout=600, record_timing=False).execute(cwd=folder)
    for cell in notebook.cells:
        if cell.cell_type == "code":  # stderr holds progress bars, and warnings with this machine's paths
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
            for shown in (output.data for output in cell.outputs if "image/png" in output.get("data", {})):
                shown["image/png"] = smaller(shown["image/png"])
    nbformat.write(notebook, path)
    print(path)
