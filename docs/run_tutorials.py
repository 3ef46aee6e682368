"""Runs notebooks and saves them with their outputs: ``python docs/run_tutorials.py tutorials/*.ipynb``."""

import sys
from tempfile import TemporaryDirectory

import nbformat
from nbclient import NotebookClient

for path in sys.argv[1:]:
    notebook = nbformat.read(path, as_version=4)
    with TemporaryDirectory() as folder:  # for the files that a tutorial writes
        NotebookClient(notebook, timeout=600, record_timing=False).execute(cwd=folder)
    for cell in notebook.cells:
        if cell.cell_type == "code":  # stderr holds progress bars, and warnings with this machine's paths
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    notebook.metadata.pop("widgets", None)
    nbformat.write(notebook, path)
    print(path)
