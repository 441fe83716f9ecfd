"""Plugs the grader into nbgrader, for `nbgrader autograde` and formgrader's buttons.

Nothing here takes the course lock, so formgrader keeps working while `optlab grade` runs.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from nbconvert.exporters import Exporter, NotebookExporter
from nbformat import NotebookNode
from nbformat.v4 import new_notebook
from nbgrader.preprocessors import NbGraderPreprocessor
from nbgrader.utils import determine_grade
from traitlets import Dict
from traitlets.config import Config

from autograder.bundle import read_released_notebook
from autograder.course import Course
from autograder.gradebook.models import AutogradeResult, GradingOutcome
from autograder.gradebook.submissions import load_submissions
from autograder.grading.pipeline import get_grading_inputs_key, grade_notebook, repair_notebook
from autograder.grading.settings import ConfinedRunSettings
from autograder.lab_context import LabContext, open_lab
from autograder.notebook.cells import get_grade_id, is_test
from autograder.notebook.parsing import SubmissionRejectedError
from autograder.notebook.questions import list_questions
from autograder.repair.fingerprints import attach_result
from autograder.reports.feedback import FeedbackWriter

type Resources = dict[str, Any]  # nbconvert's data for one conversion


def configure(c: Config, course_root: Path) -> None:
    """Register the grader in `c`. nbgrader_config.py calls this; its later settings override it."""
    course = Course(Path(course_root).resolve())
    c.CourseDirectory.root = str(course.root)
    c.Autograde.exporter_class = SubmissionExporter
    c.Autograde.sanitize_preprocessors = [RepairSubmission]
    c.Autograde.autograde_preprocessors = [ConfinedRun, SaveMarks]
    c.GenerateFeedback.exporter_class = FeedbackExporter
    c.GenerateFeedback.preprocessors = []
    c.GenerateAssignment.pre_convert_hook = partial(on_generate_start, course)
    c.GenerateAssignment.post_convert_hook = partial(on_generate_end, course)
    # For courses that restore nbgrader's Execute. The variable is set only in its Jupyter kernel.
    startup_code = (
        "import os, sys; sys.modules['labsolvers.solvers'] = None; "
        f"os.environ['LABSOLVERS_CASES'] = {str(course.cases_directory)!r}; del os, sys"
    )
    c.Execute.extra_arguments = [f"--IPKernelApp.exec_lines={startup_code}"]


def on_generate_start(course: Course, assignment: str, **_: object) -> None:
    """Migrate the lab before nbgrader overwrites the points that old scores refer to."""
    with open_lab(course, assignment, lock=False):
        pass


def on_generate_end(course: Course, assignment: str, **_: object) -> None:
    """Rescale the scores to the new points, which formgrader's Generate does not do."""
    questions = list_questions(read_released_notebook(course, assignment).cells)
    with open_lab(course, assignment, lock=False) as context, context.open_gradebook() as session:
        session.set_questions(questions)


def _identify_submission(config: Config, resources: Resources) -> tuple[Course, str, str]:
    """Return the course, lab and student id of the submission that nbgrader is converting."""
    names = resources["nbgrader"]
    return Course.open(config.CourseDirectory.root), names["assignment"], names["student"]


@contextmanager
def _open_submission(
    config: Config, resources: Resources
) -> Iterator[tuple[LabContext, str, Path]]:
    """Yield the lab, student id and notebook path of the submission that nbgrader is converting."""
    course, lab, student = _identify_submission(config, resources)
    with open_lab(course, lab, lock=False, student=student) as context:
        yield context, student, course.get_submission_path(student, lab)


def _save_outcome(context: LabContext, student: str, outcome: GradingOutcome) -> None:
    submission = load_submissions(context.course, context.lab, include_removed=True)[student]
    with context.open_gradebook() as session:
        session.record_outcome(submission, outcome)
    context.read_score_table()  # also writes the late penalty to nbgrader's tables


class SubmissionExporter(NotebookExporter):
    """Leaves parsing to `RepairSubmission`, because nbformat rejects many repairable notebooks."""

    def from_filename(self, filename: str, resources: Any = None, **options: Any) -> Any:
        course, lab, student = _identify_submission(self.config, resources)
        if Path(filename).resolve() != course.get_submission_path(student, lab).resolve():
            return super().from_filename(filename, resources, **options)
        return self.from_notebook_node(new_notebook(), resources, **options)


class RepairSubmission(NbGraderPreprocessor):
    """Replaces nbgrader's sanitising preprocessors."""

    def preprocess(self, nb: NotebookNode, resources: Resources) -> tuple[NotebookNode, Resources]:
        with _open_submission(self.config, resources) as (context, student, path):
            repaired = repair_notebook(context.load_bundle(), path)
            if repaired.notebook is None:
                _save_outcome(context, student, repaired.outcome)
                raise SubmissionRejectedError(repaired.outcome.rejection_reason)
        return repaired.notebook, resources


class ConfinedRun(NbGraderPreprocessor, ConfinedRunSettings):
    """Replaces nbgrader's Execute."""

    def preprocess(self, nb: NotebookNode, resources: Resources) -> tuple[NotebookNode, Resources]:
        with _open_submission(self.config, resources) as (context, _, path):
            bundle = context.load_bundle()
        graded = grade_notebook(bundle, path, self.limits)
        graded.outcome.grading_inputs_key = get_grading_inputs_key(bundle, self.limits)
        resources["outcome"] = graded.outcome
        return graded.notebook or nb, resources


class SaveMarks(NbGraderPreprocessor):
    """Replaces nbgrader's SaveAutoGrades and AssignLatePenalties."""

    def preprocess(self, nb: NotebookNode, resources: Resources) -> tuple[NotebookNode, Resources]:
        with _open_submission(self.config, resources) as (context, student, path):
            outcome = resources.pop("outcome", None)
            if outcome is None:  # nbgrader's Execute ran the notebook instead of ConfinedRun
                outcome = repair_notebook(context.load_bundle(), path).outcome
                for cell in filter(is_test, nb.cells):
                    score, max_score = determine_grade(cell)
                    test_id, result = (
                        get_grade_id(cell),
                        AutogradeResult(score / (max_score or 1.0)),
                    )
                    outcome.answers[test_id] = attach_result(outcome.answers[test_id], result)
            _save_outcome(context, student, outcome)
        return nb, resources


class FeedbackExporter(Exporter):
    """Makes `nbgrader generate_feedback` and formgrader write the same page as `optlab grade`."""

    # By lab. nbgrader creates one exporter per run, so the scores are read once for all pages.
    writers = Dict()

    def from_filename(self, filename: str, resources: Any = None, **options: Any) -> Any:
        course, lab, student = _identify_submission(self.config, resources)
        if lab not in self.writers:
            with open_lab(course, lab, lock=False) as context:
                self.writers[lab] = FeedbackWriter(course, context.read_score_table())
        writer = self.writers[lab]
        row = next(row for row in writer.table.rows if row.student == student)
        return writer.render_page(row), resources | {"output_extension": ".html"}
