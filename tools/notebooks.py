"""Writes each tutorial's notebook from its script: python tools/notebooks.py"""

from pathlib import Path

import jupytext
import nbformat

SCRIPTS = sorted((Path(__file__).parents[1] / "tutorials").glob("*.py"))


def notebook(script: Path) -> nbformat.NotebookNode:
    book = jupytext.read(script, fmt="py:percent")
    book.metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    for number, cell in enumerate(book.cells):
        cell.id, cell.metadata = f"cell-{number}", {}
    return nbformat.from_dict(book)


if __name__ == "__main__":
    for each in SCRIPTS:
        nbformat.write(notebook(each), each.with_suffix(".ipynb"))
