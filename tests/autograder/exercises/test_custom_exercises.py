"""A course's exercises.py: the encoding of case arguments, and error messages."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import nbformat
import numpy as np
import pytest
from checking_fixtures import SEED

from autograder.authoring import release_course
from autograder.authoring.sources import make_nbgrader_cell
from autograder.bundle import Bundle
from autograder.course import Course, CourseError
from autograder.exercises import write_cases
from autograder.exercises.encoding import encode_argument
from autograder.grading.pipeline import grade_notebook
from autograder.grading.settings import read_limits
from autograder.labs import EXERCISES, load_course_exercises
from labsolvers import (
    L1,
    Box,
    Composite,
    Hinge,
    L1Ball,
    LeastSquares,
    Logistic,
    Network,
    Simplex,
    check,
)
from labsolvers.checking import CheckFailed
from labsolvers.checking.arguments import decode_argument, is_unmodified

ROOT = Path(__file__).parents[3]
LAB = "lab1_gradient"
CHECKS_PAGE = (ROOT / "docs" / "checks.md").read_text(encoding="utf-8")
DOCUMENTED_EXERCISE = re.search(r"```python\n(# exercises.py.*?)```", CHECKS_PAGE, re.DOTALL)[1]
CUSTOM_CLASS_EXERCISE = '''
from dataclasses import dataclass

import numpy as np

from autograder.exercises import Case, Exercise, draws
from labsolvers import LeastSquares, SpherePenalty

WIDTH = 0.5
ANSWER = """
def proximal(problem, x0, term, options):
    while True:
        x0 = term.prox(x0 - options["step"] * problem.grad(x0), options["step"])
        yield x0
"""


def clip_residual(r):
    return np.clip(r, -WIDTH, WIDTH)


class Huber:
    def __init__(self, A, b):
        self.A, self.b, self.calls = A, b, 0

    def grad(self, x):
        self.calls += 1
        cases = clip_residual(self.A @ x - self.b)
        return self.A.T @ cases / len(self.b)


class Doubled(LeastSquares):
    def grad(self, x):
        return 2 * super().grad(x)


@dataclass(frozen=True)
class Ridge:
    weight: float

    def __post_init__(self):
        assert self.weight >= 1.1

    def prox(self, x, step):
        return x / (1 + step * self.weight)


def cases(rng):
    _, base, x0 = next(draws.problems(rng))
    for problem in Huber(base.A, base.b), Doubled(base.A, base.b), SpherePenalty(base, 1, 0.01):
        yield Case(type(problem).__name__, problem, x0, Ridge(rng.uniform(1.1, 2)), {"step": 0.05})


proximal = Exercise("proximal", cases, source=ANSWER)
proximal.mistake("climbs", "Which way is down?", {"x0 - options": "x0 + options"})
'''
STUDENT_SCRIPT = """
import numpy as np
from labsolvers import check, grad_i
{}
try:
    check({})
except AssertionError as failure:
    print(failure)
