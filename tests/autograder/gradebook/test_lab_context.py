"""`open_lab()` takes the lock, and keeps formgrader's tables synchronised."""

import pytest
from lms_fixtures import LAB, WRITTEN_QUESTION, grade_files, make_notebook, set_formgrader_grade
from nbgrader.api import Gradebook

from autograder.course import CourseError
from autograder.gradebook.sync import GradebookSession
from autograder.lab_context import open_lab


@pytest.fixture(autouse=True)
def identical_submissions(course):
    grade_files(course, {"ada.ipynb": make_notebook(), "bob.ipynb": make_notebook()})


def read_manual_score(course, student):
    with Gradebook(course.gradebook_url) as gradebook:
        return gradebook.find_grade(WRITTEN_QUESTION, LAB, LAB, student).manual_score


def test_open_lab_imports_edits_and_writes_scores_back(course):
    set_formgrader_grade(course, "ada", 3)
    with open_lab(course, LAB) as context, context.open_gradebook() as session:
        assert [grade.share for grade in session.repository.get_manual_grades()] == [0.75]
    assert read_manual_score(course, "bob") == 3


def test_write_back_keeps_concurrent_edit(course):
    set_formgrader_grade(course, "ada", 3)
    with open_lab(course, LAB):
        set_formgrader_grade(course, "ada", 1)
    assert [read_manual_score(course, student) for student in ("ada", "bob")] == [1, 1]


def test_lock_is_optional(course):
    with open_lab(course, LAB):
        with open_lab(course, LAB, lock=False) as context:
            assert len(context.read_score_table().rows) == 2
        with pytest.raises(CourseError, match="already"), open_lab(course, LAB):
            pass


def test_scores_are_written_back_only_once(course, monkeypatch):
    calls, write_scores = [], GradebookSession.write_formgrader_scores
    monkeypatch.setattr(
        GradebookSession,
        "write_formgrader_scores",
        lambda *arguments: calls.append(arguments) or write_scores(*arguments),
    )
    with open_lab(course, LAB):
        pass
    assert not calls
    grade_files(course, {"cy.ipynb": make_notebook("other")})
    assert len(calls) == 1
