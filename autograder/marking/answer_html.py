"""Render one student's answer, and the figure that it discusses, as sanitised HTML."""

import html
from collections.abc import Sequence
from itertools import takewhile

from nbformat import NotebookNode
from nbgrader.utils import is_locked, is_solution, is_task

from autograder.gradebook.scores import QuestionScore
from autograder.notebook.cells import get_grade_id, is_experiment, is_test
from autograder.notebook.markup import (
    SANITIZED_PREFIX,
    highlight_python,
    render_diagnosis,
    render_markdown_cell,
    sanitize_outputs,
)
from autograder.notebook.questions import HEADING_PATTERN, Question
from autograder.repair.alignment import ANSWER_NOT_FOUND_MESSAGE


def render_answer(cells: Sequence[NotebookNode], entry: QuestionScore) -> str:
    """Return the HTML of the answer to `entry.question` in `cells`, with the cells it may need."""
    question = entry.question
    answer_cells = [
        cell for cell in cells if get_grade_id(cell) in question.answer_cells and not is_task(cell)
    ]
    answer = "".join(map(render_cell, answer_cells))
    other_cells = [cell for cell in cells if cell not in answer_cells and is_student_cell(cell)]
    if question.is_test:
        code = "".join(render_cell(cell) for cell in other_cells if cell.cell_type == "code")
        diagnosis = f'<div class="diagnosis">{render_diagnosis(entry.result.text)}</div>'
        return f"{diagnosis}{answer}<details><summary>The other code</summary>{code}</details>"
    if not answer_cells or ANSWER_NOT_FOUND_MESSAGE in answer:  # the answer could be in any cell
        return answer + "".join(
            render_cell(cell) for cell in other_cells if not is_solution(cell) or not answer_cells
        )
    if answer_cells[-1].cell_type == "code":
        return answer
    # A written answer may refer to the code after it: "see my plot below".
    following_cells = takewhile(is_added_code_cell, cells[cells.index(answer_cells[-1]) + 1 :])
    return answer + "".join(map(render_cell, following_cells))


def is_added_code_cell(cell: NotebookNode) -> bool:
    return cell.cell_type == "code" and not get_grade_id(cell) and is_student_cell(cell)


def is_student_cell(cell: NotebookNode) -> bool:
    """Return whether the student wrote the content of `cell`."""
    if cell.cell_type != "code":
        # repair puts this prefix on students' Markdown
        return cell.source.startswith(SANITIZED_PREFIX)
    is_provided = is_locked(cell) or is_experiment(cell) or get_grade_id(cell) == "authors"
    return bool(cell.source.strip()) and not is_provided


def render_cell(cell: NotebookNode) -> str:
    if cell.cell_type == "code":
        return f"<pre>{highlight_python(cell.source)}</pre>{render_outputs(cell)}"
    return render_markdown_cell(cell, {})


def render_figure(cells: Sequence[NotebookNode], question: Question) -> str:
    """Return the HTML outputs of the last experiment before `question`, or "" for an exercise."""
    if question.is_test:
        return ""
    question_index = next(
        (index for index, cell in enumerate(cells) if get_grade_id(cell) == question.cell), 0
    )
    parts: list[str] = []
    for cell in reversed(cells[:question_index]):  # the question is about the nearest output
        is_heading = cell.cell_type == "markdown" and HEADING_PATTERN.search(cell.source)
        if is_test(cell) or (parts and is_heading):
            break
        if outputs := render_outputs(cell):
            parts.append(outputs)
    return "".join(parts)


def render_outputs(cell: NotebookNode) -> str:
    if is_test(cell):
        return ""
    parts = []
    for output in sanitize_outputs(cell.get("outputs")):
        if "text" in output:
            parts.append(f'<pre class="output">{html.escape(output.text)}</pre>')
        for mime_type, content in output.get("data", {}).items():
            image = f'<img alt="The student\'s figure" src="data:{mime_type};base64,{content}">'
            parts.append(content if mime_type == "text/html" else image)
    return "".join(parts)
