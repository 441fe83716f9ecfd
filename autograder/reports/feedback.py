"""Renders each student's feedback as a self-contained HTML page without scripts."""

import functools
import json
import re
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from markupsafe import Markup
from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell, new_notebook
from nbgrader.utils import is_locked, is_solution

import labsolvers
from autograder.bundle import read_instructor_files
from autograder.common.files import Files, compute_digest, find_attached_files, write_atomically
from autograder.course import Course
from autograder.gradebook.scores import QuestionScore, ScoreTable, StudentScore
from autograder.notebook.cells import get_grade_id, is_experiment, is_test
from autograder.notebook.markup import highlight_python, render_markdown_cell, sanitize_outputs
from autograder.notebook.parsing import read_notebook
from autograder.notebook.questions import update_points_labels
from autograder.reports.templates import get_template


@dataclass
class FeedbackBlock:
    """One notebook cell as displayed on the feedback page."""

    kind: Literal["text", "written", "test", "experiment", "code"]
    body: Markup
    outputs: list[NotebookNode]
    score: QuestionScore | None


def redact_paths(text: str, course_root: Path) -> str:
    """Return `text` with `course_root` and the grader's other directories replaced by "…"."""
    return _compile_private_path_pattern(course_root).sub("…", text)


@functools.cache
def _compile_private_path_pattern(course_root: Path) -> re.Pattern[str]:
    library_root = Path(labsolvers.__file__).parents[1]
    directories = [course_root, library_root, Path(sys.prefix), Path(sys.base_prefix), Path.home()]
    patterns = [re.escape(str(directory)) for directory in directories if len(directory.parts) > 1]
    temporary_root = Path(tempfile.gettempdir()).resolve()
    sandbox_pattern = re.escape(str(temporary_root)) + r".optlab-\w+(.tmp\w+)?"
    return re.compile(rf"({'|'.join([sandbox_pattern, *patterns])})(?!\w)")


def get_student_notes(row: StudentScore) -> list[str]:
    """Return the file selection notes and repairs of `row`, without paths into records/."""
    notes = row.submission.notes + row.outcome.repairs
    return [re.sub(r", kept as records/.*", ".", note) for note in notes]


class FeedbackWriter:
    """Renders and writes the feedback for the rows of one lab's score table."""

    def __init__(self, course: Course, table: ScoreTable) -> None:
        self.course, self.table = course, table

    @functools.cached_property
    def instructor_files(self) -> Files:
        return read_instructor_files(self.course, self.table.lab)

    def write_pages(self) -> None:
        """Write each student's page, unless its first line shows that its inputs are unchanged."""
        for row in self.table.rows:
            path = self.course.get_feedback_path(row.student, self.table.lab)
            digest_line = f"<!-- {self._compute_inputs_digest(row)} -->\n".encode()
            if path.is_file():
                with path.open("rb") as file:
                    if file.readline() == digest_line:
                        continue
            write_atomically(path, digest_line + self.render_page(row).encode(errors="replace"))

    def render_page(self, row: StudentScore) -> str:
        """Return the HTML feedback for `row`: its scores, then its graded notebook."""
        path = self.course.get_autograded_path(row.student, self.table.lab)
        cells = read_notebook(path).cells if path.is_file() and not row.rejection_reason else []
        points = {question.cell: question.points for question in self.table.questions}
        update_points_labels(cells, points)
        blocks = [block for cell in cells if (block := self._build_block(cell, row))]
        return self._render_template("feedback.html.j2", row, blocks=blocks)

    def render_notebook(self, row: StudentScore) -> bytes:
        """Return the scores and comments of `row` as a notebook, for an LMS that needs .ipynb."""
        cell = new_markdown_cell(self._render_template("feedback.md.j2", row), id="feedback")
        return json.dumps(new_notebook(cells=[cell]), indent=1).encode()

    def _compute_inputs_digest(self, row: StudentScore) -> str:
        path = self.course.get_autograded_path(row.student, self.table.lab)
        modified_ns = path.stat().st_mtime_ns if path.is_file() else None
        notes = get_student_notes(row)
        inputs = [row.submission.name, notes, row.rejection_reason, row.penalty, modified_ns]
        return compute_digest(inputs, repr(row.question_scores))

    def _render_template(self, name: str, row: StudentScore, **context: object) -> str:
        path = self.course.get_submission_path(row.student, self.table.lab)
        return get_template(name).render(
            table=self.table,
            row=row,
            notes=get_student_notes(row),
            attached_files=list(find_attached_files(path)) if path.is_file() else [],
            redact_paths=lambda text: redact_paths(text, self.course.root),
            **context,
        )

    def _build_block(self, cell: NotebookNode, row: StudentScore) -> FeedbackBlock | None:
        """Return the block that displays `cell`, or `None` if the page omits it."""
        score = row.question_scores.get(get_grade_id(cell))
        if is_test(cell):
            # After nbgrader's Execute, both the source and the outputs contain hidden tests.
            return FeedbackBlock("test", Markup(), [], score) if score else None
        if cell.cell_type != "code":
            body = Markup(render_markdown_cell(cell, self.instructor_files))
            return FeedbackBlock(
                "written" if score or is_solution(cell) else "text", body, [], score
            )
        if not score and (is_locked(cell) or not cell.source.strip()):
            return None
        body = Markup(highlight_python(cell.source))
        outputs = list(sanitize_outputs(cell.get("outputs")))
        return FeedbackBlock("experiment" if is_experiment(cell) else "code", body, outputs, score)
