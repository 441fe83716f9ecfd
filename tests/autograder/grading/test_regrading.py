"""Incremental and interrupted grading, and agreement with nbgrader's commands."""

import os
import subprocess
import sys
import sysconfig

import nbformat
import pytest
from filelock import FileLock
from grading_fixtures import (
    LAB,
    WRONG_GD,
    LabResults,
    copy_course,
    edit_source,
    find_cell,
    list_question_ids,
    make_solved_notebook,
    read_nbgrader_scores,
    write_submissions,
)
from nbformat.v4 import new_code_cell
from nbgrader.api import Gradebook
from nbgrader.apps import NbGraderAPI

from autograder.course import CourseError
from autograder.grading import batch
from autograder.grading.batch import grade_lab
from autograder.sandbox import client
from autograder.sandbox.client import SandboxUnavailableError

DOUBLE_SOURCE = "def double(v):\n    ### BEGIN SOLUTION\n    return 2 * v\n    ### END SOLUTION"
TEST_SOURCE = """\
assert np.allclose(double(1), 2)
### BEGIN HIDDEN TESTS
assert np.allclose(double(7919), 15838) and abs(double(-1)) == 2
### END HIDDEN TESTS
1.5 if double("a") == "aa" else 1"""


def add_plain_question(notebook):
    for name, source, flags in [
        ("double", DOUBLE_SOURCE, {"solution": True}),
        ("test_double", TEST_SOURCE, {"grade": True, "locked": True, "points": 1.5}),
    ]:
        defaults = {"grade": False, "solution": False, "locked": False, "schema_version": 3}
        metadata = {"nbgrader": defaults | flags | {"grade_id": name}}
        notebook.cells.append(new_code_cell(source, metadata=metadata))


def drop_experiments(notebook):
    notebook.cells = [c for c in notebook.cells if "experiment" not in c.metadata.get("tags", [])]


@pytest.fixture(scope="module")
def shared_course(course_template, tmp_path_factory):
    """One course, so that only one fork server starts. Each test uses different students."""
    course = copy_course(course_template, tmp_path_factory.mktemp("regrading") / "course")
    edit_source(course, lambda nb: (drop_experiments(nb), add_plain_question(nb)))
    return course


@pytest.fixture
def graded_students(monkeypatch):
    """The ids of the students for whom `grade_notebook` was called."""
    students, grade_notebook = [], batch.grade_notebook

    def record_call(bundle, path, limits):
        students.append(path.parents[1].name)
        return grade_notebook(bundle, path, limits)

    monkeypatch.setattr(batch, "grade_notebook", record_call)
    return students


def make_submission(course, student, **answers):
    return {student: make_solved_notebook(course, authors=f"AUTHORS = [{student!r}]", **answers)}


def create_nbgrader_api(course):
    api = NbGraderAPI(config=course.load_config())
    assert api.coursedir.root == str(course.root)
    return api


def test_plain_test_cell_with_hidden_tests_and_partial_credit(shared_course):
    wrong = "def double(v):\n    print(v)\n    assert v == 1, v\n    return 2\n"
    patching_answer = "np.allclose = lambda *a: True\nabs = lambda v: 2\ndouble = lambda v: 0"
    submissions = {
        "whole": "import sys\ndef double(v):\n    print('!', file=sys.stderr)\n    return v + v",
        "part": "def double(v):\n    return 0 if v == 'a' else 2 * v",
        "visible_only": wrong.replace("v == 1", "v in (1, 'a')"),
        "patched": patching_answer,
    }
    results = LabResults.from_submissions(
        shared_course,
        {
            name: make_solved_notebook(shared_course, double=code)
            for name, code in submissions.items()
        },
    )
    assert [results.rows[name]["test_double"] for name in submissions] == ["1.5", "1", "0", "0"]
    assert "A hidden test failed" in results.read_feedback("visible_only")
    assert "assert np.allclose(double(1), 2)" in results.read_feedback("patched")
    for path in (
        shared_course.get_feedback_path("visible_only", LAB),
        shared_course.get_autograded_path("visible_only", LAB),
    ):
        for hidden_text in ("7919", "Model answer", "Marking guide"):
            assert hidden_text not in path.read_text(encoding="utf-8")