"""


def write_exercise(tmp_path, text, seed=SEED):
    """Write `text` to exercises.py and its cases to cases/, and return its only exercise."""
    (tmp_path / "exercises.py").write_text(text, encoding="utf-8")
    exercises = load_course_exercises(tmp_path)
    custom = {name: exercises[name] for name in exercises.keys() - EXERCISES.keys()}
    write_cases(tmp_path / "cases", custom, seed)
    (exercise,) = custom.values()
    return exercise


def check_in_subprocess(cases_directory, exercise):
    """Return the output of `check` in a new process, for the model answer and for a mistake."""
    sources = exercise.source, exercise.mistakes["climbs"].source
    script = "".join(STUDENT_SCRIPT.format(source, exercise.name) for source in sources)
    environment = os.environ | {"PYTHONPATH": str(ROOT), "LABSOLVERS_CASES": str(cases_directory)}
    command = [sys.executable, "-c", script]
    return subprocess.check_output(command, cwd=ROOT, env=environment, encoding="utf-8")


def test_documented_exercise(tmp_path, monkeypatch):
    exercise = write_exercise(tmp_path, DOCUMENTED_EXERCISE)
    monkeypatch.setenv("LABSOLVERS_CASES", str(tmp_path / "cases"))
    check(exercise.compile_function(exercise.source))
    with pytest.raises(CheckFailed, match="Which way does a gradient point"):
        check(exercise.compile_function(exercise.mistakes["climbs"].source))


A, LABELS = np.random.default_rng(0).normal(size=(9, 3)), np.arange(9) % 3


@pytest.mark.parametrize(
    "problem",
    [
        Logistic(A, LABELS > 0, 0.5, intercept=True),
        Hinge(A, LABELS > 0, 0.5),
        Network(A, LABELS, hidden=2),
        *(
            Composite(LeastSquares(A, LABELS, intercept=True), term)
            for term in (L1(0.3), Box(np.zeros(3)), L1Ball(2.0), Simplex())
        ),
    ],
    ids=repr,
)
def test_encode_argument_round_trips_problem(problem):
    data = json.loads(json.dumps(encode_argument(problem)))
    decoded, x = decode_argument(data), np.r_[0.7, np.full(problem.d - 1, 1 / 3)]
    assert (type(decoded), decoded.loss(x)) == (type(problem), problem.loss(x))
    assert np.isfinite(decoded.loss(x))
    assert is_unmodified(decoded, data)


def test_cases_embed_only_required_definitions(tmp_path):
    exercise = write_exercise(tmp_path, CUSTOM_CLASS_EXERCISE, seed=None)
    (tmp_path / "exercises.py").unlink()
    output = check_in_subprocess(tmp_path / "cases", exercise)
    assert "proximal is right on every case" in output
    assert "Which way is down?" in output
    suite_json = (tmp_path / "cases" / "proximal.json").read_text()
    assert "WIDTH = 0.5" in suite_json
    assert not re.search(r"term\.prox|def cases|autograder", suite_json)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("self.calls += 1", "len(ANSWER)", "contains the model answer"),
        ("self.calls += 1", "draws.sample_vector", "Huber needs autograder.exercises.draws"),
        ("self.calls += 1", "from labsolvers import solvers", "needs labsolvers.solvers"),
        ('{"step": 0.05}', '{"step": lambda: 1}', "only if it is defined by class or def"),
        ('{"step": 0.05}', "rng", "cannot hold a Generator"),
    ],
)
def test_write_cases_rejects_unserializable_argument(tmp_path, old, new, message):
    with pytest.raises(CourseError, match=message):
        write_exercise(tmp_path, CUSTOM_CLASS_EXERCISE.replace(old, new))


EQUIVALENT_VARIANT = 'shuffled.variant("{}", {{"x - step *": "x - 1 * step *"}}, "{}")\n'
REVERSED_VARIANT = 'shuffled.variant("{}", {{"in order": "in order[::-1]"}}, "{}")\n'


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("import Case,", "import Kase,", "exercises.py, line 2: ImportError"),
        ('{"x - step"', '{"x minus step"', "expects 'x minus step' once"),
        ('"x + step"', '"x - 1 * step"', "'climbs' of shuffled_sgd gives the expected results"),
        ('"x + step"', '"x + + ) step"', "Cannot generate the cases of shuffled_sgd"),
        ("x0, step, orders)", "x0, orders)", "each case must give problem, x0, step, epochs"),
        ("x0, step, orders)", "x0, step, iter(orders))", "cannot hold a list_iterator"),
        ("def shuffled_sgd", "def other", "no function called shuffled_sgd"),
        ("in order:", "in np.random.permutation(order):", "is not deterministic"),
        (
            "shuffled.mis",
            REVERSED_VARIANT.format("back", "") + "shuffled.mis",
            "'back' gives different results",
        ),
        (
            "shuffled.mis",
            EQUIVALENT_VARIANT.format("a", "") * 2 + "shuffled.mis",
            "two variants called 'a'",
        ),
        (
            "shuffled.mis",
            EQUIVALENT_VARIANT.format("a", "Yours.")
            + REVERSED_VARIANT.format("b", "Yours.")
            + "shuffled.mis",
            "'b' of shuffled_sgd repeats the note",
        ),
    ],
)
def test_invalid_exercise_error_message(tmp_path, old, new, message):
    assert old in DOCUMENTED_EXERCISE
    with pytest.raises(CourseError, match=message):
        write_exercise(tmp_path, DOCUMENTED_EXERCISE.replace(old, new))
    assert not (tmp_path / "cases").exists()


def test_worker_decodes_custom_classes(course_template, tmp_path):
    course = Course.open(shutil.copytree(course_template.root, tmp_path / "course"))
    (course.root / "exercises.py").write_text(CUSTOM_CLASS_EXERCISE, encoding="utf-8")
    notebook = nbformat.read(course.get_source_path(LAB), 4)
    source = load_course_exercises(course.root)["proximal"].source
    body = source.replace("    while", "    ### BEGIN SOLUTION\n    while") + "    ### END SOLUTION"
    notebook.cells += [
        make_nbgrader_cell("proximal", body, solution=True),
        make_nbgrader_cell("check_proximal", "check(proximal)", 3, locked=True),
    ]
    nbformat.write(notebook, course.get_source_path(LAB))
    release_course(course)
    bundle = Bundle.of(course, LAB)
    graded = grade_notebook(bundle, course.get_source_path(LAB), read_limits(course))
    assert graded.outcome.answers["check_proximal"].result.share == 1
    handout = zipfile.ZipFile(course.get_handout_path(LAB))
    assert not any(b"term.prox(x0" in handout.read(name) for name in handout.namelist())
