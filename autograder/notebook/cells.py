"""Classifies the cells of a lab by their nbgrader metadata."""

import re
from collections.abc import Sequence

from nbformat import NotebookNode
from nbgrader.utils import is_grade, is_solution, is_task

from autograder.common.files import compute_digest


def get_grade_id(cell: NotebookNode) -> str:
    return str(cell.metadata.get("nbgrader", {}).get("grade_id") or "")


def get_cell_ids(cell: NotebookNode) -> list[str]:
    """Return whichever `cell` has of a grade id, an nbformat id and Colab's id in the metadata."""
    cell_ids = [get_grade_id(cell), cell.get("id"), cell.metadata.get("id")]
    return [cell_id for cell_id in cell_ids if cell_id and isinstance(cell_id, str)]


def is_test(cell: NotebookNode) -> bool:
    return cell.cell_type == "code" and is_grade(cell) and not is_solution(cell)


def is_experiment(cell: NotebookNode) -> bool:
    return "experiment" in cell.metadata.get("tags", ()) and not get_grade_id(cell)


def has_points(cell: NotebookNode) -> bool:
    return is_grade(cell) or is_task(cell)


def get_exercise_name(test_id: str) -> str:
    return test_id.removeprefix("check_")


def compute_content_fingerprint(cells: Sequence[NotebookNode]) -> str:
    """Return a hash of the sources and attachments of `cells`, or "" if all are empty."""
    contents = [
        # Partners often list the authors in different orders.
        sorted(re.findall(r"\w+", cell.source))
        if re.search(r"^AUTHORS\b", cell.source, re.MULTILINE)
        else [cell.source.strip(), cell.get("attachments") or None]
        for cell in cells
        if cell.source.strip()
    ]
    return compute_digest(contents) if contents else ""
