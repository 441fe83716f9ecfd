"""Finds the errors in a source notebook that nbgrader would release without a warning."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from nbformat import NotebookNode
from nbgrader.utils import is_solution

from autograder.authoring.answer_copies import MODEL_ANSWER_PATTERN, find_answer_copies
from autograder.authoring.markers import MarkerValidator
from autograder.course import Course, CourseError
from autograder.notebook.cells import get_exercise_name, get_grade_id
from autograder.notebook.parsing import SubmissionRejectedError, parse_notebook

LAB_NAME_PATTERN = re.compile(r"\w[\w.-]*")
HIDDEN_REGION_PATTERN = re.compile(r"BEGIN (SOLUTION|MARK SCHEME).*?END \1", re.DOTALL)


def validate_sources(course: Course, exercise_names: Collection[str]) -> None:
    """Raise a `CourseError` that lists every error in the source notebooks of `course`."""
    markers = MarkerValidator(course.load_config())
    raise_source_errors(
        [
            f"source/{path.parent.name}/{path.name}: {error}"
            for path in sorted(course.root.glob("source/[!.]*/*.ipynb"))
            for error in _find_notebook_errors(path, exercise_names, markers)
        ]
    )


def raise_source_errors(errors: Sequence[str]) -> None:
    """Abort the release with a `CourseError` that lists `errors`, if there are any."""
    if errors:
        raise CourseError("\n  ".join(["Nothing was changed. Fix these errors first:", *errors]))


def _find_notebook_errors(
    path: Path, exercise_names: Collection[str], markers: MarkerValidator
) -> Iterator[str]:
    lab = path.parent.name
    if not LAB_NAME_PATTERN.fullmatch(lab):
        yield "the directory name may contain only letters, digits, dots, hyphens and underscores."
        return
    if path.stem != lab:
        yield f"a lab is one notebook, named {lab}.ipynb. Rename this one, or move it out."
        return
    try:
        cells = parse_notebook(path.read_bytes()).cells
    except SubmissionRejectedError as error:
        yield f"it is not a notebook that Jupyter can open. {error}"
        return
    answer_ids = {get_grade_id(cell) for cell in cells if is_solution(cell)}
    copied_ids = dict(find_answer_copies(cells, markers.regions))
    for index, cell in enumerate(cells):
        messages = [
            _get_marker_error(cell),
            *markers.find_errors(cell),
            _get_check_error(cell, answer_ids, exercise_names),
        ]
        if index in copied_ids and not any(messages):
            messages.append(
                f"would show students the model answer or hidden test of {copied_ids[index]}. "
                "Delete the cell, or make it read-only to hand it out on purpose."
            )
        label = f" ({grade_id})" if (grade_id := get_grade_id(cell)) else ""
        yield from (f"cell {index + 1}{label} {message}" for message in messages if message)


def _get_marker_error(cell: NotebookNode) -> str:
    """Return an error message if the solution markers of `cell` would expose an answer, or ""."""
    if not is_solution(cell) and "BEGIN SOLUTION" in cell.source:
        return "contains a solution, but is not marked as an answer cell."
    if "BEGIN SOLUTION" in cell.source.rpartition("END SOLUTION")[2]:
        return "has BEGIN SOLUTION with no END SOLUTION after it."
    visible_source = HIDDEN_REGION_PATTERN.sub("", cell.source)
    # nbgrader clears the whole of an answer cell that has no markers.
    is_fully_cleared = is_solution(cell) and visible_source == cell.source
    if MODEL_ANSWER_PATTERN.search(visible_source) and not is_fully_cleared:
        return "would show students a model answer or marking guide. Put it between the markers."
    return ""


def _get_check_error(
    cell: NotebookNode, answer_ids: Collection[str], exercise_names: Collection[str]
) -> str:
    """Return an error message if `cell` is an invalid `check_NAME` test cell, or ""."""
    name = get_exercise_name(get_grade_id(cell))
    if name == get_grade_id(cell):
        return ""
    is_check_call = cell.source.strip() == f"check({name})"
    if name not in exercise_names:
        return f"checks {name}, which exercises.py does not define." if is_check_call else ""
    if name not in answer_ids:
        return f"has no answer cell with the id {name}. To remove an exercise, delete both cells."
    if not is_check_call:
        return f"must contain only check({name}). Put your own tests in a separate cell."
    return ""