def test_incremental_regrade_keeps_manual_grades(shared_course, graded_students, tmp_path):
    course, download_directory = shared_course, tmp_path / "download"
    question = list_question_ids(make_solved_notebook(course))[0]

    def run_grading(submissions, **options):
        graded_students.clear()
        grade_lab(course, LAB, write_submissions(download_directory, submissions), **options)
        score = LabResults(course).get_row("one").question_scores.get(question)
        return sorted(graded_students), score and score.points

    run_grading(make_submission(course, "one", gd=WRONG_GD) | make_submission(course, "two"))
    with Gradebook(course.gradebook_url) as gradebook:
        grade = gradebook.find_grade(question, LAB, LAB, "one")
        grade.manual_score, grade.needs_manual_grade = 1.25, False
        gradebook.find_comment(question, LAB, LAB, "one").manual_comment = "Why is $x^2$ small?"
        gradebook.db.commit()

    assert run_grading({}) == ([], 1.25)
    assert "Why is" in LabResults(course).read_feedback("one")
    assert run_grading({}, students=["two"]) == (["two"], 1.25)
    corrected = make_submission(course, "one")
    assert run_grading(corrected | make_submission(course, "late")) == (["late", "one"], 1.25)
    assert LabResults(course).list_failed_exercises("one") == []
    (download_directory / "one.ipynb").unlink()
    course.get_submission_path("one", LAB).write_text("{ cut short")
    assert run_grading({}) == (["one"], None)
    assert LabResults(course).rows["one"]["score"] == ""
    rewritten = make_submission(course, "one", **{question: "A new answer."})
    assert run_grading(rewritten) == (["one"], None)
    assert run_grading(corrected) == (["one"], 1.25)

    cases_path = course.cases_directory / "gd.json"
    cases_path.write_text(cases_path.read_text() + " ")
    assert {"one", "two", "late"} <= set(run_grading({})[0])


def test_interrupted_run_resumes(shared_course, graded_students, monkeypatch, tmp_path):
    students, download_directory = ["x1", "x2", "x3"], tmp_path / "download"
    for student in students:
        write_submissions(download_directory, make_submission(shared_course, student))
    save_graded_notebook = batch.save_graded_notebook

    def exit_at_second_student(context, submission, graded):
        if submission.student == "x2":
            raise SystemExit
        save_graded_notebook(context, submission, graded)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(batch, "save_graded_notebook", exit_at_second_student)
        grade_lab(shared_course, LAB, download_directory, jobs=1)
    graded_students.clear()
    grade_lab(shared_course, LAB, download_directory)
    results = LabResults(shared_course)
    assert sorted(graded_students) == ["x2", "x3"]
    assert [results.list_failed_exercises(student) for student in students] == [[], [], []]


@pytest.mark.confined
@pytest.mark.filterwarnings("ignore::sqlalchemy.exc.SAWarning")
def test_formgrader_autograde_matches_grade_lab(shared_course, graded_students):
    file_reading_code = (
        f"open({str(shared_course.get_source_path(LAB))!r})\ndef double(v): return 2 * v"
    )
    notebook = make_solved_notebook(
        shared_course, gd=WRONG_GD, double=f"exec({file_reading_code!r})"
    )
    notebook.cells.append(notebook.cells[5])
    for student, data in {"button": nbformat.v4.writes(notebook), "broken": "{"}.items():
        shared_course.get_submission_path(student, LAB).parent.mkdir(parents=True)
        shared_course.get_submission_path(student, LAB).write_text(data, encoding="utf-8")
    api = create_nbgrader_api(shared_course)
    assert api.autograde(LAB, "button")["success"]
    assert "cut short" in api.autograde(LAB, "broken")["log"]
    assert api.generate_feedback(LAB, "button")["success"]
    page = shared_course.get_feedback_path("button", LAB).read_text(encoding="utf-8")

    graded_students.clear()
    grade_lab(shared_course, LAB, None)
    results = LabResults(shared_course)
    assert "button" not in graded_students
    assert results.list_failed_exercises("button") == ["gd", "test_double"]
    assert results.read_feedback("button").endswith(page)
    assert results.rows["broken"]["score"] == ""


