"""Lists the questions of a lab, with their statements and points."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nbformat import NotebookNode, from_dict
from nbgrader.utils import is_grade, is_solution, is_task

from autograder.common.formatting import format_count
from autograder.notebook.cells import get_exercise_name, get_grade_id, has_points, is_test

HEADING_PATTERN = re.compile(r"(?m)^#+ +(.*)")
POINTS_LABEL_PATTERN = re.compile(r"\([\d.]+ points?\)")


@dataclass(frozen=True)
class Question:
    """A part of a lab that receives a score, or only a comment."""

    cell: str  # the grade id of the cell that has the points
    title: str
    points: float | None  # None for an answer cell that no test follows
    is_test: bool  # graded automatically, not manually
    answer_cells: tuple[str, ...]  # grade ids
    comment_cell: str  # the grade id under which formgrader stores the comment; may be empty


def list_questions(cells: Sequence[NotebookNode]) -> list[Question]:
    """Return a question for each of `cells` that has points, then for each unclaimed answer cell.

    The test `check_NAME` grades the answer cell `NAME`, or else the code answers just above it.
    """
    answer_ids = [get_grade_id(cell) for cell in cells if is_solution(cell) and not is_grade(cell)]
    tested_names = {get_exercise_name(get_grade_id(cell)) for cell in cells if is_test(cell)}
    exercise_ids = tested_names.intersection(answer_ids)
    unclaimed_ids = list(answer_ids)  # not yet the `comment_cell` of a question
    preceding_ids: list[str] = []
    questions, heading = [], ""
    for cell in cells:
        grade_id = get_grade_id(cell)
        if grade_id in answer_ids and grade_id not in exercise_ids and cell.cell_type == "code":
            preceding_ids = [other for other in preceding_ids if other in unclaimed_ids]
            preceding_ids.append(grade_id)
        if not has_points(cell):
            if headings := _find_headings(cell):
                heading = POINTS_LABEL_PATTERN.sub("", headings[-1][1]).replace("`", "").strip()
            continue
        exercise = get_exercise_name(grade_id)
        title, graded_ids, comment_cell = heading or exercise, [grade_id], grade_id
        if is_test(cell):
            graded_ids = preceding_ids
            if exercise in exercise_ids:
                title, graded_ids = exercise, [exercise]
            comment_cell = graded_ids[-1] if graded_ids and graded_ids[-1] in unclaimed_ids else ""
            if comment_cell:
                unclaimed_ids.remove(comment_cell)
        points = float(cell.metadata.nbgrader.points)
        questions.append(
            Question(grade_id, title, points, is_test(cell), tuple(graded_ids), comment_cell)
        )
        heading = ""
    return questions + [
        Question(grade_id, grade_id, None, False, (grade_id,), grade_id)
        for grade_id in unclaimed_ids
    ]


def get_question_statement(cells: Sequence[NotebookNode], question: Question) -> list[NotebookNode]:
    """Return the Markdown cells above the answer to `question`, starting at the last heading."""
    first_id = (*question.answer_cells, question.cell)[0]
    first_index = next((i for i, cell in enumerate(cells) if get_grade_id(cell) == first_id), 0)
    statement = [cell for cell in cells[first_index : first_index + 1] if is_task(cell)]
    for cell in reversed(cells[:first_index]):
        if cell.cell_type != "markdown" or is_solution(cell) or is_task(cell):
            break
        headings = _find_headings(cell)
        start = headings[-1].start() if headings else 0
        statement.insert(0, from_dict({**cell, "source": cell.source[start:]}))
        if headings:
            break
    return statement


def update_points_labels(cells: Sequence[NotebookNode], points: Mapping[str, float | None]) -> None:
    """Set each heading's "(3 points)" label to the sum of `points`, by grade id, in its section."""
    section_points = 0.0
    for cell in reversed(cells):
        section_points += points.get(get_grade_id(cell)) or 0.0
        headings = [match[0] for match in _find_headings(cell)]
        labelled_headings = list(filter(POINTS_LABEL_PATTERN.search, headings))
        if labelled_headings and section_points:
            heading, label = labelled_headings[-1], f"({format_count(section_points, 'point')})"
            cell.source = cell.source.replace(heading, POINTS_LABEL_PATTERN.sub(label, heading))
        if labelled_headings or any(heading.startswith("## ") for heading in headings):
            section_points = 0.0


def _find_headings(cell: NotebookNode) -> list[re.Match[str]]:
    return list(HEADING_PATTERN.finditer(cell.source)) if cell.cell_type == "markdown" else []
