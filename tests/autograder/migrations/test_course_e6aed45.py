"""A course created and graded by commit e6aed45 keeps every score and comment."""

import csv
import hashlib
import re
import shutil
import tarfile
from pathlib import Path

import nbformat
import pytest
from click.testing import CliRunner
from nbgrader.api import Gradebook

from autograder.authoring.sources import make_nbgrader_cell
from autograder.cli import main
from autograder.course import Course
from autograder.labs import load_course_exercises

LAB = "lab1_gradient"


@pytest.fixture
def stored_course(tmp_path, monkeypatch, configure_sandbox):
    with tarfile.open(Path(__file__).with_name("course-e6aed45.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return configure_sandbox(Course.open("course"))


def run_optlab(*arguments):
    result = CliRunner().invoke(main, [*arguments, "--course", "course"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def read_scores_and_comments(course):
    with Gradebook(course.gradebook_url) as gradebook:
        notebooks = gradebook.notebook_submissions(LAB, LAB)
        scores = {(n.student.id, g.name): g.score for n in notebooks for g in n.grades}
        comments = {(n.student.id, c.name): c.manual_comment for n in notebooks for c in n.comments}
    return scores, {key: text for key, text in comments.items() if text}


def read_results_csv(course, name):
    with (course.get_results_directory(LAB) / name).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_scores_and_comments_survive_every_command(stored_course):
    scores, comments = read_scores_and_comments(stored_course)
    grades = read_results_csv(stored_course, "grades.csv")
    filled = read_results_csv(stored_course, "sheet-filled.csv")
    assert len(comments) == 12
    export = ["export", LAB, "sheet.csv", "--partial"]
    for command in (
        export,
        ["grade", LAB],
        ["grade", LAB, "lab1.zip"],
        ["release"],
        ["grade", LAB, "--force"],
        export,
    ):
        run_optlab(*command)
        assert read_scores_and_comments(stored_course) == (scores, comments), command
        current_grades = read_results_csv(stored_course, "grades.csv")
        assert [{key: row[key] for key in grades[0]} for row in current_grades] == grades, command
        assert read_results_csv(stored_course, "sheet-filled.csv") == filled
    for (student, _), comment in comments.items():
        feedback = stored_course.get_feedback_path(student, LAB).read_text("utf-8")
        assert comment.partition("$")[0] in feedback


def test_restored_question_recovers_grades(stored_course):
    shutil.copy("original.ipynb", stored_course.get_source_path(LAB))
    run_optlab("release")
    run_optlab("grade", LAB)
    scores, comments = read_scores_and_comments(stored_course)
    assert scores["Synthetic_Pair_Two_104", "question_scales"] == 1.5
    assert scores["Synthetic_Right_101", "question_ripples"] == 2
    assert comments["Synthetic_Pair_One_103", "question_scales"] == "Nearly."


def test_old_experiments_run_only_when_needed(stored_course):
    lab = "lab3_newton"
    notebook = nbformat.read(stored_course.get_source_path(lab), 4)
    cells = {cell.id: cell for cell in notebook.cells}
    notebook.cells.insert(3, nbformat.v4.new_code_cell("from numpy.linalg import norm"))
    for name in ("bfgs_update", "sr1_update"):
        cells[name].source = cells[name].source.replace("np.linalg.norm", "norm")
    nbformat.write(notebook, "norm.ipynb")
    cells["armijo"].source = cells["armijo"].source.replace("range(50)", "range(10 * counts.d)")
    assert "counts.d" in cells["armijo"].source
    nbformat.write(notebook, "needs.ipynb")
    for student in ("norm", "needs"):
        run_optlab("grade", lab, f"{student}.ipynb")
    with Gradebook(stored_course.gradebook_url) as gradebook:
        scores = [gradebook.find_submission(lab, student).score for student in ("norm", "needs")]
    assert scores == [16, 16]


def test_migrated_grades_are_bound_to_answers(stored_course):
    """One partner changes an answer, and the other partner's grade is corrected."""
    first, second = "Synthetic_Pair_One_103", "Synthetic_Pair_Two_104"
    notebook = nbformat.read(stored_course.get_submission_path(second, LAB), 4)
    next(cell for cell in notebook.cells if cell.id == "question_ripples").source = "New."
    nbformat.write(notebook, "new.ipynb")
    with Gradebook(stored_course.gradebook_url) as gradebook:
        gradebook.find_grade("question_step_limit", LAB, LAB, first).manual_score = 0.5
        gradebook.db.commit()
    run_optlab("grade", LAB, "new.ipynb", "--student", second)
    scores, _ = read_scores_and_comments(stored_course)
    cells = ["question_differences", "question_step_limit", "question_ripples"]
    assert [[scores[student, cell] for cell in cells] for student in (first, second)] == [
        [1.5, 0.5, 2.25],
        [1, 0.5, 0],
    ]


def test_totals_join_moodle_ids(stored_course):
    run_optlab("totals")
    lines = (stored_course.root / "results" / "totals.csv").read_text().splitlines()
    assert len(lines) == 1 + 8 and "Synthetic_Right_101,18,16,34" in lines


def test_migration_does_not_widen_grade_sharing(stored_course):
    """Two students in different teams have the same answer, and only one has a manual grade."""
    graded, other, cell = "Synthetic_Right_101", "Synthetic_Slips_106", "question_ripples"
    paths = [stored_course.get_submission_path(student, LAB) for student in (graded, other)]
    notebooks = [nbformat.read(path, 4) for path in paths]
    first, second = (next(c for c in notebook.cells if c.id == cell) for notebook in notebooks)
    second.source = first.source
    record_path = stored_course.get_records_directory(LAB) / "outcomes" / f"{other}.json"
    old_digest = hashlib.sha256(paths[1].read_bytes()).hexdigest()
    nbformat.write(notebooks[1], paths[1])
    new_digest = hashlib.sha256(paths[1].read_bytes()).hexdigest()
    record_path.write_text(record_path.read_text("utf-8").replace(old_digest, new_digest), "utf-8")
    expected = read_scores_and_comments(stored_course)
    run_optlab("grade", LAB)
    assert read_scores_and_comments(stored_course) == expected


def test_added_exercise_has_no_partial_credit(stored_course):
    manual = Path(__file__).parents[3].joinpath("docs", "instructors.md").read_text("utf-8")
    exercises = re.search(r"```python\n(# exercises.py.*?)```", manual, re.DOTALL)[1]
    (stored_course.root / "exercises.py").write_text(exercises, "utf-8")
    heavy_ball = load_course_exercises(stored_course.root)["heavy_ball"]
    notebook = nbformat.read(stored_course.get_source_path(LAB), 4)
    notebook.cells += [
        make_nbgrader_cell("heavy_ball", heavy_ball.source, solution=True),
        make_nbgrader_cell("check_heavy_ball", "check(heavy_ball)", 3, locked=True),
    ]
    nbformat.write(notebook, stored_course.get_source_path(LAB))
    stored_course.config_path.write_text(
        stored_course.config_path.read_text() + "c.Check.slip_share = 0.5\n"
    )
    run_optlab("release")
    assert stored_course.load_config().Check.partial_credit is False
    assert "has changed" not in run_optlab("release")

    Path("download").mkdir()
    nbformat.write(notebook, "download/right.ipynb")
    notebook.cells[-2].source = heavy_ball.mistakes["brakes"].source
    nbformat.write(notebook, "download/wrong.ipynb")
    run_optlab("grade", LAB, "download")
    rows = {row["student"]: row for row in read_results_csv(stored_course, "grades.csv")}
    assert (rows["right"]["heavy_ball"], rows["wrong"]["heavy_ball"]) == ("3", "0")
    assert rows["wrong"]["mistakes"] == "heavy_ball:brakes"
