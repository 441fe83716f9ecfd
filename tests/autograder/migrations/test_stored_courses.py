"""Courses of every release grade, release and export with the installed code and libraries."""

import csv
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import zipfile
from contextlib import closing
from pathlib import Path

import nbformat
import pytest
from click.testing import CliRunner

from autograder.bundle import Bundle
from autograder.cli import main
from autograder.course import Course
from autograder.grading import batch
from autograder.grading.pipeline import grade_notebook
from autograder.grading.settings import read_limits
from autograder.labs import load_course_exercises
from autograder.migrations import cases
from labsolvers.checking import judge_observation, load_suite, observe_answer
from labsolvers.checking.policy import Policy
from labsolvers.checking.suite import list_exercises

LAB = "lab1_gradient"
COMMITS = ["e6aed45", "69f7a08"]
RUN_CODE_CELLS = """
import json, sys
for cell in json.load(open(sys.argv[1], encoding="utf-8"))["cells"]:
    if cell["cell_type"] == "code" and "experiment" not in cell["metadata"].get("tags", []):
        exec("".join(cell["source"]))
print(sys.modules["labsolvers"].__file__)
"""


@pytest.fixture(params=COMMITS)
def stored_course(request, tmp_path, monkeypatch, configure_sandbox):
    with tarfile.open(Path(__file__).with_name(f"course-{request.param}.tar.xz")) as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    return configure_sandbox(Course.open("course"))


def select_commit(commit):
    return pytest.mark.parametrize("stored_course", [commit], indirect=True)


