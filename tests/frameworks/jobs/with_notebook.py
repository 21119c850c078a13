"""Runs the cells below under a real kernel. Accelerate forks two ranks from it."""

import os
import sys
from pathlib import Path

import nbclient
import nbformat

if __name__ == "__main__":
    cells = Path(__file__).with_name("notebook_cells.py").read_text().split("# %%\n")[1:]
    os.environ["CASE"] = sys.argv[1]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    nbclient.NotebookClient(notebook, kernel_name="python3").execute()
