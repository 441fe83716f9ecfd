"""Partial credit on the public and the hidden cases."""

import re
from dataclasses import replace

import pytest
from checking_fixtures import (
    build_hidden_suite,
    compile_answer,
    judge_edited_answer,
    judge_function,
)
from traitlets.config import Config

from autograder.course import CourseError
from autograder.exercises.settings import read_policy
from autograder.labs import EXERCISES
from labsolvers.checking import PUBLIC_CASES, judge_observation, load_suite, observe_answer

WRONG_SAFEGUARD = "armijo", {"range(50)": "range(100)"}
REPAIRABLE_MISTAKE = "stochastic_quasi_newton", {"x = x + s": "x = x - s"}


@pytest.mark.parametrize(
    ("name", "edit", "share"),
    [
        (*WRONG_SAFEGUARD, 2 / 3),
        ("armijo", {"range(50)": "range(10)"}, 2 / 3),
        ("armijo", {"<= start": "< start", "return 0.0": "return step"}, 2 / 3),
        ("gd", {"while True": "for _ in range(8)"}, 2 / 3),
        ("agd", {"while True": "for _ in range(100)"}, 2 / 3),
        ("newton", {"while True": "for _ in range(10)"}, 2 / 3),
        ("newton_cg", {"curvature <= 0": "curvature <= 1e-12"}, 2 / 3),
        ("newton_cg", {"curvature <= 0": "curvature <= 1e-14"}, 2 / 3),
        ("newton_cg", {"= problem.hvp(x, v)": "= problem.hess(x) @ v"}, 2 / 3),
        ("newton_cg", {"min(0.5, np.sqrt(norm))": "min(1, norm**0.1)"}, 2 / 3),
        ("lbfgs_direction", {"if pairs:": "if True:"}, 2 / 3),
        ("agd", {"problem.grad(y)": "problem.grad(x)"}, 1 / 3),
        ("saga", {"x0.copy()": "x0"}, 1 / 3),
        (*REPAIRABLE_MISTAKE, 1 / 3),
        (
            "sag",
            {
                "x[j] -= step * mean[j]": "pass",
                "# END SOLUTION": "    x = x - step * mean",
            },
            1 / 3,
        ),
        ("svrg", {"snapshot = x.copy()": "snapshot = x"}, 1 / 3),
        ("poisson_grad", {" / len(b)": "", " + lam * x": ""}, 0),
        ("newton", {"solve_positive(problem.hess(x), g)": "g"}, 0),
        ("agd", EXERCISES["gd"].source.replace("def gd", "def agd"), 0),
        ("saga", EXERCISES["sgd"].source.replace("def sgd(", "def saga("), 0),
        ("newton_cg", {"norm = np": "return -np.linalg.solve(problem.hess(x), g)\nnorm = np"}, 0),
        ("agd", {"t**2": "t^2"}, 0),
        ("gd", {"x = x - step * problem.grad(x)": "raise NotImplementedError"}, 0),
    ],
)
def test_partial_credit_share(name, edit, share):
    verdict = judge_edited_answer(name, edit)
    assert (verdict.passed, verdict.share) == (False, share), verdict.text
    descriptions = {
        0: "no points",
        1 / 3: "a third of the points",
        2 / 3: "two thirds of the points",
    }
    assert f"it earns {descriptions[share]}" in verdict.text


def test_single_mutation_preferred_to_mistake_pair():
    assert judge_edited_answer("agd", {"x, t = x_new, t_new": "x, t = y, t_new"}).share == 1 / 3
    verdict = judge_edited_answer("adam", {"(1 - beta2) * g": "beta2 * g"})
    assert "second mistake" not in verdict.text


def generate_trivial_answers(exercise):
    """Yield sources whose solution regions do nothing, or return a constant or an argument."""
    arguments = load_suite(PUBLIC_CASES, exercise.name).cases[0].arguments
    values = [
        "0",
        "1",
        *arguments,
        *(f"{sign}{name}" for name in arguments for sign in ("-", "0 * ")),
    ]
    bodies = ["pass", "x = 0 * x", "x = x / 2", "x = x - step * problem.grad(x)"]
    if "yield" not in exercise.source:
        bodies = ["pass", *(f"return {value}" for value in values), "return step * shrink"]
    for body in bodies[: 3 if exercise.name == "gd" else None]:
        yield re.sub(r"(?s)# BEGIN SOLUTION.*?# END SOLUTION", body, exercise.source)


@pytest.mark.parametrize("exercise", EXERCISES.values(), ids=EXERCISES)
def test_trivial_answer_earns_nothing(exercise):
    for source in generate_trivial_answers(exercise):
        assert judge_edited_answer(exercise.name, source).share == 0, source


def test_forged_repair_earns_nothing():
    name, hidden = REPAIRABLE_MISTAKE[0], build_hidden_suite(REPAIRABLE_MISTAKE[0])
    function = compile_answer(*REPAIRABLE_MISTAKE)
    public = observe_answer(function, load_suite(PUBLIC_CASES, name).inputs)
    observation = observe_answer(function, hidden.inputs)
    assert judge_observation(hidden, observation).share == 1 / 3
    for forged in (public["repair"], observation["repair"] | {"runs": observation["runs"]}):
        assert judge_observation(hidden, observation | {"repair": forged}).share == 0


def test_repair_not_reused_for_next_answer():
    name = REPAIRABLE_MISTAKE[0]
    observe_answer(compile_answer(*REPAIRABLE_MISTAKE), load_suite(PUBLIC_CASES, name).inputs)
    next_answer = compile_answer(name, {"x = x + s": "x = x / 2"})
    assert judge_function(next_answer, build_hidden_suite(name)).share == 0


def load_suite_with_settings(name, **settings):
    return replace(load_suite(PUBLIC_CASES, name), policy=read_policy(Config(Check=settings)))


@pytest.mark.parametrize(
    ("settings", "share", "expected_text"),
    [
        ({"safeguard_share": 0.9}, 0.9, "earns 90% of the points"),
        ({"slip_share": 0.1}, 2 / 3, "earns two thirds"),
        ({"partial_credit": False, "safeguard_share": 0.9}, 0, "earns no points"),
        (
            {"book_url": "https://example.org/"},
            2 / 3,
            "example.org/08-line-search.html#armijo-s-rule",
        ),
        ({}, 2 / 3, "book/08-line-search.md in the Optimization Lab repository"),
    ],
)
def test_policy_settings(settings, share, expected_text):
    verdict = judge_function(
        compile_answer(*WRONG_SAFEGUARD), load_suite_with_settings("armijo", **settings)
    )
    assert verdict.share == share
    assert expected_text in verdict.text


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"slip_share": 33}, "slip_share.* from 0 to 1"),
        ({"slip_share": "a third"}, "slip_share.* expected a float"),
        ({"slip_share": float("nan")}, "slip_share"),
        ({"slip": 0.5}, "c.Check.slip, but the settings"),
        ({"book_url": "example.org"}, "must begin with https://"),
    ],
)
def test_read_policy_rejects_invalid_setting(settings, message):
    with pytest.raises(CourseError, match=message):
        read_policy(Config(Check=settings))