def run_optlab(*arguments):
    result = CliRunner().invoke(main, [*arguments, "--course", "course"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def read_scores_and_sheets(course):
    """Return every score, comment and penalty in nbgrader's tables, and the exported sheets."""
    queries = [
        "SELECT notebook_id, cell_id, auto_score, manual_score, extra_credit FROM grade",
        "SELECT notebook_id, cell_id, manual_comment FROM comment",
        "SELECT id, late_submission_penalty FROM submitted_notebook",
    ]
    with closing(sqlite3.connect(course.gradebook_path)) as database:
        tables = [set(database.execute(query)) for query in queries]
    paths = [*course.root.glob("results/*/*.csv"), *course.root.glob("results/*.csv")]
    return tables, {path: path.read_bytes() for path in paths}


def run_code_cells(notebook_path):
    command = [sys.executable, "-c", RUN_CODE_CELLS, notebook_path.name]
    environment = os.environ | {"PYTHONPATH": ""}
    return subprocess.check_output(command, cwd=notebook_path.parent, env=environment, text=True)


@select_commit("69f7a08")
def test_scores_survive_every_command(stored_course):
    expected = read_scores_and_sheets(stored_course)
    assert len([row for row in expected[0][1] if row[-1]]) == 13
    exports = [["export", lab, "sheet.csv", "--partial"] for lab in stored_course.labs]
    regrades = [["grade", lab, "--force"] for lab in stored_course.labs]
    for command in (
        *exports,
        ["release"],
        ["grade", LAB, "lab1.zip"],
        *regrades,
        *exports,
        ["totals"],
    ):
        run_optlab(*command)
        assert read_scores_and_sheets(stored_course) == expected, command
    for student, text in {"Slip_105": "Überlege", "Slips_106": "https://example.org/book"}.items():
        assert text in stored_course.get_feedback_path(f"Synthetic_{student}", LAB).read_text(
            "utf-8"
        )


@pytest.mark.confined  # without a sandbox the fixture changes the limits, which forces a regrade
def test_upgrade_regrades_nothing(stored_course, monkeypatch):
    monkeypatch.setattr(batch, "save_graded_notebook", lambda *arguments: pytest.fail("regraded"))
    for lab in stored_course.labs:
        assert "did not need grading again" in run_optlab("grade", lab)


@pytest.mark.confined
@select_commit("69f7a08")
def test_release_after_upgrade_regrades_nothing(stored_course):
    assert "has changed" not in run_optlab("release")
    assert "(9 submissions did not need grading again.)" in run_optlab("grade", LAB)


def test_old_kit_is_archived_and_never_imported(stored_course):
    (stored_course.root / "kit/labsolvers/checking/__init__.py").write_text(
        "raise SystemExit('old kit')"
    )
    graded = grade_notebook(
        Bundle.of(stored_course, LAB),
        stored_course.get_source_path(LAB),
        read_limits(stored_course),
    )
    assert graded.outcome.answers["check_gd"].result.share == 1
    assert not (stored_course.root / "kit").exists()
    assert (
        "old kit"
        in (stored_course.root / "archive/kit/labsolvers/checking/__init__.py").read_text()
    )


def test_new_handout_and_source_notebook_pass_their_checks(stored_course, tmp_path):
    run_optlab("release")
    handout_directory = tmp_path / "handout"
    zipfile.ZipFile(stored_course.get_handout_path(LAB)).extractall(handout_directory)
    filled_path = Path(shutil.copy(stored_course.get_source_path(LAB), handout_directory))
    checks = [cell for cell in nbformat.read(filled_path, 4).cells if cell.id.startswith("check_")]
    student_output = run_code_cells(filled_path)
    assert str(handout_directory / "labsolvers") in student_output
    for output in (student_output, run_code_cells(stored_course.get_source_path(LAB))):
        assert output.count("is right on every case") == len(checks)


@select_commit("e6aed45")
def test_format_1_cases_keep_values_and_name_mistakes(stored_course):
    original = json.loads((stored_course.cases_directory / "newton.json").read_bytes())
    cases.migrate_cases(stored_course)
    assert json.loads((stored_course.root / "archive/cases/newton.json").read_bytes()) == original
    suite = load_suite(stored_course.cases_directory, "newton")
    assert (
        suite.to_json()["answers"][0]["cases"][0]["result"] == original["answers"][""][0]["result"]
    )
    assert (suite.tolerance, suite.costs) == (original["tolerance"], [])
    assert Policy.from_directory(stored_course.public_cases_directory) == Policy(0, 0, 0)

    exercises = load_course_exercises(stored_course.root)
    names = list_exercises(stored_course.public_cases_directory)
    assert len(names) == 18
    for exercise in map(exercises.get, names):
        mistake_name, mistake = next(iter(exercise.mistakes.items()))
        for directory in (stored_course.cases_directory, stored_course.public_cases_directory):
            suite = load_suite(directory, exercise.name)
            right, wrong = (
                judge_observation(
                    suite,
                    observe_answer(exercise.compile_function(source), suite.inputs, explain=False),
                )
                for source in (exercise.source, mistake.source)
            )
            assert (right.passed, wrong.passed, wrong.mistake) == (True, False, mistake_name)


@pytest.mark.confined
def test_interrupted_migration_is_completed(stored_course, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(cases, "replace_directory", lambda *arguments: raise_interrupt())
        cases.migrate_cases(stored_course)
    assert "did not need grading again" in run_optlab("grade", LAB)
    assert stored_course.config_path.read_text("utf-8").count("partial_credit") <= 1


def raise_interrupt():
    raise KeyboardInterrupt


@select_commit("69f7a08")
def test_lost_kit_is_recovered_from_release(stored_course):
    shutil.rmtree(stored_course.root / "kit")
    run_optlab("grade", LAB)
    with (stored_course.get_results_directory(LAB) / "grades.csv").open(encoding="utf-8") as file:
        rows = {row["student"]: row for row in csv.DictReader(file)}
    assert rows["Synthetic_Slip_105"]["heavy_ball"] == "1.5"


@pytest.mark.confined
def test_gradescope_package_gives_model_answers_full_score(stored_course, tmp_path_factory):
    run_optlab("gradescope", LAB)
    home = tmp_path_factory.mktemp("gradescope")
    zipfile.ZipFile(stored_course.root / "gradescope" / f"{LAB}.zip").extractall(home / "source")
    (home / "venv").symlink_to(sys.prefix)
    shutil.copytree(home / "source" / "kit", home / "kit")
    shutil.copytree(stored_course.get_source_path(LAB).parent, home / "submission")
    environment = os.environ | {"AUTOGRADER_DIR": str(home)}
    subprocess.run(["bash", home / "source" / "run_autograder"], env=environment, check=True)
    tests = json.loads((home / "results" / "results.json").read_bytes())["tests"]
    assert tests and all(test["score"] == test["max_score"] for test in tests)
