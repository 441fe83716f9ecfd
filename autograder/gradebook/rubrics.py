"""Parse each question's model answer and rubric from the source notebook."""

import re
from dataclasses import dataclass

from nbformat import NotebookNode
from nbgrader.utils import is_solution

from autograder.common.spreadsheet import parse_number
from autograder.course import Course
from autograder.gradebook.models import RubricItem
from autograder.notebook.cells import get_grade_id, has_points
from autograder.notebook.parsing import read_notebook
from autograder.notebook.questions import list_questions

DELIMITER_PATTERN = re.compile(r"(?m)^.*\b(BEGIN|END) (SOLUTION|MARK SCHEME)\b.*\n?")
MARK_SCHEME_PATTERN = re.compile(r"BEGIN MARK SCHEME.*?\n(.*?)[^\n]*END MARK SCHEME", re.DOTALL)
RUBRIC_HEADING_PATTERN = re.compile(r"(?i)\*\*(marking guide|rubric)\W*?\*\*:?")
ITEM_PREFIX_PATTERN = re.compile(
    r"(?:^\s*[-*] +)?(\d*[½¼¾]|\d+(?:[.,]\d+)?) (?:points?|marks?)\b([^:.\n]*):", re.M
)
FRACTIONS = {"½": 0.5, "¼": 0.25, "¾": 0.75}


@dataclass(frozen=True)
class MarkingGuide:
    """The model answer and the initial rubric of one question."""

    model_answer: str  # Markdown
    items: list[RubricItem]
    marker_notes: str  # never shown to students
    attachments: dict[str, NotebookNode]  # the model answer's images, by filename


def read_marking_guides(course: Course, lab: str) -> dict[str, MarkingGuide]:
    """Return the guide of each question in the source notebook of `lab`, by cell id."""
    cells = read_notebook(course.get_source_path(lab)).cells
    cells_by_id = {
        get_grade_id(cell): cell for cell in cells if is_solution(cell) or has_points(cell)
    }
    return {
        question.cell: parse_marking_guide(
            [cells_by_id[cell_id] for cell_id in question.answer_cells], question.points or 1.0
        )
        for question in list_questions(cells)
    }


def parse_marking_guide(answer_cells: list[NotebookNode], max_points: float) -> MarkingGuide:
    """Return the guide in `answer_cells`. A rubric heading takes precedence over a mark scheme."""
    solutions, mark_scheme = [], ""
    attachments: dict[str, NotebookNode] = {}
    for cell in answer_cells:
        mark_scheme += "".join(MARK_SCHEME_PATTERN.findall(cell.source))
        text = DELIMITER_PATTERN.sub("", MARK_SCHEME_PATTERN.sub("\n", cell.source)).strip()
        attachments |= cell.get("attachments", {})
        if is_solution(cell):
            solutions.append(f"```python\n{text}\n```" if cell.cell_type == "code" else text)
    model_answer, *rubric_parts = RUBRIC_HEADING_PATTERN.split("\n\n".join(solutions), maxsplit=1)
    items, notes = parse_rubric(rubric_parts[-1] if rubric_parts else mark_scheme, max_points)
    model_answer = re.sub(r"^\*\*Model answer\W*?\*\*", "", model_answer).strip()
    return MarkingGuide(model_answer, items, notes, attachments)


def parse_rubric(text: str, max_points: float) -> tuple[list[RubricItem], str]:
    """Return the rubric items in `text`, and the remaining text as notes for the marker.

    An item has the form "1 point: A sentence." The form "1 point for each: a, b" gives one item
    for each part. A single item is a share of `max_points`; several are scaled to sum to 1.
    """
    preamble, *fields = ITEM_PREFIX_PATTERN.split(text)
    criteria, notes = [], [preamble]
    for points_text, qualifier, body in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
        sentence, *remainder = re.split(r"(?<=\.) (?=[A-Z])", " ".join(body.split()), maxsplit=1)
        parts = re.split(r", (?:and )?", sentence) if "each" in qualifier else [sentence]
        criteria += [(parse_points(points_text) or 0.0, part.rstrip(".") + ".") for part in parts]
        notes += remainder
    # The cell's points may have changed since the rubric was written.
    total_points = sum(points for points, _ in criteria)
    divisor = total_points if len(criteria) > 1 and total_points > 0 else max_points
    items = [
        RubricItem(f"i{index}", points / divisor, description[:1].upper() + description[1:])
        for index, (points, description) in enumerate(criteria, 1)
    ]
    return items, " ".join(" ".join(notes).split())


def parse_points(text: str) -> float | None:
    """Return the number in `text`, such as 1.5, 1,5 or 1½, or `None` if it is not a number."""
    text = text.strip()
    if text[-1:] in FRACTIONS and (text[:-1].strip() or "0").isdecimal():
        return int(text[:-1].strip() or 0) + FRACTIONS[text[-1]]
    return parse_number(text) if len(re.findall(r"[.,\s]", text)) <= 1 and " " not in text else None
