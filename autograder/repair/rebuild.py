"""Rebuilds a submission as a valid nbgrader notebook.

The student's cell order and added cells are kept. Metadata comes only from the release. Markdown
and outputs are sanitised, because formgrader does not sanitise them.
"""

import copy
from collections.abc import Mapping
from dataclasses import dataclass

from nbformat import NotebookNode, from_dict
from nbgrader.utils import is_solution

from autograder.bundle import Bundle
from autograder.gradebook.models import SubmittedAnswer
from autograder.notebook.cells import get_grade_id, is_experiment
from autograder.notebook.markup import ImageResolver, render_markdown, render_preformatted
from autograder.notebook.maths import Macros, parse_macros
from autograder.notebook.parsing import SubmissionRejectedError
from autograder.repair.alignment import CellAligner
from autograder.repair.authors import parse_authors
from autograder.repair.cells import SubmittedCell, read_cells
from autograder.repair.fingerprints import extract_answers


@dataclass
class RepairedNotebook:
    notebook: NotebookNode
    repairs: list[str]  # one sentence for each kind of repair
    authors: list[str]
    answers: dict[str, SubmittedAnswer]  # by the question's grade id, without results


def repair_submission(
    bundle: Bundle, data: bytes, attached_files: Mapping[str, bytes]
) -> RepairedNotebook:
    """Return the notebook `data`, aligned with the release in `bundle`, and its answers.

    Raise `SubmissionRejectedError` if it cannot be graded.
    """
    try:
        aligner = CellAligner(read_cells(data), bundle)
        aligner.align_cells()
        cells = aligner.cells
        image_resolver = ImageResolver(bundle.files | dict(attached_files))
        markdown = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
        macros = parse_macros(markdown)
        nodes = [build_cell(cell, bundle, image_resolver, macros) for cell in cells]
    except SubmissionRejectedError, MemoryError:  # a lack of memory is not the file's fault
        raise
    except Exception as error:  # one malformed file must not abort the batch
        raise SubmissionRejectedError(
            f"The notebook cannot be read ({type(error).__name__})."
        ) from error
    for index, node in enumerate(nodes):
        node.id = f"cell-{index}"
    metadata = bundle.notebook.metadata
    return RepairedNotebook(
        from_dict({"nbformat": 4, "nbformat_minor": 5, "metadata": metadata, "cells": nodes}),
        [f"{repair}: {', '.join(titles)}." for repair, titles in aligner.repairs.items()],
        parse_authors(cell.source for cell in cells if cell.cell_type == "code"),
        extract_answers(cells, bundle.notebook, attached_files),
    )


def build_cell(
    cell: SubmittedCell, bundle: Bundle, image_resolver: ImageResolver, macros: Macros
) -> NotebookNode:
    """Return `cell` as a notebook node, with the release's metadata and sanitised text."""
    release_cell, source, is_code = cell.release_cell, cell.source, cell.cell_type == "code"
    node: dict[str, object] = {"cell_type": "code" if is_code else "markdown", "metadata": {}}
    if release_cell:
        grade_id = get_grade_id(release_cell)
        # Alignment does not restore the type of a cell without a grade id, or deduplicate it.
        if grade_id or (is_code and is_experiment(release_cell)):
            node["metadata"] = copy.deepcopy(release_cell.metadata)
        if (cell.is_unchanged and not is_code) or (is_solution(release_cell) and cell.is_blank):
            source = release_cell.source
        if is_code:
            source = bundle.locked_sources.get(grade_id, source)
    if is_code:
        node |= {"execution_count": None, "outputs": cell.outputs}
    elif release_cell and source == release_cell.source:  # the instructor's text is trusted
        if "attachments" in release_cell:
            node["attachments"] = release_cell.attachments
    elif cell.cell_type == "raw":
        source = render_preformatted(source)
    else:
        source = render_markdown(source, cell.attachments, image_resolver, macros)
    return from_dict(node | {"source": source})
