"""End-to-end tests of `optlab demo` and the synthetic class."""

import re
from pathlib import Path

import nbformat
import pytest
from authoring_helpers import LAB, find_cell, keep_first_lab, read_grades
from click.testing import CliRunner
from nbgrader.api import Gradebook

from autograder.cli import main
from autograder.course import Course
from autograder.demo import MARKER_FILENAME, write_synthetic_class
from autograder.grading import batch
from autograder.labs import EXERCISES, LABS
from autograder.sandbox.client import SandboxUnavailableError


def run_optlab(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    directory = tmp_path_factory.mktemp("demo")
    run_optlab("demo", directory)
    return Course.open(directory)


@pytest.mark.parametrize("lab", LABS)
def test_synthetic_student_scores(demo, lab):
    rows = {
        name.split("_", 1)[1].rsplit("_", 1)[0]: row for name, row in read_grades(demo, lab).items()
    }
    max_points = {
        cell.id.removeprefix("check_"): str(cell.metadata.nbgrader.points)
        for cell in nbformat.read(demo.get_source_path(lab), 4).cells
        if cell.id.startswith("check_")
    }
    mistake_counts = {"Right": 0, "Variants": 0, "Pair_Two": 0, "Slip": 1, "Slips": 3}
    for student, mistake_count in mistake_counts.items():
        failed_exercises = {
            name for name, points in max_points.items() if rows[student][name] != points
        }
        assert len(failed_exercises) == mistake_count
        assert failed_exercises == set(re.findall(r"(\w+):", rows[student]["mistakes"]))
    assert rows["Blank"]["score"] == "0"
    assert rows["Damaged"]["score"] == ""


def test_rerun_keeps_manual_grades_and_prints_valid_paths(demo):
    with Gradebook(demo.gradebook_url) as gradebook:
        gradebook.find_grade("question_ripples", LAB, LAB, "Synthetic_Right_101").manual_score = 2
        gradebook.db.commit()
    paths = re.findall(rf"{re.escape(str(demo.root))}/\S+", run_optlab("demo", demo.root))
    assert len(paths) == 5
    assert all(Path(path).is_file() for path in paths)
    assert read_grades(demo)["Synthetic_Right_101"]["score"] == "13"


def test_demo_without_sandbox_grades_only_synthetic_students(course, monkeypatch):
    def grade_without_sandbox(*arguments, sandbox=True, **options):
        if sandbox:
            raise SandboxUnavailableError("a system without Landlock")
        return batch.grade_lab(*arguments, sandbox=False, **options)

    monkeypatch.setattr("autograder.demo.grade_lab", grade_without_sandbox)
    (keep_first_lab(course).root / MARKER_FILENAME).touch()
    submission_path = course.get_submission_path("outsider", LAB)
    submission_path.parent.mkdir(parents=True)
    submission_path.write_bytes(course.get_source_path(LAB).read_bytes())
    run_optlab("demo", course.root)
    rows = read_grades(course)
    assert (rows["Synthetic_Right_101"]["score"], rows["outsider"]["score"]) == ("11", "")


def test_agd_mistake_gets_partial_credit(course, tmp_path):
    notebook = nbformat.read(course.get_source_path(LAB), 4)
    agd = find_cell(notebook, "agd")
    agd.source = agd.source.replace("(t - 1) / t_new", "(t_new - 1) / t_new")
    nbformat.write(notebook, tmp_path / "synthetic.ipynb")
    run_optlab("grade", LAB, tmp_path / "synthetic.ipynb", "--course", course.root)
    row = read_grades(course)["synthetic"]
    marks = {name: row[name] for name in row if name in EXERCISES}
    assert marks == {"poisson_grad": "2", "gd": "2", "agd": "1", "coordinate_descent": "4"}


def test_synthetic_class_is_distinct_and_reproducible(course_template, tmp_path):
    classes = []
    for directory in (tmp_path / "first", tmp_path / "second"):
        write_synthetic_class(course_template, "lab2_stochastic", directory, size=12, seed=1)
        classes.append([nbformat.read(path, 4) for path in sorted(directory.iterdir())])
    assert classes[0] == classes[1]
    for name in ("sag", "question_variance"):
        assert len({find_cell(notebook, name).source for notebook in classes[0]}) == 12