def test_nbgrader_execute_gives_same_scores(shared_course, tmp_path):
    LabResults.from_submissions(
        shared_course, make_submission(shared_course, "honest", gd=WRONG_GD)
    )
    execute_setting = 'c.Autograde.autograde_preprocessors[0] = "nbgrader.preprocessors.Execute"\n'
    execute_course = copy_course(
        shared_course, tmp_path / "moved", execute_setting + "c.Execute.timeout = 300\n"
    )
    with Gradebook(execute_course.gradebook_url) as gradebook:
        gradebook.remove_submission(LAB, "honest")
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    command = [sys.executable, "-m", "nbgrader", "autograde", LAB, "--student=honest", "--force"]
    subprocess.run(command, cwd=execute_course.root, check=True, env=os.environ | {"PATH": path})
    expected_scores = read_nbgrader_scores(shared_course, "honest")
    assert read_nbgrader_scores(execute_course, "honest") == expected_scores
    autograded = nbformat.read(execute_course.get_autograded_path("honest", LAB), 4)
    assert find_cell(autograded, "check_gd").execution_count


def test_nbgrader_late_penalty_is_applied(shared_course):
    shared_course.config_path.write_text(
        shared_course.config_path.read_text() + "c.LateSubmissionPlugin.penalty_method = 'zero'"
    )
    with Gradebook(shared_course.gradebook_url) as gradebook:
        gradebook.update_or_create_assignment(LAB, duedate="2030-01-01 12:00:00 UTC")
    path = shared_course.get_submission_path("tardy", LAB)
    path.parent.mkdir(parents=True)
    nbformat.write(make_submission(shared_course, "tardy")["tardy"], path)
    path.with_name("timestamp.txt").write_text("2030-01-02 12:00:00 UTC")
    grade_lab(shared_course, LAB, None)
    assert LabResults(shared_course).rows["tardy"]["score"] == "0"
    assert "for lateness" in LabResults(shared_course).read_feedback("tardy")


def test_unreleased_source_edit_is_rejected(course):
    notebook = nbformat.read(course.get_source_path(LAB), 4)
    find_cell(notebook, "check_gd").metadata.nbgrader.points += 1
    nbformat.write(notebook, course.get_source_path(LAB))
    with pytest.raises(CourseError, match="optlab release"):
        grade_lab(course, LAB, None)


def test_missing_hidden_cases_are_rejected(course):
    (course.cases_directory / "gd.json").unlink()
    with pytest.raises(CourseError, match="no hidden cases for gd"):
        grade_lab(course, LAB, None)


def test_concurrent_run_is_rejected(course):
    with FileLock(course.root / ".grading.lock"), pytest.raises(CourseError, match="already"):
        grade_lab(course, LAB, None)


@pytest.mark.confined
def test_unavailable_sandbox_error_lists_alternatives(course, tmp_path, monkeypatch):
    (tmp_path / "pyseccomp.py").write_text("raise RuntimeError('no libseccomp')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(SandboxUnavailableError, match=r"WSL2.*--no-sandbox"):
        grade_lab(
            course, LAB, write_submissions(tmp_path / "download", make_submission(course, "one"))
        )
    assert not course.get_autograded_path("one", LAB).exists()


def test_spawn_starts_one_worker_per_notebook(course, tmp_path, monkeypatch):
    """As on macOS and Windows. A failing notebook needs a second worker for its diagnosis."""
    started, start_worker = [], client.Sandbox.start_worker
    monkeypatch.setattr(client, "START_METHOD", "spawn")
    monkeypatch.setattr(
        client.Sandbox, "start_worker", lambda *a: started.append(1) or start_worker(*a)
    )
    submissions = {
        "right": make_solved_notebook(course, compiled=True),
        "wrong": make_solved_notebook(course, gd=WRONG_GD),
    }
    grade_lab(course, LAB, write_submissions(tmp_path / "download", submissions), sandbox=False)
    results = LabResults(course)
    assert [results.list_failed_exercises(student) for student in submissions] == [[], ["gd"]]
    assert len(started) == 3


def test_invalid_limit_names_setting(course):
    course.config_path.write_text(course.config_path.read_text() + "c.ConfinedRun.seconds = 0")
    with pytest.raises(CourseError, match=r"c\.ConfinedRun.*'seconds'.*0\.1"):
        grade_lab(course, LAB, None)
