"""Expands a lab's py:percent source into the instructor's nbgrader notebook.

The cell markers are:

    # %% answer="gd" points=2                       the model answer, followed by its check
    # %% given="quasi_newton"                       a locked copy of a reference solver
    # %% paste="earlier"                            a cell for the answers of an earlier lab
    # %% [markdown] question="ripples" points=2     a written model answer and its rubric
    # %% shared=true                                variables that several experiments use

Any other code cell is an experiment. It is wrapped in a function, so that its variables are local:
it then cannot break an answer, and the grader can skip it. A lab's first cell is its title.
"""

import hashlib
import re
import textwrap
from collections.abc import Callable
from pathlib import Path

import jupytext
import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from autograder.exercises.model_answers import ANSWER_IMPORTS, get_model_answer
from autograder.labs import LABS, LABS_DIRECTORY

HEADER_PATH = LABS_DIRECTORY / "shared" / "notebook_header.py"
FOOTER_PATH = LABS_DIRECTORY / "shared" / "notebook_footer.py"
EXPERIMENT_IMPORTS = """\
from labsolvers import Epochs, LeastSquares, Logistic, Samples, SpherePenalty
from labsolvers import check, datasets, run"""
NOTEBOOK_METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}


def write_sources(output_directory: Path) -> None:
    """Write the instructor's notebook of every lab to `output_directory/LAB/LAB.ipynb`."""
    for lab in LABS:
        (output_directory / lab).mkdir(parents=True)
        nbformat.write(build_source_notebook(lab), output_directory / lab / f"{lab}.ipynb")


def build_source_notebook(lab: str) -> NotebookNode:
    """Return the instructor's notebook of `lab`, with the shared header and footer."""
    title, *body = _read_cells(LABS_DIRECTORY / lab / "notebook.py")
    source_cells = [title, *_read_cells(HEADER_PATH), *body, *_read_cells(FOOTER_PATH)]
    cells = [cell for source_cell in source_cells for cell in _expand_cell(source_cell)]
    return new_notebook(cells=cells, metadata=NOTEBOOK_METADATA)


def make_nbgrader_cell(
    grade_id: str,
    source: str,
    points: float | None = None,
    *,
    cell_factory: Callable[..., NotebookNode] = new_code_cell,
    solution: bool = False,
    locked: bool = False,
) -> NotebookNode:
    """Return a cell with nbgrader metadata and the id `grade_id`, graded if `points` is given."""
    metadata = {
        "schema_version": 3,
        "grade_id": grade_id,
        "grade": points is not None,
        "solution": solution,
        "locked": locked,
        "task": False,
    }
    if points is not None:
        metadata["points"] = points
    return cell_factory(source, id=grade_id, metadata={"nbgrader": metadata})


def _read_cells(path: Path) -> list[NotebookNode]:
    return jupytext.read(path, fmt="py:percent").cells


def _expand_cell(cell: NotebookNode) -> list[NotebookNode]:
    """Return the notebook cells for one py:percent `cell`, according to its marker."""
    source = cell.source
    match cell.metadata:
        case {"answer": name, "points": points}:
            answer = _insert_todo_comments(get_model_answer(name))
            test_cell = make_nbgrader_cell(f"check_{name}", f"check({name})", points, locked=True)
            test_cell.metadata.tags = ["raises-exception"]  # Run All continues after a failure
            return [make_nbgrader_cell(name, answer, solution=True), test_cell]
        case {"question": name, "points": points}:
            # With markers, nbgrader refuses to release a copy of the cell that lost its metadata.
            source = f"=== BEGIN SOLUTION ===\n\n{source}\n\n=== END SOLUTION ==="
            question_cell = make_nbgrader_cell(
                f"question_{name}", source, points, cell_factory=new_markdown_cell, solution=True
            )
            return [question_cell]
        case {"given": name}:
            source = f"{source}\n\n\n{get_model_answer(name)}".strip()
            return [make_nbgrader_cell(f"given_{name}", source, locked=True)]
        case {"paste": name}:
            return [make_nbgrader_cell(f"paste_{name}", source + "\n")]
        case {"name": "authors"}:
            return [make_nbgrader_cell("authors", source)]
        case {"name": "setup"}:
            source = f"{source}\n\n{ANSWER_IMPORTS}{EXPERIMENT_IMPORTS}"
            return [make_nbgrader_cell("setup", source, locked=True)]
    stable_id = hashlib.sha256(source.encode()).hexdigest()[:12]
    if cell.cell_type == "markdown":
        return [new_markdown_cell(source, id=stable_id)]
    if cell.metadata.get("shared"):
        return [new_code_cell(source, id=stable_id)]
    source = f"def experiment():\n{textwrap.indent(source, '    ')}\n\n\nexperiment()"
    return [new_code_cell(source, id=stable_id, metadata={"tags": ["experiment"]})]


def _insert_todo_comments(answer: str) -> str:
    """Return `answer` with the text after each solution marker moved to a TODO comment above it.

    The comment is then outside the region that nbgrader removes.
    """
    return re.sub(r"( *)# BEGIN SOLUTION: (.*)", r"\1# TODO: \2\n\1# BEGIN SOLUTION", answer)
